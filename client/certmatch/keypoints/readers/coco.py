"""COCO keypoints: a data set, a list of results, or one annotation."""

from typing import Any

from certmatch.keypoints.objects import (
    MOST_OBJECTS,
    Keypoints,
    Objects,
    in_threes,
    marked,
    shortened,
    size_of,
    text_of,
)
from certmatch.keypoints.source import Source


def as_data_set(source: Source) -> dict[str, Any] | None:
    document = source.document
    if isinstance(document, dict) and ("annotations" in document or _lists_images(document)):
        return {"annotations": []} | document
    is_listed = source.entries and _is_annotation(source.entries[0], isinstance(document, list))
    return {"annotations": source.entries} if is_listed else None


def _lists_images(document: dict[str, Any]) -> bool:
    images = document.get("images")
    return isinstance(images, list) and all(
        isinstance(one, dict) and {"id", "file_name"} <= {*one} and "keypoints" not in one for one in images
    )


def read_coco(source: Source) -> Objects | None:
    if (document := as_data_set(source)) is None:
        return None
    categories = {category["id"]: category for category in document.get("categories", [])}
    images = {image["id"]: image for image in document.get("images", [])}
    annotations = [annotation for annotation in document["annotations"] if annotation.get("keypoints")]
    if len(annotations) > MOST_OBJECTS:
        raise ValueError(f"{len(annotations)} objects is over the limit of {MOST_OBJECTS}")
    ids = [annotation.get("id") for annotation in annotations]
    usable_ids = all(isinstance(one, int) for one in ids) and len(set(ids)) == len(ids)
    return {
        key: object_of(
            key, one, categories.get(one.get("category_id"), {}), images.get(one.get("image_id"), {})
        )
        for key, one in zip(ids if usable_ids else range(len(ids)), annotations, strict=True)
    }


def _is_annotation(entry: dict[str, Any], is_listed: bool) -> bool:
    listed = entry.get("keypoints")
    if not isinstance(listed, list):
        return False
    if is_listed and all(isinstance(item, list) and len(item) == 3 for item in listed):
        return "bbox" in entry or "image_id" in entry or "id" in entry
    return not any(item is None or isinstance(item, list | dict) for item in listed)


def object_of(
    key: Any, annotation: dict[str, Any], category: dict[str, Any], image: dict[str, Any]
) -> Keypoints:
    flat, what = annotation.get("keypoints") or [], f"the keypoints of object {key}"
    marks = flat if flat and isinstance(flat[0], list) else in_threes(flat, what)
    # A detector's score may stand in for the visibility.
    if not all(len(mark) == 3 and 0 <= float(mark[2]) <= 2 for mark in marks):
        raise ValueError(f"{what} are not triples of x, y and visibility")
    x, y, width, height = map(float, annotation.get("bbox") or (0, 0, 0, 0))
    names, labels = (
        (category.get("name", "object"), image.get("file_name")),
        category.get("keypoints") or None,
    )
    fits = not labels or len(labels) == len(marks)
    found = marked(
        marks,
        labels=labels if fits else None,
        box=(x, y, x + width, y + height) if width and height else None,
        image_size=size_of(image.get("width"), image.get("height")),
        image_name=text_of(names[1]),
        name=" in ".join(shortened(one) for one in names if one),
        category=category,
        frame="pixels",
        is_predicted="score" in annotation,
    )
    if labels and not fits:
        return found.noting(f"the category's {len(labels)} names were not used, for {len(marks)} points")
    return found
