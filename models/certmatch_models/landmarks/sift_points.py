"""The points that the service finds for a caller who brings none."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from certmatch_models.features.view import View
from certmatch_models.pair.canvas import Canvas

SPACING = 4  # canvas pixels: points any closer would only shrink each other's radii


def detect_points(view: View, most: int) -> np.ndarray:
    """SIFT's positions (k, 2) in the image's pixels, the strongest first."""
    canvas = Canvas.of(view)
    detector = cv2.SIFT.create(4 * most, contrastThreshold=0.015, enable_precise_upscale=True)
    found = sorted(detector.detect(canvas.grey), key=lambda one: (-one.response, one.pt))
    points = np.array([one.pt for one in found]).reshape(-1, 2)
    return canvas.to_image(
        points[spaced_out(KDTree(points).query_ball_point(points, SPACING / min(*canvas.pixel, 1)))[:most]]
    ).round(2)


def spaced_out(too_close: list[list[int]]) -> list[int]:
    """For each point, the best first, those that are too close to it. Gives the points to keep."""
    kept, crowded = [], set()
    for index, others in enumerate(too_close):
        if index not in crowded:
            kept.append(index)
            crowded.update(others)
    return kept
