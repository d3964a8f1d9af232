"""Sparse matches between two canvases, from which a warp grows. They are never the caller's points."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from certmatch_models.geometry import warp_points

TRIALS = 4000


@dataclass(frozen=True)
class Matches:
    a: np.ndarray  # (k, 2) on a's canvas
    b: np.ndarray
    is_mirrored: bool = False

    @classmethod
    def on(cls, homography: np.ndarray, points: np.ndarray) -> "Matches":
        return cls(points, warp_points(points, homography), reflects(homography, points[0]))

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Matches":
        return replace(self, a=self.a[chosen], b=self.b[chosen])

    def __add__(self, other: "Matches") -> "Matches":
        is_mirrored = self.is_mirrored or other.is_mirrored
        return Matches(np.vstack([self.a, other.a]), np.vstack([self.b, other.b]), is_mirrored)

    def errors(self, homography: np.ndarray) -> np.ndarray:
        """(k,) in b's pixels."""
        return np.linalg.norm(warp_points(self.a, homography) - self.b, axis=1)

    def homography(self, tolerance: float) -> np.ndarray | None:
        """(3, 3) of the largest plane. OpenCV draws the same samples at every call."""
        if len(self) < 5:
            return None
        flip = np.array([-1.0 if self.is_mirrored else 1, 1, 1])  # MAGSAC finds no reflection
        found = cv2.findHomography(self.a, self.b * flip[:2], cv2.USAC_MAGSAC, tolerance, maxIters=TRIALS)[0]
        return None if found is None else _invertible(flip[:, None] * found)

    def affinity(self, tolerance: float) -> np.ndarray | None:
        """(3, 3) likewise, with no perspective."""
        if len(self) < 4:
            return None
        top = cv2.estimateAffine2D(self.a, self.b, ransacReprojThreshold=tolerance, maxIters=TRIALS)[0]
        return None if top is None else _invertible(np.vstack([top, [0, 0, 1]]))


def reflects(homography: np.ndarray, point: np.ndarray) -> bool:
    """Whether it mirrors what lies around that point (2,)."""
    return bool(np.linalg.det(homography) * (homography[2] @ [*point, 1]) < 0)


def _invertible(matrix: np.ndarray) -> np.ndarray | None:
    return matrix if np.isfinite(matrix).all() and np.linalg.cond(matrix) < 1e12 else None


NO_MATCHES = Matches(np.zeros((0, 2)), np.zeros((0, 2)))
