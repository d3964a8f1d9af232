"""COCO keypoints that CVAT and Label Studio import. It has room for all that a label set knows."""

import hashlib
import json
from dataclasses import replace
from itertools import chain, repeat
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
LATEST = "transferred_category"
REWRITTEN = ("id", "image_id", "category_id", "bbox", "num_keypoints", "keypoints")
FIGURES = ("score", "confidence", "trusted", "error_radius", "tolerance")
MARKS = ("needs_review", "estimate", "held", "basis", "history", "uses_bbox", "individual", "copy")
INFO = {"description": "Points with an `estimate` are model-labelled by certmatch; see `needs_review`."}


def categories_in(source: Source, has_keypoints: bool) -> tuple[list[str], str | None]:
    """The names of those that have such annotations, and of the one that we last wrote."""
    document = as_data_set(source) or {}
    used = {
        one.get("category_id") for one in document["annotations"] if one.get("keypoints") or not has_keypoints
    }
    return [_name(one) for one in document.get("categories", []) if one["id"] in used], _text(
        document.get(LATEST)
    )


def read(source: Source, category: str | None) -> tuple[list[Entry], Json]:
    """The objects of that category. The other annotations stay with their images."""
    document = as_data_set(source) or {}
    kinds = {one["id"]: one for one in document.get("categories", [])}
    ours: Json = next((one for one in kinds.values() if _name(one) == category), {})
    entries = _entries(document, kinds, ours, False) + _entries(
        document.get("templates", {}), kinds, ours, True
    )
    rest = {name: value for name, value in document.items() if name not in (*LISTS, "templates", LATEST)}
    return entries, rest | {"categories": {_name(one): one for one in kinds.values()}}


def _entries(part: Json, kinds: dict[Any, Json], ours: Json, is_aside: bool) -> list[Entry]:
    images, entries = {one["id"]: one for one in part.get("images", [])}, []
    own, others = dict[Any, list[Json]]((key, []) for key in images), dict[Any, list[Json]]()
    for one in part.get("annotations", []):
        if images and one.get("image_id") not in images:
            raise ValueError(f"annotation {one.get('id')} is on an image that the file does not list")
        kind = kinds.get(one.get("category_id"), ours)
        if kind is ours and not one.get("iscrowd"):
            own.setdefault(one.get("image_id"), []).append(one)
        else:
            others.setdefault(one.get("image_id"), []).append(one | {"category_id": _name(kind)})
    for key, annotations in own.items():
        entry = images.get(key, {})
        bare = Keypoints([], image_name=_text(entry.get("file_name")), frame="pixels", category=ours)
        image = replace(
            image_of(bare),
            size=size_of(entry.get("width"), entry.get("height")),
            sha256=_text(entry.get("sha256")),
            relative_path=_text(entry.get("relative_path")),
            is_aside=is_aside,
            kept={"coco": {"entry": entry, "others": others.get(key, [])}},
        )
        objects = [_entry(one, ours, entry, image) for one in annotations]
        entries += objects or [Entry(bare, LabelledObject(image))]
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
        tolerance=float(annotation.get("tolerance") or 0) or None,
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
    # A person may have added landmarks since, or renamed them.
    columns = [chain(marks, repeat(False)) if marks else repeat(None)]
    columns += [chain(annotation.get(name) or [], repeat(None)) for name in FIGURES[1:4]]
    held, is_renamed = annotation.get("held", []), not {*flagged} <= {*names}
    written = [_as_written(*row, name in held) for name, *row in zip(names, *columns, strict=False)]
    if not flagged and any(one.needs_review for one in written):
        return points  # an emptied list accepts the whole object
    flags = (
        name in flagged or (is_renamed and one.needs_review) for name, one in zip(names, written, strict=True)
    )
    return [*map(as_edited, written, points, flags)]


def _as_written(*row: Any) -> Landmark:
    """The mark is null for a label, false for a missing point, and else where the estimate lay."""
    mark, confidence, is_trusted, radius, is_held = row
    if mark is None or mark is False:
        return Landmark() if mark is None else MISSING
    at = (float(mark[0]), float(mark[1])) if mark else None
    confidence = float(confidence or 0) if at else None
    return Landmark(at, "estimate", confidence, radius and float(radius), not is_trusted, is_held)


def write(labels: LabelSet) -> str:
    rest, names = dict(labels.kept.get("coco", {"info": INFO, "licenses": []})), distinct(labels.names)
    name, known = labels.category or "object", rest.pop("categories", {})
    others = {
        one.key: one.kept["coco"]["others"] for one in labels.images if "others" in one.kept.get("coco", {})
    }
    is_carried_on = any(one.key in others and not one.is_aside for one in labels.images)
    used = [
        *(known if is_carried_on else []),
        name,
        *(one["category_id"] for some in others.values() for one in some),
    ]
    kinds = {key: known.get(key, {"name": key}) for key in used}
    kinds[name] = {"supercategory": "", "skeleton": []} | kinds[name] | _landmarks(kinds[name], names)
    numbers = numbers_for([one.get("id") or None for one in kinds.values()])  # to CVAT, 0 is none
    ids = dict(zip(kinds, numbers, strict=True))
    main, aside = (
        _part([one for one in labels.objects if one.image.is_aside == is_aside], names, ids, name)
        for is_aside in (False, True)
    )
    document = rest | main | {"categories": [one | {"id": ids[key]} for key, one in kinds.items()]}
    return json.dumps(
        document
        | ({"templates": aside} if aside["images"] else {})
        | ({LATEST: name} if len(kinds) > 1 else {})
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


def _name(category: Json) -> str:
    return str(category.get("name") or "")


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
