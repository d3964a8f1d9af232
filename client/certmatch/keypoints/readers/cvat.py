"""CVAT's XML, for images and for video."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from certmatch.keypoints.objects import Keypoints, Objects, box_of, marked, numbered, shortened, size_of
from certmatch.keypoints.shapes import Dot, Rectangle, gathered, other_shapes
from certmatch.keypoints.source import Source

MOST_TAGS = 200_000


def read_cvat(source: Source) -> Objects | None:
    text = source.text.lstrip()
    if not (text.startswith("<") and ("</" in text or "/>" in text)):
        return None
    if "<annotations" not in text or "<!DOCTYPE" in text:  # which could declare entities without end
        raise ValueError("this is XML or HTML, but not CVAT's; save the points as CSV or COCO keypoints")
    if text.count("<") > MOST_TAGS:
        raise ValueError(f"the file is over the limit of {MOST_TAGS} tags")
    try:
        root = fromstring(text)
    except ParseError as error:
        raise ValueError(f"not valid XML: {error}") from error
    return numbered(
        one for shapes, where, fields in _pictures(root) for one in _objects(shapes, where, source, fields)
    )


def _pictures(root: Element) -> Iterator[tuple[list[Element], str, dict[str, Any]]]:
    """The shapes of each image or frame, where that is, and its fields of `Keypoints`."""
    for image in root.iterfind("image"):
        size, name = size_of(image.get("width"), image.get("height")), image.get("name")
        yield list(image), f" in {shortened(name)}", {"image_size": size, "image_name": name}
    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            shape.attrib = {name: track.get(name, "") for name in ("label", "group_id")} | shape.attrib
            frames[track.get("task_id"), int(shape.get("frame", 0))].append(shape)
    size = size_of(*(root.findtext(f"meta/*/original_size/{side}") for side in ("width", "height")))
    for (_, frame), shapes in frames.items():
        yield shapes, f" in frame {frame}", {"image_size": size, "image_name": f"frame_{frame:06}"}


def _objects(shapes: list[Element], where: str, source: Source, fields: dict[str, Any]) -> list[Keypoints]:
    """A skeleton, or a shape of several points, is one object. Single points are gathered."""
    shapes = [one for one in shapes if one.get("outside") != "1"]
    notes = other_shapes((one.tag for one in shapes), "skeleton", "points", "box")
    fields = fields | {"frame": "pixels", "notes": notes}
    rectangles = [
        Rectangle(
            box_of(one.attrib[name] for name in ("xtl", "ytl", "xbr", "ybr")), one.get("label"), _group(one)
        )
        for one in shapes
        if one.tag == "box" and not float(one.get("rotation", 0))
    ]
    boxes = {one.group: one.box for one in rectangles if one.group}
    dots, objects = [], []
    for shape in shapes:
        own = fields | {"name": shortened(shape.get("label")) + where, "box": boxes.get(_group(shape))}
        if shape.tag == "skeleton":
            parts = shape.findall("points")
            marks = [(*_points(part)[0], part.get("outside") != "1") for part in parts]
            if any(mark[2] for mark in marks):
                objects.append(marked(marks, labels=[part.get("label") for part in parts], **own))
        elif shape.tag == "points" and len(points := _points(shape)) > 1:
            objects.append(marked(points, **own))
        elif shape.tag == "points":
            dots.append(Dot(*points[0], shape.get("label"), _group(shape)))
    return objects + gathered(dots, rectangles, source.is_stated, where, **fields)


def _points(shape: Element) -> list[tuple[float, float]]:
    pairs = (pair.split(",") for pair in shape.attrib["points"].split(";"))
    return [(float(x), float(y)) for x, y in pairs]


def _group(shape: Element) -> str | None:
    return shape.get("group_id", "").lstrip("0") or None
