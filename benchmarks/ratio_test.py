"""OpenCV's ratio test, as its tutorial has it."""

from dataclasses import dataclass

import cv2
import numpy as np

from certmatch_models.training.datasets.detectors import DETECTORS, positions

RATIO = 0.8
CORNER_SIZE = 4  # pixels: a corner has no scale or angle, so SIFT describes it upright at this size


@dataclass(frozen=True)
class Described:
    points: np.ndarray  # (n, 2) in our pixels
    descriptors: np.ndarray  # (k, width): SIFT may give a point several, one for each angle
    owners: np.ndarray  # (k,) among the points


def detect_and_describe(grey: np.ndarray, detector: str, count: int, distinct: bool = True) -> Described:
    """With `distinct`, the `count` strongest positions. Otherwise the list as OpenCV gives it."""
    if detector == "corners":
        return describe(grey, positions(DETECTORS[detector](count).detect(grey)))
    is_repeating = distinct and detector == "SIFT"
    found, descriptors = DETECTORS[detector](count * (1 + is_repeating)).detectAndCompute(grey, None)
    if not is_repeating or not found:
        return Described(positions(found), descriptors, np.arange(len(found)))
    ranked = np.column_stack([[-one.response for one in found], positions(found)])
    points, owners = np.unique(ranked, axis=0, return_inverse=True)
    return Described(points[:count, 1:], descriptors[owners < count], owners[owners < count])


def describe(grey: np.ndarray, points: np.ndarray) -> Described:
    upright = [cv2.KeyPoint(x - 0.5, y - 0.5, CORNER_SIZE, 0) for x, y in points]
    return Described(points, cv2.SIFT.create().compute(grey, upright)[1], np.arange(len(points)))


def ratio_test(a: Described, b: Described) -> np.ndarray:
    """Pairs (k, 2) of the points' indices."""
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING if a.descriptors.dtype == np.uint8 else cv2.NORM_L2)
    nearest = matcher.knnMatch(a.descriptors, b.descriptors, k=2)
    kept = [best for best, second in nearest if best.distance < RATIO * second.distance]
    pairs = {(a.owners[one.queryIdx], b.owners[one.trainIdx]) for one in kept}
    return np.array(sorted(pairs), dtype=int).reshape(-1, 2)
