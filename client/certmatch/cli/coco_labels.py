"""Labels as COCO keypoints that CVAT and Label Studio import, with a mark on those that are estimates."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, TextIO

from certmatch.cli.labelled import Kind, Labelled, Landmark
from certmatch.request import Point

ABSENT, OCCLUDED, VISIBLE = 0, 1, 2
IMAGE_MARKS = "relative_path", "sha256"  # which tell an image from another of its name
Annotation = dict[str, Any]
ImageMarks = dict[str, str]


def write_coco(file: TextIO, objects: list[Labelled], kind: Kind) -> None:
    first = {one.target.name: one for one in objects}
    image_ids = dict(zip(first, usable_ids([one.target.image_id for one in first.values()]), strict=True))
    theirs = objects[0].target.category
    category = {
        "id": theirs.id if theirs and isinstance(theirs.id, int) and theirs.id else 1,  # to CVAT, 0 is none
        "name": (theirs and theirs.name) or kind.category.get("name") or "object",
        "supercategory": kind.category.get("supercategory", ""),
        "keypoints": kind.names,
        "skeleton": kind.category.get("skeleton") or [],
    }
    document = {
        "info": {
            "description": "Annotations with `estimate` are model-labelled by certmatch; see `needs_review`."
        },
        "licenses": [],
        "images": [{"id": image_ids[name]} | _image(one) for name, one in first.items()],
        "annotations": [
            {"id": number, "image_id": image_ids[one.target.name], "category_id": category["id"]}
            | _annotation(one, kind.names)
            for number, one in zip(
                usable_ids([one.target.object_id for one in objects]), objects, strict=True
            )
        ],
        "categories": [category],
    }
    json.dump(document, file)


def usable_ids(given: list[int | str | None]) -> list[Any]:
    """A COCO file's own, if they are different whole numbers."""
    is_usable = all(isinstance(one, int) for one in given) and len({*given}) == len(given)
    return given if is_usable else [*range(1, len(given) + 1)]


def _image(one: Labelled) -> dict[str, Any]:
    marks = {name: getattr(one.target, name) for name in IMAGE_MARKS}
    image = {"file_name": one.target.name, "width": one.size[0], "height": one.size[1]}
    return image | {name: mark for name, mark in marks.items() if mark}


def _annotation(one: Labelled, names: list[str]) -> Annotation:
    x0, y0, x1, y1 = one.target.box or (0, 0, *one.size)
    doubtful = [name for name, point in zip(names, one.landmarks, strict=True) if point.needs_review]
    annotation = {
        "bbox": [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)],
        "area": round((x1 - x0) * (y1 - y0), 2),
        "iscrowd": 0,
        "segmentation": [],
        "num_keypoints": sum(point.at is not None for point in one.landmarks),
        "keypoints": [value for point in one.landmarks for value in _triple(point)],
        "needs_review": doubtful,
    }
    if not one.is_estimated:
        return annotation | ({"copy": _digest(annotation)} if one.is_copy else {})
    return annotation | {
        "attributes": {"needs_review": ", ".join(doubtful)},  # which CVAT can show
        "score": round(
            fmean([point.confidence for point in one.landmarks if point.at or point.needs_review] or [0]), 4
        ),
        "confidence": [point.confidence for point in one.landmarks],
        "trusted": [point.is_trusted for point in one.landmarks],
        "error_radius": [point.error_radius for point in one.landmarks],
        "tolerance": one.tolerance,
        "estimate": _digest(annotation),
    }


def _triple(point: Landmark) -> tuple[float, ...]:
    """A doubtful point is visible too, since Label Studio would hide it otherwise."""
    return (*point.at, OCCLUDED if point.is_occluded else VISIBLE) if point.at else (0, 0, ABSENT)


def is_untouched(annotation: Annotation, mark: str = "estimate") -> bool:
    """Whether it is an estimate, or with that mark a copy, as we wrote it."""
    return mark in annotation and annotation[mark] == _digest(annotation)


def _digest(annotation: Annotation) -> str:
    text = json.dumps([[*map(float, annotation["keypoints"])], annotation.get("needs_review")])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def key_of(points: Sequence[Point | None]) -> tuple:
    """By which an object is known again after a labelling tool has rewritten its file."""
    return tuple((round(one[0], 2), round(one[1], 2)) for one in points if one)


def annotations_in(file: Path | bytes) -> dict[tuple, Annotation]:
    """By `key_of`. Empty if there is no such COCO file."""
    found = {}
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        for one in json.loads(file.read_bytes() if isinstance(file, Path) else file)["annotations"]:
            flat = one.get("keypoints") or []
            found[
                key_of([(x, y) for x, y, seen in zip(*(flat[i::3] for i in range(3)), strict=True) if seen])
            ] = one
    return found


def still_doubtful(annotation: Annotation) -> list[str]:
    """The names in `needs_review`. A labelling tool leaves that list as it was, so once an estimate has
    been edited, the person is taken to have seen to them."""
    names, is_estimate = annotation.get("needs_review"), "confidence" in annotation
    is_current = isinstance(names, list) and (not is_estimate or is_untouched(annotation))
    return [*map(str, names or [])] if is_current else []


def images_in(path: Path) -> dict[str, ImageMarks]:
    """By name, what tells each from other photos. Empty if there is no such COCO file."""
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        return {
            one["file_name"]: {name: one[name] for name in IMAGE_MARKS if isinstance(one.get(name), str)}
            for one in json.loads(path.read_bytes())["images"]
        }
    return {}
