"""`scene/warp.py`'s interpolation, for many samples."""

import numpy as np

from certmatch_models.devices.compiling import kernel
from certmatch_models.devices.simd import Array


def interpolated(targets: np.ndarray, origin: np.ndarray, step: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The nodes' targets (rows, columns, 2) at points (..., 2), constant outwards from the outer nodes."""
    assert min(targets.shape[:2]) > 1, "the kernel checks no bounds"
    flat, *grid = (
        np.ascontiguousarray(one, np.float64) for one in (points.reshape(-1, 2), targets, origin, step)
    )
    found = np.empty_like(flat)
    _fill(flat, *grid, found)
    return found.reshape(points.shape)


@kernel
def _fill(points: Array, targets: Array, origin: Array, step: Array, found: Array) -> None:
    rows, columns = targets.shape[0] - 1, targets.shape[1] - 1
    for i in range(len(points)):
        x, y = (points[i, 0] - origin[0]) / step[0], (points[i, 1] - origin[1]) / step[1]
        x, y = min(x, columns) if x > 0 else 0.0, min(y, rows) if y > 0 else 0.0  # NaN too stays within
        left, top = min(int(x), columns - 1), min(int(y), rows - 1)
        x, y = x - left, y - top
        for axis in range(2):
            above = targets[top, left, axis] * (1 - x) + targets[top, left + 1, axis] * x
            below = targets[top + 1, left, axis] * (1 - x) + targets[top + 1, left + 1, axis] * x
            found[i, axis] = above * (1 - y) + below * y
