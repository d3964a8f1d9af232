"""OpenCV's estimators, for each kind of transform. Points are (k, 2) in the images' own pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from certmatch_models.geometry import warp_points

FEWEST = {"homography": 4, "affine": 3, "similarity": 2}
MIRROR = np.diag([-1.0, 1, 1])
TRIALS = 4000
WORST_CONDITION = 1e4  # of the linear part, beyond which an image is squeezed to a line


@dataclass(frozen=True)
class Estimator:
    kind: str
    is_mirrored: bool = False  # then a similarity includes a reflection

    def robust(self, starts: np.ndarray, ends: np.ndarray, threshold: float) -> np.ndarray | None:
        """(3, 3) on which most pairs agree to within the threshold. OpenCV seeds every search alike."""
        if len(starts) < FEWEST[self.kind]:
            return None
        mirror = MIRROR if self.is_mirrored else np.eye(3)
        both = np.ascontiguousarray(starts), ends * mirror.diagonal()[:2]
        if self.kind == "homography":
            found = cv2.findHomography(*both, cv2.USAC_MAGSAC, threshold, maxIters=TRIALS)[0]
        else:
            estimate = cv2.estimateAffine2D if self.kind == "affine" else cv2.estimateAffinePartial2D
            top = estimate(*both, ransacReprojThreshold=threshold, maxIters=TRIALS)[0]
            found = None if top is None else np.vstack([top, [0, 0, 1]])
        return None if found is None else _usable(mirror @ found, starts)

    def least_squares(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
        """(3, 3) that fits all the pairs best. None where they leave it open, as on a line."""
        if len(starts) < FEWEST[self.kind]:
            return None
        if self.kind == "homography":
            return _usable(cv2.findHomography(starts, ends)[0], starts)
        if (weights := self.weights(starts, np.array([[1.0, 0], [0, 1], [0, 0]]))) is None:
            return None
        landed = weights @ (ends @ [1, 1j])
        columns = np.array([landed[0] - landed[2], landed[1] - landed[2], landed[2]])
        return _usable(np.array([columns.real, columns.imag, [0, 0, 1]]), starts)

    def weights(self, starts: np.ndarray, places: np.ndarray) -> np.ndarray | None:
        """(places, k): least squares puts each place at this sum of the ends, as complex numbers. A
        homography gets an affine map's."""
        ours, theirs = starts - starts.mean(axis=0), places - starts.mean(axis=0)
        if self.kind == "similarity":
            ours, theirs = (one @ [[1], [-1j if self.is_mirrored else 1j]] for one in (ours, theirs))
        strengths = np.linalg.svd(ours, compute_uv=False)
        if len(starts) <= ours.shape[1] or strengths[-1] <= strengths[0] / WORST_CONDITION:
            return None
        return np.asarray(1 / len(starts) + theirs @ np.linalg.pinv(ours))


def misses(matrix: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(k,) in b's pixels. A start beyond the horizon misses by infinitely many."""
    with np.errstate(all="ignore"):
        distances = np.linalg.norm(warp_points(starts, matrix) - ends, axis=1)
    return np.where(is_in_front(matrix, starts), distances, np.inf)


def is_in_front(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ matrix[2, :2] + matrix[2, 2] > 0)


def _usable(matrix: np.ndarray | None, starts: np.ndarray) -> np.ndarray | None:
    """Scaled so that the starts lie in front of its horizon."""
    if matrix is None or not np.isfinite(matrix).all() or not matrix[2, 2]:
        return None
    middle = np.median(starts, axis=0)
    if not (depth := matrix[2] @ [*middle, 1]):
        return None
    linear = matrix[:2, :2] - np.outer(warp_points(middle[None], matrix)[0], matrix[2, :2])
    return matrix / abs(matrix[2, 2]) * np.sign(depth) if np.linalg.cond(linear) < WORST_CONDITION else None
