"""What every keypoint reader returns, and the ways in which tools write that a point is missing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any, Self

from certmatch.notices import Notice, listing, notice
from certmatch.request import Box, Point

MOST_POINTS, MOST_OBJECTS = 20_000, 100_000  # the first is of one object
LONGEST_NAME = 100  # in a description, since thousands of objects may share one name
FLAG_WORDS = {
    **dict.fromkeys(("", "na"), nan),
    **dict.fromkeys(("true", "t", "yes", "y", "visible", "occluded", "ok"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "hidden", "invisible", "missing", "absent"), 0.0),
}
UNDETECTED = "(0, 0) marks an undetected point"
UNPLACED = "(-1, -1) marks a point that was not placed"
LOW_SCORE, MOST_PARTS = 0.1, 150  # among more points than a pose has, low scores are usual


@dataclass(frozen=True)
class Keypoints:
    """One object's points, in the file's order and frame. None is a missing point, which keeps its index."""

    points: list[Point | None]
    labels: list[str | None] | None = None
    box: Box | None = None
    image_size: tuple[int, int] | None = None  # what the file says it was labelled on
    image_name: str | None = None  # likewise
    is_width_first: bool = True  # False where the size is two bare numbers, in either order
    name: str = "object"  # in the list from which a caller chooses
    category: dict[str, Any] | None = None  # COCO's
    format: str | None = None  # None for points that came in no file
    frame: str | None = None  # None where the format lays none down
    other_frame: str | None = None  # the file's own words, where they suggest that these are not pixels
    is_predicted: bool = False  # by a detector, which may place points off the image
    notes: tuple[str, ...] = ()  # what was converted or dropped
    warnings: tuple[Notice, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.labels, list | dict):
            check_count(len(self.labels), "labels")

    @property
    def description(self) -> str:
        present = [one for one in self.points if one]
        start = f" from ({present[0][0]:g}, {present[0][1]:g})" if present else ""
        return f"{self.name}, {len(present)} points{start}"

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def without(self, indices: Sequence[int], reason: str) -> Self:
        if not indices:
            return self
        gone = set(indices)
        points = [None if index in gone else one for index, one in enumerate(self.points)]
        return replace(self, points=points).noting(_missing(indices, reason))


Objects = dict[int, Keypoints]
"""By the number with which a caller chooses one."""


def numbered(objects: Iterable[Keypoints]) -> Objects:
    found = {}
    for number, one in enumerate(objects):
        if number >= MOST_OBJECTS:
            raise ValueError(f"the file is over the limit of {MOST_OBJECTS} objects")
        found[number] = one
    return found


def marked(marks: Sequence[Sequence[Any] | None], **fields: Any) -> Keypoints:
    """A mark is x, y and perhaps a visibility or a score. The fields are those of `Keypoints`."""
    check_count(len(marks))
    points = [point(mark[0], mark[1]) if mark else None for mark in marks]
    flags = [flag_of(mark[2]) if mark and len(mark) > 2 else nan for mark in marks]
    reasons = {
        "the visibility or score is 0 or less": [i for i, flag in enumerate(flags) if flag <= 0 and points[i]]
    }
    # Once, in a file that people wrote, (0, 0) may be the image's corner. That gets a warning later.
    if (origins := points.count((0, 0))) and (
        origins > 1 or fields.get("is_predicted") or any(flag % 1 > 0 for flag in flags)
    ):
        reasons[UNDETECTED] = [i for i, one in enumerate(points) if one == (0, 0) and not flags[i] <= 0]
    if (-1, -1) in points:
        reasons[UNPLACED] = [i for i, one in enumerate(points) if one == (-1, -1) and not flags[i] <= 0]
    notes, warnings = [*fields.pop("notes", ())], [*fields.pop("warnings", ())]
    for reason, indices in reasons.items():
        for index in indices:
            points[index] = None
        notes += [_missing(indices, reason)] if indices else []
    unsure = [i for i, flag in enumerate(flags) if flag < LOW_SCORE and points[i]]
    if unsure and len(points) <= MOST_PARTS and any(flag > 5 * LOW_SCORE for flag in flags):
        warnings.append(notice("low_scores", points=unsure, score=LOW_SCORE))
    return Keypoints(points, notes=tuple(notes), warnings=tuple(warnings), **fields)


def _missing(indices: Sequence[int], reason: str) -> str:
    return f"{named_points(indices)} taken as missing: {reason}"


def in_threes(flat: Sequence[Any], what: str) -> list[Sequence[Any]]:
    if len(flat) % 3:
        raise ValueError(f"{what} are not triples of x, y and visibility")
    check_count(len(flat) // 3)
    return [flat[i : i + 3] for i in range(0, len(flat), 3)]


def check_count(count: int, what: str = "points") -> None:
    if count > MOST_POINTS:
        raise ValueError(f"{count} {what} is over the limit of {MOST_POINTS}")


def point(x: Any, y: Any) -> Point | None:
    """Missing is written as two blanks or two NaNs."""
    if isinstance(x, bool) or isinstance(y, bool):
        raise ValueError("true and false are not coordinates")
    x, y = nan if x is None else float(x), nan if y is None else float(y)
    return None if isnan(x) and isnan(y) else (x, y)


def flag_of(flag: Any) -> float:
    """A number, or yes or no. A blank flag is NaN, which hides nothing."""
    if isinstance(flag, (int, float)):
        return float(flag)
    text = "" if flag is None else str(flag).lower()
    try:
        return FLAG_WORDS[text] if text in FLAG_WORDS else float(text.replace(",", ".").removesuffix("%"))
    except ValueError:
        raise ValueError(f"the visibility {text[:40]!r} is not a number, true or false") from None


def size_of(width: Any, height: Any) -> tuple[int, int] | None:
    return (round(float(width)), round(float(height))) if width and height else None


def box_of(corners: Iterable[Any]) -> Box:
    x0, y0, x1, y1 = map(float, corners)
    return x0, y0, x1, y1


def text_of(name: Any) -> str | None:
    return name if isinstance(name, str) and name else None


def shortened(name: Any) -> str:
    text = str(name)[:LONGEST_NAME] if isinstance(name, str | int | float) else "unnamed"
    return text.encode(errors="replace").decode()  # JSON can hold half an emoji


def named_points(indices: Sequence[int]) -> str:
    return f"point {indices[0]} was" if len(indices) == 1 else f"points {listing(list(indices))} were"


def left_out(kind: str, names: Iterable[Any]) -> list[str]:
    """A note, if there are any names."""
    shown = [repr(shortened(name)[:30]) for name in names]
    return [f"{kind} not used: {listing(shown)}"] if shown else []
