"""Seeds: sparse correspondences that the warp grows from. They are never the caller's points."""

from dataclasses import dataclass

import cv2
import numpy as np

from certmatch_models.datasets.warps import warp_points


@dataclass(frozen=True)
class Seeds:
    a: np.ndarray  # (k, 2) on a's canvas
    b: np.ndarray

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, chosen: np.ndarray) -> "Seeds":
        return Seeds(self.a[chosen], self.b[chosen])

    def __add__(self, other: "Seeds") -> "Seeds":
        return Seeds(np.vstack([self.a, other.a]), np.vstack([self.b, other.b]))

    def errors(self, homography: np.ndarray) -> np.ndarray:
        """(k,) in b's pixels."""
        return np.linalg.norm(warp_points(self.a, homography) - self.b, axis=1)

    def homography(self, tolerance: float) -> np.ndarray | None:
        """(3, 3) of the largest plane. OpenCV seeds its search alike at every call."""
        if len(self) < 5:
            return None
        return _invertible(cv2.findHomography(self.a, self.b, cv2.USAC_MAGSAC, tolerance, maxIters=4000)[0])

    def affinity(self, tolerance: float) -> np.ndarray | None:
        """(3, 3) likewise, with no perspective."""
        if len(self) < 4:
            return None
        top = cv2.estimateAffine2D(self.a, self.b, ransacReprojThreshold=tolerance, maxIters=4000)[0]
        return None if top is None else _invertible(np.vstack([top, [0, 0, 1]]))

    def upright(self, tolerance: float) -> np.ndarray | None:
        """(3, 3) likewise, with only a shift and a zoom."""
        if len(self) < 4:
            return None
        top, is_on = cv2.estimateAffinePartial2D(self.a, self.b, ransacReprojThreshold=tolerance)
        if top is None:
            return None
        on, zoom = self[is_on[:, 0] > 0], top[0, 0]
        x, y = np.median(on.b - zoom * on.a, axis=0)
        return _invertible(np.array([[zoom, 0, x], [0, zoom, y], [0, 0, 1]]))


def _invertible(matrix: np.ndarray | None) -> np.ndarray | None:
    return (
        matrix if matrix is not None and np.isfinite(matrix).all() and np.linalg.cond(matrix) < 1e12 else None
    )


NO_SEEDS = Seeds(np.zeros((0, 2)), np.zeros((0, 2)))
