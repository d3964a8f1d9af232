"""JSON keypoint files: plain lists, COCO keypoints, and LabelMe."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from certmatch.keypoints.objects import Keypoints, check_count, is_visible, point
from certmatch.request import Box, Point

MOST_OBJECTS = 100_000
LONGEST_NAME = 100  # in a description, since thousands of objects may share one name


def objects_in(document: Any) -> dict[int, Keypoints]:
    """The document's objects, by the number with which a caller chooses one."""
    if isinstance(document, list):
        if document and isinstance(document[0], dict) and "keypoints" in document[0]:
            return _coco({"annotations": document})
        return {0: _plain(document)}
    if "annotations" in document:
        return _coco(document)
    if "shapes" in document:
        return _labelme(document)
    if "keypoints" in document and not any(isinstance(item, list | dict) for item in document["keypoints"]):
        return _coco({"annotations": [document]})
    if (listed := document.get("keypoints", document.get("points"))) is not None:
        found = _plain(listed)
        return {0: replace(found, labels=document.get("labels", found.labels), box=document.get("box"))}
    if (axes := {key.lower(): value for key, value in document.items()}).keys() == {"x", "y"}:
        return {0: _plain(list(map(list, zip(axes["x"], axes["y"], strict=True))))}
    if all(value is None or isinstance(value, list) for value in document.values()):
        return {0: replace(_plain(list(document.values())), labels=list(document))}
    raise ValueError("not a list of [x, y], a COCO keypoints file or a LabelMe file")


def _plain(items: list[Any]) -> Keypoints:
    check_count(len(items))
    points: list[Point | None] = []
    labels: list[str | None] = []
    for index, item in enumerate(items):
        label = None
        if isinstance(item, dict):
            fields = {key.lower(): value for key, value in item.items()}
            label = next(
                (str(fields[key]) for key in ("label", "name", "id") if fields.get(key) is not None), None
            )
            flag = next((fields[key] for key in ("visibility", "visible", "v") if key in fields), None)
            item = [fields["x"], fields["y"], int(is_visible(flag))]
        if item is not None and not (
            isinstance(item, list) and len(item) > 1 and item[2:] in ([], [0], [1], [2])
        ):
            raise ValueError(f"point {index} is not [x, y], [x, y, visibility] or null: {str(item)[:60]}")
        points.append(point(*item) if item else None)
        labels.append(label)
    return Keypoints(points, labels if any(labels) else None)


def _coco(document: dict[str, Any]) -> dict[int, Keypoints]:
    categories = {category["id"]: category for category in document.get("categories", [])}
    images = {image["id"]: image for image in document.get("images", [])}
    annotations = [annotation for annotation in document["annotations"] if annotation.get("keypoints")]
    if len(annotations) > MOST_OBJECTS:
        raise ValueError(f"{len(annotations)} objects is over the limit of {MOST_OBJECTS}")
    ids = [annotation.get("id") for annotation in annotations]
    usable_ids = all(isinstance(one, int) for one in ids) and len(set(ids)) == len(ids)
    objects = {}
    for key, annotation in zip(ids if usable_ids else range(len(ids)), annotations, strict=True):
        flat, category = annotation["keypoints"], categories.get(annotation.get("category_id"), {})
        image = images.get(annotation.get("image_id"), {})
        if isinstance(flat[0], list):
            flat = [value for triple in flat for value in triple]
        check_count(len(flat) // 3)
        # A detector's score may stand in for the visibility.
        if len(flat) % 3 or not all(0 <= float(flag) <= 2 for flag in flat[2::3]):
            raise ValueError(f"the keypoints of object {key} are not triples of x, y and visibility")
        points = [point(*map(float, flat[i : i + 3])) for i in range(0, len(flat), 3)]
        x, y, width, height = map(float, annotation.get("bbox") or (0, 0, 0, 0))
        box = (x, y, x + width, y + height) if width and height else None
        size = (image["width"], image["height"]) if image.get("width") and image.get("height") else None
        names = category.get("name", "object"), image.get("file_name")
        name = " in ".join(_shortened(one) for one in names if one)
        objects[key] = Keypoints(
            points,
            category.get("keypoints") or None,
            box,
            size,
            _described(name, points),
            _text(names[1]),
            category,
        )
    return objects


def _labelme(document: dict[str, Any]) -> dict[int, Keypoints]:
    """Points belong together by their group id or, without one, by the rectangle around them."""
    rectangles = [shape for shape in document["shapes"] if shape.get("shape_type") == "rectangle"]
    marks = [shape for shape in document["shapes"] if shape.get("shape_type") == "point"]
    check_count(len(marks))
    if len(rectangles) * len(marks) > 10**6:
        raise ValueError("the file holds too many shapes")
    boxes = [_bounds(shape) for shape in rectangles]
    groups: dict[tuple[Any, int | None], list[dict[str, Any]]] = defaultdict(list)
    for shape in marks:
        (x, y), group = shape["points"][0], shape.get("group_id")
        if group is not None:
            around = [i for i, rectangle in enumerate(rectangles) if rectangle.get("group_id") == group][:1]
        else:
            around = [i for i, (x0, y0, x1, y1) in enumerate(boxes) if x0 <= x <= x1 and y0 <= y <= y1]
            if len(around) > 1:
                raise ValueError(
                    f"the point {shape['label']!r} lies in several rectangles; give each object a group id"
                )
        groups[group, around[0] if around else None].append(shape)
    size = (document["imageWidth"], document["imageHeight"]) if document.get("imageWidth") else None
    objects = {}
    for key, ((group, rectangle), shapes) in enumerate(groups.items()):
        points = [point(*shape["points"][0]) for shape in shapes]
        name = "no rectangle" if rectangle is None else _shortened(rectangles[rectangle]["label"])
        description = _described(name if group is None else f"group {_shortened(group)}, {name}", points)
        box = None if rectangle is None else boxes[rectangle]
        objects[key] = Keypoints(
            points,
            [shape["label"] for shape in shapes],
            box,
            size,
            description,
            _text(document.get("imagePath")),
        )
    return objects


def _bounds(rectangle: dict[str, Any]) -> Box:
    xs, ys = zip(*rectangle["points"], strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _text(name: Any) -> str | None:
    return name if isinstance(name, str) and name else None


def _shortened(name: Any) -> str:
    return str(name)[:LONGEST_NAME] if isinstance(name, str | int | float) else "unnamed"


def _described(name: str, points: list[Point | None]) -> str:
    present = [one for one in points if one]
    start = f" from ({present[0][0]:g}, {present[0][1]:g})" if present else ""
    return f"{name}, {len(present)} points{start}"
