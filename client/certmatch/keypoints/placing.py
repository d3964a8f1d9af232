"""From a file's own frame to pixels of the image as displayed."""

from dataclasses import replace

import numpy as np

from certmatch.errors import InputError
from certmatch.frames import PIXELS, Frame
from certmatch.keypoints import as_input_errors
from certmatch.keypoints.objects import Keypoints, box_of, named_points
from certmatch.notices import notice

OVERSHOOT = 0.1  # of the image; a detector's point further off than that suggests another image
CORNER = 0.15  # of the image; a specimen that ends within it was measured in another unit
FEWEST_INSIDE = 0.25  # likewise, as a share of the points


def placed(found: Keypoints, size: tuple[int, int], stated: str | None, field: str) -> Keypoints:
    """`size` is the image's (width, height). The frame that the caller `stated` goes before the file's."""
    if found.other_frame and not stated:
        raise InputError("unknown_frame", field, cause=f"the file says {found.other_frame!r}")
    _check_size(found, size, stated, field)
    if found.format == "tps" and not stated:
        _check_unit(found, size, field)
    with as_input_errors(field):
        return _converted(found, size, stated)


def _converted(found: Keypoints, size: tuple[int, int], stated: str | None) -> Keypoints:
    frame = Frame.named(stated or found.frame or PIXELS)
    is_known = bool(stated or found.frame)
    points = np.array([one or (np.nan, np.nan) for one in found.points], dtype=float).reshape(-1, 2)
    found = replace(found, frame=str(frame)).noting(*frame.notes(size))
    if frame.changes_points:
        points = frame.to_pixels(points, size)
        if found.box:
            corners = frame.to_pixels(np.reshape(box_of(found.box), (2, 2)), size)
            found = replace(found, box=box_of([*corners.min(axis=0), *corners.max(axis=0)]))
    beyond = np.maximum(-points, points - size)
    # Tools that put the first pixel's centre at 0 leave half of that pixel below 0.
    at_the_edge = (beyond > 0).any(axis=1) & (beyond <= 0.5).all(axis=1) & is_known
    if at_the_edge.any():
        points[at_the_edge] = points[at_the_edge].clip(0, size)
        moved = named_points(np.flatnonzero(at_the_edge).tolist())
        found = found.noting(f"{moved} moved onto the image's edge, by half a pixel at most")
    listed = [(x, y) if one else None for one, (x, y) in zip(found.points, points.tolist(), strict=True)]
    found = replace(found, points=listed)
    present, is_off = points[np.isfinite(points).all(axis=1)], (beyond > 0).any(axis=1) & ~at_the_edge
    is_near = not (beyond > OVERSHOOT * np.array(size)).any() and present.max(initial=0) > 2
    is_guess = frame.unit == "normalised" or (found.is_predicted and is_near)
    if is_guess and len(present) - is_off.sum() >= FEWEST_INSIDE * len(present):
        found = found.without(np.flatnonzero(is_off).tolist(), "off the image")
    if found.format and not is_known and not found.box and _may_be_percent(present, size):
        found = replace(found, warnings=(*found.warnings, notice("maybe_per_cent")))
    if found.format and len(present) > 3 and (np.ptp(present, axis=0) == 0).any():
        found = replace(found, warnings=(*found.warnings, notice("constant_axis")))
    return found


def _check_size(found: Keypoints, size: tuple[int, int], stated: str | None, field: str) -> None:
    """A size in a file of no fixed format may be of something else, so the caller can overrule it."""
    labelled, is_loose = found.image_size, found.frame is None
    fits = labelled == size or (labelled == size[::-1] and not found.is_width_first)
    if labelled and not (fits or (is_loose and stated)):
        hint = "if the points do fit this one, state the `frame`" if is_loose else None
        raise InputError("other_image_size", field, labelled_on=labelled, size=size, hint=hint)


def _check_unit(found: Keypoints, size: tuple[int, int], field: str) -> None:
    """Programs for morphometrics also write TPS in millimetres, and the file does not say so."""
    points = np.abs([one for one in found.points if one]).reshape(-1, 2)
    if len(points) > 1 and (points <= CORNER * np.array(size)).all():
        raise InputError("maybe_millimetres", field, largest=points.max(), size=size)


def _may_be_percent(points: np.ndarray, size: tuple[int, int]) -> bool:
    return len(points) > 2 and max(size) >= 200 and 50 < points.max() <= 100
