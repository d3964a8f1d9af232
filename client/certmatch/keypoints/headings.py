"""What the heading of a column, or the name of a JSON field, says that it holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

FILLER = {"px", "pixel", "pixels", "in", "coord", "coordinate", "pos", "position", "pt", "kp"}
UNITS = {
    **dict.fromkeys(("%", "percent", "percentage", "pct"), "percent"),
    **dict.fromkeys(("norm", "normalised", "normalized"), "normalised"),
    **dict.fromkeys(("mm", "cm", "m", "um", "nm", "micron", "microns", "inch", "inches"), "physical"),
}
# Where two headings have one role, the earlier name here is used.
NAMES = {
    "x": "x, col, column",
    "y": "y, row",
    "label": "label, name, keypoint, landmark, part, bodypart, body part, point, id, index, joint, node, lm",
    "shown": "visibility, visible, v, vis, valid, detected, found, present, presence, enable, enabled, "
    "active, labeled, labelled, annotated, use, used, include, included, visibilities",
    "score": "score, confidence, conf, likelihood, probability, prob, certainty",
    "hidden": "missing, hidden, absent, outside, invisible, skip, skipped, ignore, ignored, "
    "exclude, excluded, disabled, invalid",
    "image": "image, file, filename, img, photo, picture, path, image path, file path, image file, imagename",
    "object": "object, instance, individual, person, track, frame, slice, specimen, animal, subject, video, "
    "plane",
    # These often repeat within one object, or are 0 at a point that is there.
    "remark": "note, comment, remark, description, color, colour, side, type, class, category, kind, size, "
    "radius, scale, angle, response, octave, occluded, width, height, unit, "
    "error, residual, distance, intensity, value, depth",
}
FORMS = ("{}", "{} name", "{} id", "point {}", "keypoint {}", "{}s", "keypoint {}s", "is {}")
NUMBERINGS = ("{} idx", "{} index", "{} no", "{} nr", "{} num", "{} number")
ROLES = {
    form.format(name): (role, rank)
    for role, names in reversed(NAMES.items())
    for rank, (name, form) in enumerate(
        (name, form) for name in names.split(", ") for form in (*FORMS, *(() if role in "xy" else NUMBERINGS))
    )
}
ENDINGS = (" visible", " visibility", " vis", " valid")
SIZE = re.compile(r"((image|img|frame|original|orig) ?)?(size|shape|dimensions|dims|resolution|wh|hw)")
MEASURE = re.compile(r"(bbox|bounding box)\b.*|offset|spacing|padding|dpi")
MEASURE_OR_POINT = re.compile(  # a bird has a crop, and a fish has scales
    r"box|roi|crop|scale|.*\b(gaze|velocity|acceleration|direction|vector)\b.*"
)
OTHER_FRAME = re.compile(
    r"origin\W.{0,20}(bottom|lower)\S*|(bottom|lower).{0,12}origin|\by[ _-]?(axis\W+)?(\w+ )?up(wards?)?\b"
    r"|\bper ?cent|\b(units?|in|coordinates|positions|landmarks|points)\W{1,4}"
    r"(%|(mm|cm|[uµ]m|microns?|(milli|centi|micro)met(er|re)s?)\b)|\b(physical|world) (units|coordinates)"
    r"|^point \d+$"  # elastix's word for physical units, and the count
    r"|\b(order|axes|format)\W+(y\W*x|row\W*col)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Heading:
    words: str
    unit: str | None = None
    role: str | None = None
    rank: int = 0


def words_of(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:200]).lower()
    return re.findall(r"[a-z]+|\d+|%", re.sub("[µμ]", "u", spaced))


@lru_cache(4096)
def heading_of(text: str) -> Heading:
    words = [word for word in words_of(text) if word not in FILLER]
    unit = next((UNITS[word] for word in words if word in UNITS), None)
    name = " ".join(word for word in words if word not in UNITS)
    ending = ROLES.get(name.rpartition(" ")[2], (None, 0))  # as in `detection score` and `keypoints visible`
    return Heading(
        name, unit, *ROLES.get(name, ending if ending[0] == "score" or name.endswith(ENDINGS) else (None, 0))
    )


def columns_of(role: str, header: Sequence[str]) -> list[int]:
    """The best first: pixels before other units, and `x` before `col`."""
    headings = [heading_of(text) if text.lower() != text.upper() else Heading("") for text in header]
    found = [i for i, heading in enumerate(headings) if heading.role == role]
    return sorted(found, key=lambda i: (headings[i].unit is not None, headings[i].rank))


def names_both_axes(header: Sequence[str]) -> bool:
    return bool(columns_of("x", header) and columns_of("y", header))


def sized_things(header: Sequence[str]) -> set[str]:
    """What has a width and a height in it: `face rect` for `FaceRectW` and `FaceRectH`, or just ``."""
    names = [" ".join(words_of(text)).rpartition(" ") for text in header]
    widths, heights = (
        {of for of, _, last in names if last in (side, side[0])} for side in ("width", "height")
    )
    return widths & heights


def is_no_point(name: str, numbers: Sequence[Any] = ()) -> bool:
    """Whether what stands under this name is a size, a box or the like."""
    words = heading_of(name).words
    if MEASURE_OR_POINT.fullmatch(words):
        return len(numbers) > 3 or all(isinstance(one, int | float) and one < 10 for one in numbers)
    return bool(SIZE.fullmatch(words) or MEASURE.fullmatch(words))


def other_frame_in(text: str) -> str | None:
    """The words of a title or a field that say that the numbers are not pixels from the top left."""
    found = OTHER_FRAME.search(text[:5000])
    return found[0][:60] if found else None
