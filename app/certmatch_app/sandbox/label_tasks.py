"""What the page asks about its label set. The page holds the set, and `certmatch.labels` has the rules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from certmatch.errors import InputError
from certmatch.keypoints import as_input_errors
from certmatch.labels.estimating import plan_for, with_estimates, worst_first
from certmatch.labels.files import RECORD, written
from certmatch.labels.model import LabelledObject, LabelSet
from certmatch.labels.uploads import Additions, add, for_download
from certmatch.request import first_input_error
from certmatch.result import ModelInfo, Result
from certmatch_app.sandbox.forms import Body
from certmatch_worker.settings import Settings


@dataclass(frozen=True)
class Planning:
    labels: LabelSet
    options: dict[str, Any]
    models: list[ModelInfo]
    first: str | None = None  # the key of the object on a


@dataclass(frozen=True)
class Estimating:
    object: LabelledObject
    result: Result
    wanted: list[bool]
    basis: str


@dataclass(frozen=True)
class Writing:
    labels: LabelSet
    file_name: Annotated[str, Field(pattern=r"^\w+\.(json|csv|tps)$")]


def plan(asked: Planning) -> dict[str, Any]:
    made = plan_for(asked.labels, asked.options, asked.models)
    templates = sorted(made.templates, key=lambda one: one.partial or one.key != asked.first)
    return vars(made) | {
        "templates": templates,
        "worst_first": [one.key for one in worst_first(asked.labels)],
    }


def estimate(asked: Estimating) -> LabelledObject:
    return with_estimates(asked.object, asked.result, asked.wanted, asked.basis)


def write(asked: Writing) -> dict[str, str]:
    """By name, the file that `certmatch transfer` would write, and its record where the file needs one."""
    labels = for_download(asked.labels)
    text, record = written(labels, asked.file_name)
    needs_record = text != record and any(one.has_estimates or one.image.is_aside for one in labels.objects)
    return {asked.file_name: text} | ({asked.file_name + RECORD: record} if needs_record else {})


TASKS: dict[str, tuple[type, Callable[..., Any]]] = {
    "add": (Additions, add),
    "plan": (Planning, plan),
    "estimate": (Estimating, estimate),
    "write": (Writing, write),
}
_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def answer(name: str, body: Body, settings: Settings) -> bytes:
    schema, task = TASKS[name]
    try:
        asked = _adapter(schema).validate_json(body.content)
    except ValidationError as error:
        raise first_input_error(error, "body") from None
    for one in getattr(asked, "files", []):
        if len(one.content) > (limit := settings.max_keypoint_file_bytes):
            raise InputError("too_large", "files", what=one.name, limit=limit)
    with as_input_errors("labels"):
        return to_json(task(asked))
