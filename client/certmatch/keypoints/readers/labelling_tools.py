"""The JSON of LabelMe, Label Studio and the VGG Image Annotator."""

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.objects import Keypoints, Objects, box_of, numbered, shortened, size_of, text_of
from certmatch.keypoints.shapes import Dot, Rectangle, gathered, other_shapes
from certmatch.keypoints.source import Source

Entry = dict[str, Any]


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document and "annotations" not in document


def read_labelme(source: Source) -> Objects | None:
    if not is_labelme(document := source.document):
        return None
    dots, rectangles, kinds = [], [], [_kind(shape.get("shape_type")) for shape in document["shapes"]]
    has_single_points = "point" in kinds
    for shape, kind in zip(document["shapes"], kinds, strict=True):
        if kind == "point" or (kind == "points" and not has_single_points):
            dots += [Dot(x, y, shape["label"], shape.get("group_id")) for x, y in shape["points"]]
        elif kind == "rectangle":
            xs, ys = zip(*shape["points"], strict=True)
            box = min(xs), min(ys), max(xs), max(ys)
            rectangles.append(Rectangle(box, shape.get("label"), shape.get("group_id")))
    if kinds and not dots:
        raise ValueError(f"the file holds no points, only {shortened(', '.join(sorted(set(kinds))))} shapes")
    size = size_of(document.get("imageWidth"), document.get("imageHeight"))
    name, notes = (
        text_of(document.get("imagePath")),
        other_shapes(kinds, "point" if has_single_points else "points", "rectangle"),
    )
    return numbered(
        gathered(
            dots, rectangles, source.is_stated, image_size=size, image_name=name, frame="pixels", notes=notes
        )
    )


def _kind(name: Any) -> str:
    return normalize("NFKC", shortened(name)).lower().strip(" .")


def read_via(source: Source) -> Objects | None:
    if not isinstance(source.document, dict):
        return None
    images = [*source.document.get("_via_img_metadata", source.document).values()]
    if not (
        images and all(isinstance(one, dict) and {"filename", "regions"} <= one.keys() for one in images)
    ):
        return None
    return numbered(one for image in images for one in _via_objects(image, source.is_stated))


def _via_objects(image: Entry, is_stated: bool) -> list[Keypoints]:
    dots, rectangles, kinds, regions = [], [], [], image["regions"]
    for region in regions.values() if isinstance(regions, dict) else regions:
        shape = region["shape_attributes"]
        label = next(filter(text_of, region.get("region_attributes", {}).values()), None)
        kinds.append(kind := _kind(shape["name"]))
        if kind == "point":
            dots.append(Dot(shape["cx"], shape["cy"], label))
        elif kind == "rect":
            rectangles.append(Rectangle(_corners(shape), label))
    name, notes = text_of(image["filename"]), other_shapes(kinds, "point", "rect")
    return gathered(
        dots, rectangles, is_stated, f" in {shortened(name)}", image_name=name, frame="pixels", notes=notes
    )


def read_label_studio(source: Source) -> Objects | None:
    """Its JSON and JSON-MIN. Each annotation of a task is apart, since they are of the same things."""
    if not source.entries or '"original_width"' not in source.text:
        return None
    annotations = [(task, regions) for task in source.entries for regions in _annotations(task)]
    if not any(regions for _, regions in annotations):
        return None
    return numbered(
        one for task, regions in annotations for one in _labelled(task, regions, source.is_stated)
    )


def _annotations(task: Entry) -> Iterator[list[Entry]]:
    """The regions of each, with their values beside their other fields, as JSON-MIN has them."""
    listed = task.get("annotations") or task.get("completions") or task.get("predictions") or [task]
    for annotation in listed:
        if not isinstance(annotation, dict) or annotation.get("was_cancelled"):
            continue
        lists = (one for one in annotation.values() if isinstance(one, list))
        regions = [one for listed in lists for one in listed if isinstance(one, dict)]
        yield [one | one.get("value", {}) for one in regions if "original_width" in one]


def _labelled(task: Entry, regions: list[Entry], is_stated: bool) -> list[Keypoints]:
    # One region is listed once for each control that describes it, under one id.
    merged: dict[Any, Entry] = {}
    for index, region in enumerate(one for one in regions if "x" in one and "y" in one):
        merged.setdefault(region.get("id", index), {}).update(region)
    dots, rectangles = [], []
    for region in merged.values():
        if region.get("image_rotation"):
            raise ValueError("the image was rotated in Label Studio; turn it back, and export again")
        label = next(
            iter(region.get("keypointlabels") or region.get("rectanglelabels") or region.get("labels") or []),
            None,
        )
        if "height" in region and not region.get("rotation"):
            rectangles.append(Rectangle(_corners(region), label, region.get("id")))
        elif "height" not in region and "radiusX" not in region:
            dots.append(Dot(region["x"], region["y"], label, region.get("parentID")))
    sizes = {size_of(one["original_width"], one["original_height"]) for one in merged.values()}
    if len(sizes) > 1 or len({(one.get("to_name"), one.get("item_index")) for one in merged.values()}) > 1:
        raise ValueError("a task has points on several images; export one image a task")
    name = _image_of(task)
    where = f" in {shortened(name or task.get('id'))}"
    size = next(iter(sizes), None)
    return gathered(dots, rectangles, is_stated, where, image_size=size, image_name=name, frame="percent")


def _image_of(task: Entry) -> str | None:
    """Less what Label Studio adds: a route, a query, and eight digits before an upload's name."""
    for url in filter(text_of, task.get("data", task).values()):
        path = unquote(url[:2000].partition("?d=")[2] or url[:2000].partition("?")[0])
        if PICTURE_NAME.search(path):
            return re.sub(r"^.*/upload/(\d+/)?[0-9a-f]{8}-", "", path)
    return None


def _corners(shape: Entry) -> tuple[float, float, float, float]:
    return box_of((shape["x"], shape["y"], shape["x"] + shape["width"], shape["y"] + shape["height"]))
