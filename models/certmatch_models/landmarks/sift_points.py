"""The points that the service finds for a caller who brings none."""

import numpy as np
from scipy.spatial import KDTree

from certmatch_models.pair import sift
from certmatch_models.pair.canvas import Canvas, on_device
from certmatch_models.yielding import yield_point

SPACING = 4  # canvas pixels: points any closer would only shrink each other's radii


def detect_points(canvas: Canvas, most: int) -> np.ndarray:
    """SIFT's positions (k, 2) in the image's pixels, the strongest first."""
    yield_point()
    points = sift.positions(on_device(canvas.grey, canvas.device) / 255, 2 * most).double().cpu().numpy()
    too_close = KDTree(points).query_ball_point(points, SPACING / min(*canvas.pixel, 1))
    return canvas.to_image(points[spaced_out(too_close)[:most]]).round(2)


def spaced_out(too_close: list[list[int]]) -> list[int]:
    """For each point, the best first, those that are too close to it. Gives the points to keep."""
    kept, crowded = [], set()
    for index, others in enumerate(too_close):
        if index not in crowded:
            kept.append(index)
            crowded.update(others)
    return kept
