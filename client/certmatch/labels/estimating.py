"""What serves as a template, what is worth estimating, and how a job's result joins the labels."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from certmatch.labels.model import MISSING, Image, LabelledObject, LabelSet, Landmark
from certmatch.request import MOST_TEMPLATES, Box, Point
from certmatch.result import ModelInfo, Result

SETTINGS = ("model", "min_confidence", "tolerance")  # which alone change an estimate


@dataclass(frozen=True)
class Template:
    key: str  # of its object
    image: Image
    keypoints: list[Point | None]
    box: Box | None
    partial: bool  # some of its points are no labels


@dataclass(frozen=True)
class Plan:
    templates: list[Template]  # the first is a
    model: str | None
    wanted: list[bool]  # for each landmark, whether a template has it
    basis: str
    to_estimate: list[str]  # the keys of the objects whose estimates could change
    left_out: list[str]  # a sentence for each kind of label that is no template


def plan_for(
    labels: LabelSet, options: Mapping[str, Any], models: list[ModelInfo], passed_over: Collection[str] = ()
) -> Plan:
    """The objects whose keys are `passed_over` are no templates."""
    count, targets = len(labels.names), [one for one in labels.objects if not one.image.is_aside]
    boxes = [one.box for one in targets if not one.has_labels or one.has_estimates]
    serving = [one for one in labels.objects if one.key not in passed_over]
    templates, left_out = _templates(replace(labels, objects=serving), any(boxes))
    model = options.get("model")
    if not model and boxes and all(boxes) and _auto_is_the_default(models):
        model = "otgm"  # boxes mark objects, so auto would only spend time looking for a scene
    wanted = [any(one.keypoints[index] for one in templates) for index in range(count)]
    basis = _digest(
        sorted(_digest(one.image.sha256, one.box, one.partial, *one.keypoints) for one in templates),
        [{**options, "model": model}.get(name) for name in SETTINGS],
        _weights(model, models),
    )

    def could_change(one: LabelledObject) -> bool:
        points = [point for point in compress(one.padded(count), wanted) if point.is_open]
        is_current = one.basis == _digest(basis, one.box) and all(
            point.state == "estimate" for point in points
        )
        return bool(one.image.location and points and not is_current)

    return Plan(templates, model, wanted, basis, [one.key for one in filter(could_change, targets)], left_out)


def _templates(labels: LabelSet, targets_have_boxes: bool) -> tuple[list[Template], list[str]]:
    """Only a person's points serve. An object should fill its box as the new ones fill theirs, so a file's
    box is used only if those have boxes too."""
    found, absent, labelled = dict[tuple, Template](), [], labels.labelled
    for one in labels.objects:
        if one.has_labels and not (one.image.location and one.image.size):
            absent.append(one.image.name)
        elif one.has_labels:
            points = [_on_image(point.label, one.image, 0.5) for point in one.padded(len(labels.names))]
            box = one.box or (one.stated_box if targets_have_boxes else None)
            partial = any(point.state != "label" for point in compress(one.padded(len(points)), labelled))
            found.setdefault((one.image.sha256, *points), Template(one.key, one.image, points, box, partial))
    # By content, so that the order of the files changes no estimate.
    templates = sorted(
        (one for one in found.values() if any(one.keypoints)),
        key=lambda one: (one.partial, one.keypoints.count(None), one.image.sha256, str(one.keypoints)),
    )
    left_out = [f"{name} is not at hand, so its labels are kept but are no template." for name in absent[:5]]
    if len(templates) > MOST_TEMPLATES:
        left_out.append(f"Of {len(templates)} templates, the {MOST_TEMPLATES} with the most points are used.")
    return templates[:MOST_TEMPLATES], left_out


def with_estimates(one: LabelledObject, result: Result, wanted: list[bool], basis: str) -> LabelledObject:
    """`wanted` and `basis` are the plan's."""
    image, found = replace(one.image, size=result.provenance.b.size), {p.a: p for p in result.transferred}
    points = one.padded(max(len(wanted), len(one.points)))
    for index, is_wanted in enumerate(wanted):
        if not points[index].is_open:
            continue
        new = Landmark(state="estimate", needs_review=True) if is_wanted else MISSING
        if (its := found.get(index)) and (at := _on_image(its.point_b, image, 0)):
            at = round(at[0], 2), round(at[1], 2)
            new = Landmark(at, "estimate", its.confidence, its.error_radius, not its.trusted)
        points[index] = replace(new, kept=points[index].kept)
    estimated = replace(one, image=image, points=points, tolerance=result.tolerance)
    return replace(estimated, basis=_digest(basis, one.box)).remembering(None)


def worst_first(labels: LabelSet) -> list[LabelledObject]:
    """Those with most to gain from a person's look, then those that have no points yet, then the finished."""

    def rank(one: LabelledObject) -> tuple[bool, bool, float]:
        doubt = sum(1 - point.certainty for point in one.points if point.state == "estimate")
        return not one.has_estimates, not one.is_empty, -doubt

    return sorted(labels.objects, key=rank)


def _on_image(point: Point | None, image: Image, margin: float) -> Point | None:
    """Moved onto its edge from within the margin."""
    width, height = image.size or (0, 0)
    if not (point and -margin <= point[0] <= width + margin and -margin <= point[1] <= height + margin):
        return None
    return float(min(max(point[0], 0), width)), float(min(max(point[1], 0), height))


def _auto_is_the_default(models: list[ModelInfo]) -> bool:
    return {("auto", True), ("otgm", False)} <= {(model.name, model.default) for model in models}


def _weights(name: str | None, models: list[ModelInfo]) -> list[tuple]:
    names = {name or next((one.name for one in models if one.default), None)}
    names |= {"otgm", "scene"} if "auto" in names else set()
    return sorted((one.name, one.weights_sha256, one.version) for one in models if one.name in names)


def _digest(*parts: Any) -> str:
    text = json.dumps(json.loads(json.dumps(parts), parse_int=float))  # so that 2 is 2.0
    return hashlib.sha256(text.encode()).hexdigest()[:16]
