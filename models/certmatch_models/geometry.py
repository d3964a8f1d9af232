"""Points, boxes and homographies, in pixels with (0, 0) at the corner of the first one."""

import numpy as np

Box = tuple[float, float, float, float]
MaxErrors = tuple[np.ndarray, np.ndarray]
"""By how many of its image's pixels each point of a (n,) and of b (m,) may be off."""
FROM_PIXEL_CENTRES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV's frame, to ours


def warp_points(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    projected = points @ homography[:, :2].T + homography[:, 2]
    return projected[:, :2] / projected[:, 2:]


def inside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(((points >= 0) & (points <= size)).all(axis=1))
