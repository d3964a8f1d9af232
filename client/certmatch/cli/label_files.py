"""TransferredPoints points as files that annotation tools open."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TextIO

from certmatch.cli.outputs import write_table
from certmatch.cli.targets import Target
from certmatch.keypoints.objects import Keypoints
from certmatch.result import Result, Transferred

ABSENT, TO_REVIEW, TRUSTED = 0, 1, 2  # COCO's visibility
COLUMNS = ["image", "object", "label", "x", "y", "visibility", "confidence", "trusted", "needs_review"]


@dataclass(frozen=True)
class Point:
    x: float | None
    y: float | None
    confidence: float
    visibility: int
    needs_review: bool


@dataclass(frozen=True)
class Labelled:
    target: Target
    size: tuple[int, int]
    points: list[Point]  # one for each of the template's

    @classmethod
    def of(cls, target: Target, result: Result, template: Keypoints) -> "Labelled":
        size, transferred = result.provenance.b.size, {one.a: one for one in result.transferred}
        if target.stated_size not in (None, size):
            cause = "its box was drawn on a {} x {} image, and this one is {} x {} as displayed"
            raise ValueError(cause.format(*target.stated_size or (), *size))
        points = [
            _point(transferred.get(index), size, start is not None)
            for index, start in enumerate(template.points)
        ]
        return cls(target, size, points)


def _point(transferred: Transferred | None, size: tuple[int, int], is_on_template: bool) -> Point:
    if transferred is None or not all(
        0 <= at <= side for at, side in zip(transferred.point_b, size, strict=True)
    ):
        return Point(None, None, 0, ABSENT, is_on_template)
    x, y = (round(at, 2) for at in transferred.point_b)
    return Point(
        x, y, transferred.confidence, TRUSTED if transferred.trusted else TO_REVIEW, not transferred.trusted
    )


def write_csv(file: TextIO, objects: list[Labelled], template: Keypoints) -> None:
    def rows() -> Iterator[dict[str, Any]]:
        for number, one in zip(_ids([one.target.object_id for one in objects]), objects, strict=True):
            for name, point in zip(_names(template), one.points, strict=True):
                row = {"image": one.target.name, "object": number, "label": name}
                yield row | vars(point) | {"trusted": point.visibility == TRUSTED}

    write_table(file, COLUMNS, rows())


def write_coco(file: TextIO, objects: list[Labelled], template: Keypoints) -> None:
    names, first = _names(template), {one.target.name: one for one in objects}
    image_ids = dict(zip(first, _ids([one.target.image_id for one in first.values()]), strict=True))
    own, theirs = template.category or {}, objects[0].target.category
    category = {
        "id": theirs.id if theirs else 1,
        "name": (theirs and theirs.name) or own.get("name") or "object",
        "supercategory": own.get("supercategory", ""),
        "keypoints": names,
        "skeleton": own.get("skeleton") or [],
    }
    document = {
        "info": {
            "description": f"Model-labelled by certmatch. Points of visibility {TO_REVIEW} need review."
        },
        "licenses": [],
        "images": [
            {"id": image_ids[name], "file_name": name, "width": one.size[0], "height": one.size[1]}
            for name, one in first.items()
        ],
        "annotations": [
            {"id": number, "image_id": image_ids[one.target.name], "category_id": category["id"]}
            | _annotation(one, names)
            for number, one in zip(_ids([one.target.object_id for one in objects]), objects, strict=True)
        ],
        "categories": [category],
    }
    json.dump(document, file)


def _annotation(one: Labelled, names: list[str]) -> dict[str, Any]:
    x0, y0, x1, y1 = one.target.box or (0, 0, *one.size)
    confidences = [point.confidence for point in one.points if point.visibility or point.needs_review]
    return {
        "bbox": [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)],
        "area": round((x1 - x0) * (y1 - y0), 2),
        "iscrowd": 0,
        "num_keypoints": sum(point.visibility > ABSENT for point in one.points),
        "keypoints": [value or 0 for point in one.points for value in (point.x, point.y, point.visibility)],
        "score": round(fmean(confidences), 4),
        "confidence": [point.confidence for point in one.points],
        "needs_review": [name for name, point in zip(names, one.points, strict=True) if point.needs_review],
    }


def _names(template: Keypoints) -> list[str]:
    labels = template.labels or [None] * len(template.points)
    return [label or str(index) for index, label in enumerate(labels)]


def _ids(given: list[int | str | None]) -> list[Any]:
    """A COCO file's own, if they are usable."""
    return given if None not in given and len({*given}) == len(given) else [*range(1, len(given) + 1)]
