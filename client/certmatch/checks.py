"""Whether a side's keypoints and box make sense on its image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certmatch.errors import InputError
from certmatch.request import Box, JobRequest, Side, Template

BOX_OVERHANG = 0.25  # of the box's own size; more than that suggests another convention or image
SMALL_OBJECT = 0.25  # of the image's width and of its height
LISTED = 8
DUPLICATES = "are duplicates, so their partners are interchangeable."
SEEN_COARSELY = (
    "the points cover a small part of the image, which is seen at low resolution. Pass a "
    "box from your object detector, not one made from the points: that is outside the guarantee."
)


@dataclass(frozen=True)
class CheckedSide:
    indices: list[int]  # positions, in the caller's list, of the points that are present
    points: np.ndarray  # (n, 2) in pixels
    box: Box
    warnings: list[str]


def check_sides(request: JobRequest, sizes: Sequence[tuple[int, int]]) -> tuple[CheckedSide, CheckedSide]:
    """`sizes` are the images' (width, height) as displayed. Raises InputError on what cannot be used."""
    if request.a.keypoints is None and request.b.keypoints is not None:
        raise InputError("a.keypoints", "points are transferred from a to b, so swap the two sides")
    if request.lacks_keypoints and (field := request.max_error_field):
        raise InputError(
            field, "only matches between your own points are proved, so give keypoints on both images"
        )
    if request.templates and (request.a.keypoints is None or request.b.keypoints is not None):
        raise InputError("templates", "they serve to transfer points, so give keypoints on a and none on b")
    fewest = 1 if request.b.keypoints is None else 2
    return check_side(request.a, sizes[0], "a", fewest), check_side(request.b, sizes[1], "b")


def check_template(template: Template, count: int, size: tuple[int, int], name: str) -> CheckedSide:
    """`count` is the length of a's list."""
    if len(template.keypoints) != count:
        cause = f"{len(template.keypoints)} points, where a has {count}"
        raise InputError(f"{name}.keypoints", f"{cause}; keep a's order, with null for a missing point")
    if not any(template.keypoints):
        raise InputError(f"{name}.keypoints", "every point is missing; leave this template out")
    return check_side(Side(keypoints=template.keypoints, box=template.box), size, name, fewest=1)


def check_side(side: Side, size: tuple[int, int], name: str, fewest: int = 2) -> CheckedSide:
    keypoints = side.keypoints or []
    indices = [index for index, point in enumerate(keypoints) if point is not None]
    if side.keypoints is not None and len(indices) < fewest:
        needed = "at least two points are needed" if fewest > 1 else "at least one point is needed"
        advice = "" if indices else "; to have points found or transferred, leave the keypoints out"
        raise InputError(f"{name}.keypoints", f"{needed}, and there are {len(indices)}{advice}")
    if side.labels is not None and len(side.labels) != len(keypoints):
        raise InputError(f"{name}.labels", f"{len(side.labels)} labels for {len(keypoints)} keypoints")
    if isinstance(errors := side.max_error, list):
        if len(errors) != len(keypoints):
            raise InputError(f"{name}.max_error", f"{len(errors)} errors for {len(keypoints)} keypoints")
        if lacking := [index for index in indices if errors[index] is None]:
            raise InputError(f"{name}.max_error.{lacking[0]}", "only a missing point may have no error")
    points = np.array([keypoints[index] for index in indices], dtype=float).reshape(-1, 2)
    if indices:
        _check_on_image(points, indices, size, f"{name}.keypoints")
    box = _clipped(side.box, size, f"{name}.box") if side.box else (0.0, 0.0, float(size[0]), float(size[1]))
    if not indices:
        return CheckedSide(indices, points, box, [])

    warnings = []
    if (outside := ((points < box[:2]) | (points > box[2:])).any(axis=1)).any():
        which = listing(np.array(indices)[outside].tolist())
        warnings.append(f"{name}: points {which} lie outside the box, and take the features of its border.")
    warnings += _lone_corners(points, indices, size, name)
    _, group, sizes = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    if (repeated := sizes[group.ravel()] > 1).any():
        which = listing(np.array(indices)[repeated].tolist())
        warnings.append(f"{name}: points {which} {DUPLICATES}")
    if not side.box and len(points) > 1 and (np.ptp(points, axis=0) < SMALL_OBJECT * np.array(size)).all():
        warnings.append(f"{name}: {SEEN_COARSELY}")
    if side.box and np.allclose([*points.min(axis=0), *points.max(axis=0)], box, rtol=0, atol=1):
        warnings.append(
            f"{name}: the box is the extent of the points. If it was made from them, it moves when they do, "
            "and that is outside the guarantee. Pass a box from your object detector."
        )
    return CheckedSide(indices, points, box, warnings)


