"""A whole plug-in: match points by the colours around them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from certmatch_models.plugins import View, pairwise

HALF_PATCH = 12  # pixels


def patches(view: View, points: np.ndarray) -> np.ndarray:
    """Points (n, 2), which noise may have pushed off the image, to descriptors (n, 48)."""
    boxes = np.hstack([points.round() - HALF_PATCH, points.round() + HALF_PATCH])
    return np.array([np.ravel(view.image.crop(tuple(box)).reduce(6)) for box in boxes])


def match(a: View, points_a: np.ndarray, b: View, points_b: np.ndarray) -> np.ndarray:
    """For each point of a, the index of its partner in b, or -1."""
    rows, columns = linear_sum_assignment(cdist(patches(a, points_a), patches(b, points_b)))
    partners = np.full(len(points_a), -1)
    partners[rows] = columns
    return partners


PatchMatcher = pairwise(match)
