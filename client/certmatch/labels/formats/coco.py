"""COCO keypoints that CVAT and Label Studio import. It has room for all that a label set knows."""

import hashlib
import json
from dataclasses import replace
from statistics import fmean
from typing import Any

from certmatch.keypoints.objects import Keypoints, size_of
from certmatch.keypoints.readers.coco import as_data_set, object_of
from certmatch.keypoints.source import Source
from certmatch.labels.formats import Entry, as_edited, image_of, numbers_for
from certmatch.labels.model import MISSING, Image, LabelledObject, LabelSet, Landmark
from certmatch.labels.names import distinct, unnumbered

Json = dict[str, Any]
ABSENT, VISIBLE = 0, 2
LISTS = ("images", "annotations", "categories")
REWRITTEN = ("id", "image_id", "category_id", "bbox", "num_keypoints", "keypoints")
FIGURES = ("score", "confidence", "trusted", "error_radius", "tolerance")
MARKS = ("needs_review", "estimate", "held", "basis", "history", "uses_bbox", "individual", "copy")
INFO = {"description": "Points with an `estimate` are model-labelled by certmatch; see `needs_review`."}


def categories_in(source: Source, has_keypoints: bool) -> list[str]:
    """The names of those that have such annotations."""
    document = as_data_set(source) or {}
    used = {
        one.get("category_id") for one in document["annotations"] if one.get("keypoints") or not has_keypoints
    }
    return [str(one.get("name") or "") for one in document.get("categories", []) if one["id"] in used]


def read(source: Source, category: str | None) -> tuple[list[Entry], Json]:
    """The objects of that category. The other annotations stay with their images."""
    document = as_data_set(source) or {}
    kinds = {one["id"]: one for one in document.get("categories", [])}
    ours: Json = next((one for one in kinds.values() if str(one.get("name") or "") == category), {})
    entries = _entries(document, kinds, ours, False) + _entries(
        document.get("templates", {}), kinds, ours, True
    )
    rest = {name: value for name, value in document.items() if name not in (*LISTS, "templates")}
    return entries, rest | {"categories": [*kinds.values()]}


def _entries(part: Json, kinds: dict[Any, Json], ours: Json, is_aside: bool) -> list[Entry]:
    images, entries = {one["id"]: one for one in part.get("images", [])}, []
    own, others = dict[Any, list[Json]]((key, []) for key in images), dict[Any, list[Json]]()
    for one in part.get("annotations", []):
        kind = kinds.get(one.get("category_id"), ours)
        if kind is ours and not one.get("iscrowd"):
            own.setdefault(one.get("image_id"), []).append(one)
        else:
            others.setdefault(one.get("image_id"), []).append(one | {"category_id": kind.get("name")})
    for key, annotations in own.items():
        entry = images.get(key, {})
        bare = Keypoints([], image_name=entry.get("file_name"), frame="pixels", category=ours)
        image = replace(
            image_of(bare),
            size=size_of(entry.get("width"), entry.get("height")),
            sha256=_text(entry.get("sha256")),
            relative_path=_text(entry.get("relative_path")),
            is_aside=is_aside,
            kept={"coco": {"entry": entry, "others": others.get(key, [])}},
        )
        entries += [_entry(one, ours, entry, image) for one in annotations] or [
            Entry(bare, LabelledObject(image))
        ]
    return entries


