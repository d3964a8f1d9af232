"""Whether a side's keypoints and box make sense on its image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certmatch.errors import InputError
from certmatch.notices import Notice, notice
from certmatch.request import Box, JobRequest, Side, Template

BOX_OVERHANG = 0.25  # of the box's own size; more than that suggests another convention or image
SMALL_OBJECT = 0.25  # of the image's width and of its height


@dataclass(frozen=True)
class CheckedSide:
    indices: list[int]  # positions, in the caller's list, of the points that are present
    points: np.ndarray  # (n, 2) in pixels
    box: Box
    notices: list[Notice]


def check_sides(request: JobRequest, sizes: Sequence[tuple[int, int]]) -> tuple[CheckedSide, CheckedSide]:
    """`sizes` are the images' (width, height) as displayed. Raises InputError on what cannot be used."""
    return check_side(request.a, sizes[0], "a"), check_side(request.b, sizes[1], "b")


def check_template(template: Template, count: int, size: tuple[int, int], name: str) -> CheckedSide:
    """`count` is the length of a's list."""
    if template.keypoints is not None and len(template.keypoints) != count:
        raise InputError("wrong_length", f"{name}.keypoints", length=len(template.keypoints), keypoints=count)
    return check_side(Side(keypoints=template.keypoints, box=template.box), size, name)


def check_lists(side: Side, name: str, fewest: int = 1) -> list[int]:
    """What needs no image. Gives the indices of the points that are present."""
    keypoints = side.keypoints or []
    indices = [index for index, point in enumerate(keypoints) if point is not None]
    if side.keypoints is not None and len(indices) < fewest:
        raise InputError("too_few_points", f"{name}.keypoints", points=len(indices), needed=fewest)
    for field, entries in (("labels", side.labels), ("max_error", side.max_error)):
        if isinstance(entries, list) and len(entries) != len(keypoints):
            raise InputError("wrong_length", f"{name}.{field}", length=len(entries), keypoints=len(keypoints))
    if isinstance(errors := side.max_error, list) and (lacking := [i for i in indices if errors[i] is None]):
        hint = "only a missing point may have no error"
        raise InputError("missing_field", f"{name}.max_error.{lacking[0]}", hint=hint)
    return indices


def check_side(side: Side, size: tuple[int, int], name: str) -> CheckedSide:
    keypoints, indices = side.keypoints or [], check_lists(side, name)
    points = np.array([keypoints[index] for index in indices], dtype=float).reshape(-1, 2)
    if indices:
        _check_on_image(points, indices, size, f"{name}.keypoints")
    box = _clipped(side.box, size, f"{name}.box") if side.box else (0.0, 0.0, float(size[0]), float(size[1]))
    notices = _notices(points, np.array(indices), size, box if side.box else None, name) if indices else []
    return CheckedSide(indices, points, box, notices)


def _notices(
    points: np.ndarray, indices: np.ndarray, size: tuple[int, int], box: Box | None, name: str
) -> list[Notice]:
    _, group, repeats = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    at_origin, at_size = (points == 0).all(axis=1), (points == size).all(axis=1)
    # A corner is a true point beside others on the border, as of a grid. Alone, it is seldom one.
    is_lone = not (((points == 0) | (points == size)).any(axis=1) & ~at_origin & ~at_size).any()
    flagged = {
        "outside_box": ((points < box[:2]) | (points > box[2:])).any(axis=1) if box else False,
        "points_at_origin": at_origin & is_lone,
        "points_at_size": at_size & is_lone,
        "duplicate_points": repeats[group.ravel()] > 1,
    }
    notices = [
        notice(code, f"{name}.keypoints", points=indices[which])
        for code, which in flagged.items()
        if np.any(which)
    ]
    if not box and len(points) > 1 and (np.ptp(points, axis=0) < SMALL_OBJECT * np.array(size)).all():
        notices.append(notice("small_object", f"{name}.box"))
    if box and np.allclose([*points.min(axis=0), *points.max(axis=0)], box, rtol=0, atol=1):
        notices.append(notice("box_from_points", f"{name}.box"))
    return notices


def _check_on_image(points: np.ndarray, indices: list[int], size: tuple[int, int], field: str) -> None:
    # A detector places what it cannot see outside [0, 1].
    is_small = (np.abs(points) <= 1).all(axis=1)
    is_mostly_small = is_small.mean() >= 1 / 3 and np.abs(points).max() <= 4 and (points % 1).any()
    if min(size) > 8 and (is_small.all() or is_mostly_small):
        raise InputError("normalised_points", field, size=size)
    if (outside := ((points < 0) | (points > size)).any(axis=1)).any():
        first, hint = int(outside.argmax()), None
        if ((points >= 0) & (points <= size[::-1])).all():
            hint = "all points fit with x and y swapped, so they may be (row, column) or from a rotated copy"
        elif (points[:, 1] <= 0).all():
            hint = "every y is negative, so y may run upwards from the top: drop its sign"
        x, y = points[first]
        raise InputError("point_outside_image", f"{field}.{indices[first]}", x=x, y=y, size=size, hint=hint)


def _clipped(box: Box, size: tuple[int, int], field: str) -> Box:
    x0, y0, x1, y1 = box
    left, top, right, bottom = max(x0, 0.0), max(y0, 0.0), min(x1, size[0]), min(y1, size[1])
    if x1 <= x0 or y1 <= y0:
        raise InputError("inverted_box", field)
    if right - left < (x1 - x0) * (1 - BOX_OVERHANG) or bottom - top < (y1 - y0) * (1 - BOX_OVERHANG):
        raise InputError("box_outside_image", field, size=size)
    if min(right - left, bottom - top) < 2:
        raise InputError("tiny_box", field)
    return left, top, right, bottom
