"""What a caller could send instead. A change is offered only if its options pass `check_options`."""

from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

from pydantic import BaseModel

from certmatch.errors import InputError
from certmatch.notices import Notice
from certmatch.request import JobRequest
from certmatch.result import ModelList
from certmatch_models.catalogue.entries import AUTO, DENSE_MODEL, OBJECT_MODEL, SCENE_MODEL
from certmatch_worker.engine.options import check_options, model_name
from certmatch_worker.settings import Settings

Patch = dict[str, Any]
"""A JSON merge patch (RFC 7396): null takes a field out."""
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Adviser:
    request: JobRequest
    offered: ModelList
    settings: Settings

    def advised(self, cause: Notice) -> Notice:
        """With the first of its remedies that passes as `retry_with`, or with none."""
        if not (remedies := self._remedies(cause)):
            return cause
        for patch in filter(None, remedies):
            with suppress(InputError):
                check_options(_patched(self.request, patch), self.offered, self.settings)
                return cause.with_facts(retry_with=patch)
        return cause.with_facts(retry_with=None)

    def _remedies(self, cause: Notice) -> list[Patch]:
        request, field, facts = self.request, cause.field or "", cause.facts
        match cause.code:
            case "no_warp" | "scene_unconfirmed":
                if model_name(request, self.settings) not in (AUTO, SCENE_MODEL):
                    return [self._without("transform")]
                if request.max_error_field:
                    return [{"model": DENSE_MODEL} | self._without("transform", "allow_unmatched")]
                return [{"model": OBJECT_MODEL} | self._without("transform")]
            case "points_inexact":
                return [{"model": OBJECT_MODEL}]
            case "unsupported_by_model":
                return [{"model": AUTO}]
            case "too_many_points":
                return [{"model": AUTO}, {"model": AUTO, "allow_unmatched": True}]
            case "too_many_samples":
                return [{field: facts["limit"]}]
            case "too_few_points" if not facts["points"]:
                empty = [key for key, side in request.sides.items() if not any(side.keypoints or [])]
                return [
                    self._without(*(f"{key}.{name}" for key in empty for name in ("keypoints", "labels")))
                ]
            case "needs_keypoints" | "conflicting_fields" if "noise.on" in (field, facts.get("other")):
                return [{"noise": None}]
            case "needs_keypoints":
                return [self._without(field), self._without("a.max_error", "b.max_error")]
        return [facts["retry_with"]] if "retry_with" in facts else []

    def _without(self, *fields: str) -> Patch:
        """Those of them that the request has."""
        patch: Patch = {}
        for field in fields:
            if (value := attrgetter(field)(self.request)) is None or value is False:
                continue
            side, _, name = field.rpartition(".")
            (patch.setdefault(side, {}) if side else patch)[name] = None
        return patch


def _patched(model: Model, patch: Patch) -> Model:
    def new(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _patched(getattr(model, name), value)
        return type(model).model_fields[name].default if value is None else value

    return model.model_copy(update={name: new(name, value) for name, value in patch.items()})