def _entry(annotation: Json, category: Json, entry: Json, image: Image) -> Entry:
    found = object_of(annotation.get("id"), annotation, category, entry)
    flat = annotation.get("keypoints") or []
    triples = (
        flat if flat and isinstance(flat[0], list) else [flat[i : i + 3] for i in range(0, len(flat), 3)]
    )
    points = [Landmark(at, kept={"coco": triple}) for at, triple in zip(found.points, triples, strict=True)]
    names, is_ours = found.labels or [None] * len(points), isinstance(annotation.get("needs_review"), list)
    ours = (*MARKS, *FIGURES * ("confidence" in annotation)) if is_ours else ()
    rest = {name: value for name, value in annotation.items() if name not in (*ours, *REWRITTEN)}
    one = LabelledObject(image, stated_box=found.box, id=annotation.get("id"), kept={"coco": rest})
    if not is_ours:
        one = replace(one, points=points) if any(found.points) else replace(one, box=found.box)
        return Entry(found, one, unnumbered(names))
    places = annotation.get("history") or []
    one = replace(
        one,
        points=_as_edited(annotation, points, distinct(names)),
        box=found.box if annotation.get("uses_bbox") else None,
        individual=_text(annotation.get("individual")),
        tolerance=annotation.get("tolerance"),
        basis=_text(annotation.get("basis")),
        history=[[*zip(map(float, each[::2]), map(float, each[1::2]), strict=True)] for each in places],
        is_copy=annotation.get("copy") == _digest(annotation),
    )
    return Entry(found, one.remembering(None), unnumbered(names))


def _as_edited(annotation: Json, points: list[Landmark], names: list[str]) -> list[Landmark]:
    flagged, marks = annotation["needs_review"], annotation.get("estimate")
    if isinstance(marks, str):  # release 0.3 marked whole objects, and one edit accepted them
        if marks != _digest(annotation):
            return points
        marks = [
            one.at or ([] if name in flagged else False) for one, name in zip(points, names, strict=True)
        ]
    figures = [annotation.get(name) or [None] * len(points) for name in FIGURES[1:4]]
    columns = marks or [None] * len(points), *figures
    if any(len(one) != len(points) for one in columns):
        return points  # a tool has changed the landmarks, so `recognised` must tell
    held = annotation.get("held", [])
    written = [_as_written(*row, name in held) for name, *row in zip(names, *columns, strict=True)]
    if not flagged and any(one.needs_review for one in written):
        return points  # an emptied list accepts the whole object
    return [*map(as_edited, written, points, (name in flagged for name in names))]


def _as_written(*row: Any) -> Landmark:
    """The mark is null for a label, false for a missing point, and else where the estimate lay."""
    mark, confidence, is_trusted, radius, is_held = row
    if mark is None or mark is False:
        return Landmark() if mark is None else MISSING
    at = (float(mark[0]), float(mark[1])) if mark else None
    return Landmark(at, "estimate", confidence if at else None, radius, not is_trusted, is_held)


def write(labels: LabelSet) -> str:
    rest, names = dict(labels.kept.get("coco", {"info": INFO, "licenses": []})), distinct(labels.names)
    name, kinds = labels.category or "object", {one.get("name"): one for one in rest.pop("categories", [])}
    others = [one for image in labels.images for one in image.kept.get("coco", {}).get("others", [])]
    kinds |= {
        key: {"name": key} for key in (name, *(one["category_id"] for one in others)) if key not in kinds
    }
    kinds[name] = {"supercategory": "", "skeleton": []} | kinds[name] | _landmarks(kinds[name], names)
    numbers = numbers_for([one.get("id") or None for one in kinds.values()])  # to CVAT, 0 is none
    ids = dict(zip(kinds, numbers, strict=True))
    main, aside = (
        _part([one for one in labels.objects if one.image.is_aside == is_aside], names, ids, name)
        for is_aside in (False, True)
    )
    categories = [one | {"id": ids[key]} for key, one in kinds.items()]
    return json.dumps(
        rest | main | {"categories": categories} | ({"templates": aside} if aside["images"] else {})
    )


def _landmarks(category: Json, names: list[str]) -> Json:
    """The skeleton's links follow their landmarks."""
    before = category.get("keypoints") or names
    if before == names[: len(before)] or not {*before} <= {*names}:
        return {"keypoints": names}
    numbers = {index + 1: names.index(name) + 1 for index, name in enumerate(before)}
    links = [[numbers.get(end, end) for end in link] for link in category.get("skeleton") or []]
    return {"keypoints": names, "skeleton": links}


