"""What the fields that stand beside the points in JSON say of them."""

from dataclasses import replace
from typing import Any

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.headings import SIZE, heading_of, other_frame_in, sized_things
from certmatch.keypoints.objects import Keypoints, box_of, check_count, left_out, shortened, size_of

Entry = dict[str, Any]


def described(objects: list[Keypoints], about: Entry) -> list[Keypoints]:
    about, fields = dict(about), dict[str, Any]()
    if (labels := about.pop("labels", None)) is not None:
        if not (isinstance(labels, list) and all(isinstance(one, int) for one in labels)):
            fields["labels"] = labels
        else:  # a detector's classes, of the points or of the objects
            check_count(len(labels), "labels")
            about["labels"] = labels
    if box := about.pop("box", None):
        fields["box"] = (
            box_of(box[name] for name in ("x1", "y1", "x2", "y2")) if isinstance(box, dict) else box
        )
    texts = {name: value for name, value in about.items() if isinstance(value, str)}
    words = texts | {name: value for name, value in about.items() if value is True or name == "axes"}
    if other_frame := other_frame_in("; ".join(f"{name}: {value}" for name, value in words.items())):
        fields["other_frame"] = other_frame
    if name := next((name for name, value in texts.items() if PICTURE_NAME.search(value)), None):
        fields["image_name"] = about.pop(name)
    fields |= _taken_size(about)
    naming = [f"{name} {value}" for name, value in about.items() if _names_an_object(name, value)]
    if name := shortened(", ".join(filter(None, [*naming[:3], fields.get("image_name")]))):
        fields["name"] = name
    notes = left_out("fields", about)
    return doubted_as_percent([replace(one, **fields).noting(*notes) for one in objects], list(about))


def doubted_as_percent(objects: list[Keypoints], names: list[str]) -> list[Keypoints]:
    """Label Studio keeps the image's size beside its points, which are in per cent of it."""
    if "original" not in sized_things(names) or any(max(p) > 100 for one in objects for p in one.points if p):
        return objects
    doubt = "original_width, as Label Studio does beside per cent"
    return [one if one.frame else replace(one, other_frame=doubt) for one in objects]


def _names_an_object(name: str, value: Any) -> bool:
    return isinstance(value, str | int) and (name == "class" or heading_of(name).role in ("object", "label"))


def _taken_size(about: Entry) -> Entry:
    """The image's, as fields of `Keypoints`. What it uses leaves `about`."""
    plain = (name for name in about if not heading_of(name).unit)
    names = {heading_of(name).words.removeprefix("image ").removeprefix("img "): name for name in plain}
    if {"width", "height"} <= names.keys() and "x" not in names:  # with an x, they are a box's
        size = size_of(about.pop(names["width"]), about.pop(names["height"]))
        return {"image_size": size, "is_width_first": True}
    for words, name in names.items():
        if isinstance(value := about[name], dict) and (words == "image" or SIZE.fullmatch(words)):
            return _taken_size(dict(value))
        if isinstance(value, list) and SIZE.fullmatch(words):
            sides = [one for one in value if isinstance(one, int | float) and one > 4 and one % 1 == 0]
            if len(sides) == 2:  # the rest are channels
                del about[name]
                return {"image_size": size_of(*sides), "is_width_first": False}
    return {}
