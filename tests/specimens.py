"""One photo under several warps, which stands in for labelled specimens whose truth is exact."""

import numpy as np
from PIL import Image
from skimage import data

from certmatch_models.geometry import warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image

CAT = Image.fromarray(data.chelsea()).crop((90, 0, 390, 300))
NAMES = ["left eye", "right eye", "nose", "brow", "cheek"]
POINTS = np.array([[82.0, 113], [226, 135], [172, 243], [150, 70], [95, 200]])


def specimen(seed):
    """An image, and its points as a list."""
    homography = random_homography(CAT.size, np.random.default_rng(seed), 0.25)
    return warp_image(CAT, homography), warp_points(POINTS, homography).round(2).tolist()


def misses(result, truth):
    return np.array([np.linalg.norm(np.subtract(one.point_b, truth[one.a])) for one in result.transferred])