def _part(objects: list[LabelledObject], names: list[str], categories: dict[Any, int], category: str) -> Json:
    images = {one.image.key: (one.image, one.image.kept.get("coco", {})) for one in objects}
    numbers = numbers_for([kept.get("entry", {}).get("id") for _, kept in images.values()])
    ids = dict(zip(images, numbers, strict=True))
    annotations = [
        _annotation(one, names) | {"image_id": ids[one.image.key], "category_id": categories[category]}
        for one in objects
        if not one.is_empty or one.box or "coco" in one.kept
    ] + [
        one | {"image_id": ids[key], "category_id": categories[one["category_id"]]}
        for key, (_, kept) in images.items()
        for one in kept.get("others", [])
    ]
    numbered = zip(annotations, numbers_for([one.get("id") for one in annotations]), strict=True)
    return {
        "images": [
            kept.get("entry", {}) | {"id": ids[key]} | _image(one) for key, (one, kept) in images.items()
        ],
        "annotations": [one | {"id": number} for one, number in numbered],
    }


def _image(one: Image) -> Json:
    width, height = one.size or (None, None)
    known = {"width": width, "height": height, "relative_path": one.relative_path, "sha256": one.sha256}
    return {"file_name": one.name} | {name: value for name, value in known.items() if value}


def _annotation(one: LabelledObject, names: list[str]) -> Json:
    points, kept = one.padded(len(names)), one.kept.get("coco", {})
    x0, y0, x1, y1 = one.box or one.stated_box or (0, 0, *(one.image.size or (0, 0)))
    box = [round(value, 9) for value in (x0, y0, x1 - x0, y1 - y0)]
    doubtful = [name for name, point in zip(names, points, strict=True) if point.needs_review]
    annotation = {"id": None, "area": round(box[2] * box[3], 2), "iscrowd": 0, "segmentation": []} | kept
    shown = annotation.pop("attributes", None)
    annotation |= {
        "id": one.id,
        "bbox": box,
        "num_keypoints": sum(point.at is not None for point in points),
        "keypoints": [value for point in points for value in _triple(point)],
        "needs_review": doubtful,
    }
    if isinstance(shown or {}, dict) and (one.has_estimates or "needs_review" in (shown or {})):
        shown = (shown or {}) | {"needs_review": ", ".join(doubtful)}  # which CVAT can show
    annotation |= {} if shown is None else {"attributes": shown}
    if any(point.state != "label" for point in points):
        annotation["estimate"] = [
            None if point.state == "label" else point.state == "estimate" and [*(point.at or ())]
            for point in points
        ]
    if one.has_estimates:
        annotation |= {
            "score": round(fmean(point.certainty for point in points if point.at or point.needs_review), 4),
            "confidence": [point.certainty for point in points],
            "trusted": [point.is_trusted for point in points],
            "error_radius": [point.error_radius for point in points],
            "tolerance": one.tolerance,
            "basis": one.basis,
        }
    marks = {
        "held": [name for name, point in zip(names, points, strict=True) if point.is_held],
        "history": any(one.history or []) and [[v for at in each for v in at] for each in one.history or []],
        "uses_bbox": one.box is not None,
        "individual": one.individual,
        "copy": one.is_copy and _digest(annotation),
    }
    return annotation | {name: mark for name, mark in marks.items() if mark}


def _triple(point: Landmark) -> list[float]:
    """A doubtful point is visible too, since Label Studio would hide it otherwise."""
    *place, flag = point.kept.get("coco", (0, 0, ABSENT))
    if point.at:
        return [*point.at, flag if flag and point.state == "label" else VISIBLE]
    return [0, 0, ABSENT] if flag else [*place, flag]


def _digest(annotation: Json) -> str:
    text = json.dumps([[*map(float, annotation["keypoints"])], annotation.get("needs_review")])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
