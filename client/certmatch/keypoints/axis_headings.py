"""Headings such as `centroid_x` or `u`, which stand for x and y only in a table that has no others."""

import re
from collections.abc import Sequence

from certmatch.keypoints.headings import heading_of, names_both_axes, words_of

PLACE = "(location )?(cent(er|re|roid)|keypoint|kpt|landmark|lm|joint|loc|location|image|img|pos|coord|pix)"
OF_AN_AXIS = re.compile(rf"{PLACE} ?(?P<after>[xy])|(?P<before>[xy]) ?{PLACE}")
# scikit-image numbers the row first.
WHOLE = {"cx": "x", "cy": "y", "px": "x", "py": "y", "u": "x", "v": "y", "centroid 1": "x", "centroid 0": "y"}
TWINS = (("x", "y"), ("col(umn)?", "row"), ("^u$", "v"), ("(?<=centroid.)1", "0"))


def plainly_named(header: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """The header, with its only such pair named x and y, and a note if it was."""
    axes = {i: axis for i, text in enumerate(header) if (axis := _axis_of(text))}
    others = [words_of(text) for i, text in enumerate(header) if i not in axes]
    has_rival = any({"x", "y"} & {*words} or words == ["centroid", "2"] for words in others)
    if sorted(axes.values()) != ["x", "y"] or has_rival or names_both_axes(header):
        return list(header), ()
    x, y = (header[i] for i in sorted(axes, key=axes.__getitem__))
    if sum(a != b for a, b in zip(x, y, strict=False)) != 1 or len(x) != len(y):
        return list(header), ()
    names = [f"{axes[i]} {_unit_of(text)}".strip() if i in axes else text for i, text in enumerate(header)]
    return names, (f"{x[:40]} was read as x, and {y[:40]} as y",)


def other_axes(header: Sequence[str], used: tuple[int, int]) -> list[tuple[str, str]]:
    """The further pairs of headings that could be an x and a y, such as `imagecol` and `imagerow`."""
    others = {text[:200].lower(): text for i, text in enumerate(header) if i not in used}
    return [
        (others[name], others[twin])
        for name in others
        for x, y in TWINS
        for found in re.finditer(x, name)
        if (twin := name[: found.start()] + y + name[found.end() :]) in others
    ]


def _axis_of(text: str) -> str | None:
    if text.lower() == text.upper():
        return None
    words = heading_of(text).words or text.lower()  # alone, `px` is no unit
    found = OF_AN_AXIS.fullmatch(words)
    return found["after"] or found["before"] if found else WHOLE.get(words)


def _unit_of(text: str) -> str:
    return " ".join(word for word in words_of(text) if heading_of(word).unit)
