"""What every keypoint reader returns."""

from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np

from certmatch.request import Box, Point

MOST_POINTS = 20_000  # of one object


@dataclass(frozen=True)
class Keypoints:
    """One object's points, in the file's order. None is a missing point, which keeps its index."""

    points: list[Point | None]
    labels: list[str | None] | None = None
    box: Box | None = None
    image_size: tuple[int, int] | None = None  # what the file says it was labelled on
    description: str = ""
    image_name: str | None = None  # likewise
    category: dict[str, Any] | None = None  # COCO's

    def __post_init__(self) -> None:
        if isinstance(self.labels, list | dict):
            check_count(len(self.labels), "labels")


def check_count(count: int, what: str = "points") -> None:
    if count > MOST_POINTS:
        raise ValueError(f"{count} {what} is over the limit of {MOST_POINTS}")


def point(x: Any, y: Any, visibility: Any = 1) -> Point | None:
    """Missing is written as two blanks, as two NaNs, or as COCO's visibility 0."""
    if isinstance(x, bool) or isinstance(y, bool):
        raise ValueError("true and false are not coordinates")
    x, y = (float("nan") if value is None else float(value) for value in (x, y))
    return None if (isnan(x) and isnan(y)) or visibility == 0 else (x, y)


def is_visible(flag: Any) -> bool:
    """A number, or yes or no. A blank flag hides nothing."""
    text = "" if flag is None else str(flag).lower()
    if text in ("", "true", "yes", "false", "no"):
        return text not in ("false", "no")
    try:
        return float(text.replace(",", ".")) != 0
    except ValueError:
        raise ValueError(f"the visibility {text[:40]!r} is not a number, true or false") from None


def from_array(array: np.ndarray) -> Keypoints:
    """(n, 2), (2, n), OpenCV's (n, 1, 2), or (n, 3) with COCO's visibility. (2, 2) is two rows of x, y."""
    if array.dtype.kind not in "fiu":
        raise ValueError(f"the array holds {array.dtype}, not numbers")
    if array.ndim == 3 and 1 in array.shape[:2]:
        array = array.reshape(-1, array.shape[2])
    if array.ndim == 2 and array.shape[1] == 3 and np.isin(array[:, 2], (0, 1, 2)).all():
        return Keypoints([point(*row) for row in array.tolist()])
    if array.ndim != 2 or 2 not in array.shape:
        raise ValueError(f"an array of shape {array.shape} is not one object's points; save it as (n, 2)")
    return Keypoints([point(*row) for row in (array if array.shape[1] == 2 else array.T).tolist()])
