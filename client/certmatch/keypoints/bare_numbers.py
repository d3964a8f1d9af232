"""Points that come as rows of numbers with no names, from an array, a list or a table."""

from collections.abc import Sequence
from typing import Any

from certmatch.keypoints.cells import is_index
from certmatch.keypoints.objects import Keypoints, check_count, flag_of, marked, point
from certmatch.keypoints.repeats import FEWEST_PARTS, is_in_blocks, look_alike

HIGHEST_SCORE = 1.5  # the peak of a heat map may pass 1
Marks = Sequence[Sequence[Any] | None]


def third_column(marks: Marks) -> str | None:
    """What the number after x and y is: `z`, `visibility` or `score`. None if that cannot be told."""
    thirds = [flag_of(mark[2]) if mark and len(mark) > 2 else 1.0 for mark in marks]
    known = {third for third in thirds if third == third}
    if known == {0}:
        return "z"
    if known <= {0, 1, 2}:
        points = [point(*mark[:2]) if mark else None for mark in marks]
        return None if is_in_blocks(thirds) and look_alike(thirds, points) else "visibility"
    return "score" if all(0 <= third <= HIGHEST_SCORE or third == -1 for third in known) else None


def from_rows(marks: Marks, is_stated: bool, **fields: Any) -> Keypoints:
    """Each is x, y and perhaps a third number. The fields are those of `Keypoints`."""
    check_count(len(marks))
    if not any(mark and len(mark) > 2 for mark in marks):
        if not is_stated:
            check_no_index([mark[0] if mark else None for mark in marks])
        return marked(marks, **fields)
    if (third := third_column(marks)) is None:
        raise ValueError(
            "the third column is no flag or score, so one may be a slice or an index; keep x and y alone"
        )
    if third == "z":
        return marked([mark and mark[:2] for mark in marks], **fields).noting(
            "the third column is 0 throughout, and was not used"
        )
    return marked(marks, **fields).noting(f"the third column was read as a {third}")


def check_no_index(xs: list[Any]) -> None:
    if len(xs) >= FEWEST_PARTS and is_index(xs):
        raise ValueError(
            "the first column counts the rows, so x or y is missing; if it is x, state the `format`"
        )
