"""OpenCV's detectors as a caller would run them, with their default settings."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

DETECTORS = {
    "SIFT": lambda count: cv2.SIFT.create(count),
    "ORB": lambda count: cv2.ORB.create(count),
    "corners": lambda count: cv2.GFTTDetector.create(count, 0.005, 4),
}


def grey_of(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("L"))


def positions(keypoints: Sequence[cv2.KeyPoint]) -> np.ndarray:
    """(k, 2) in our pixels, where OpenCV's (0, 0) is (0.5, 0.5)."""
    return np.array([one.pt for one in keypoints]).reshape(-1, 2) + 0.5


def detected(image: Image.Image, detector: str, count: int) -> np.ndarray:
    """Each position once, though SIFT gives some with several angles."""
    return np.unique(positions(DETECTORS[detector](count).detect(grey_of(image))), axis=0)