def listing(indices: Sequence[object]) -> str:
    more = f" and {len(indices) - LISTED} more" if len(indices) > LISTED else ""
    return ", ".join(map(str, indices[:LISTED])) + more


def _lone_corners(points: np.ndarray, indices: list[int], size: tuple[int, int], name: str) -> list[str]:
    """A corner is a true point beside others on the border, as of a grid. Alone, it is seldom one."""
    meanings = {(0, 0): "how detectors write an undetected point", size: "the image's size"}
    is_at = {corner: (points == corner).all(axis=1) for corner in meanings}
    if (((points == 0) | (points == size)).any(axis=1) & ~is_at[0, 0] & ~is_at[size]).any():
        return []
    return [
        f"{name}: points {listing(np.array(indices)[is_at[corner]].tolist())} lie at {corner}, which is "
        f"{meaning}. Make them null unless they are real."
        for corner, meaning in meanings.items()
        if is_at[corner].any()
    ]


def _check_on_image(points: np.ndarray, indices: list[int], size: tuple[int, int], field: str) -> None:
    image = f"the {size[0]} x {size[1]} image"
    # A detector places what it cannot see outside [0, 1].
    is_small = (np.abs(points) <= 1).all(axis=1)
    is_mostly_small = is_small.mean() >= 1 / 3 and np.abs(points).max() <= 4 and (points % 1).any()
    if min(size) > 8 and (is_small.all() or is_mostly_small):
        cause = f"{'all' if is_small.all() else 'most'} points lie in [0, 1] on {image}"
        raise InputError(field, f"{cause}; multiply normalised points by its size, or state the `frame`")
    outside = ((points < 0) | (points > size)).any(axis=1)
    if outside.any():
        first = int(outside.argmax())
        cause = f"({points[first, 0]:g}, {points[first, 1]:g}) lies outside {image}"
        if ((points >= 0) & (points <= size[::-1])).all():
            cause += (
                "; all points fit with x and y swapped, so they may be (row, column) or from a rotated copy"
            )
        elif (points[:, 1] <= 0).all():
            cause += "; every y is negative, so y may run upwards from the top: drop its sign"
        raise InputError(f"{field}.{indices[first]}", cause)


def _clipped(box: Box, size: tuple[int, int], field: str) -> Box:
    x0, y0, x1, y1 = box
    if x1 <= x0 or y1 <= y0:
        raise InputError(
            field, "a box is (x0, y0, x1, y1) with x0 < x1 and y0 < y1, not (x, y, width, height)"
        )
    left, top, right, bottom = max(x0, 0.0), max(y0, 0.0), min(x1, size[0]), min(y1, size[1])
    if right - left < (x1 - x0) * (1 - BOX_OVERHANG) or bottom - top < (y1 - y0) * (1 - BOX_OVERHANG):
        raise InputError(field, f"the box lies far outside the {size[0]} x {size[1]} image")
    if min(right - left, bottom - top) < 2:
        raise InputError(field, "the box is under two pixels wide or high; give it in pixels, not normalised")
    return left, top, right, bottom
