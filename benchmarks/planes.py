"""Three truths for a planar pair.

Each gives two images, and where points (k, 2) of a lie on b: NaN if unknown.
"""

import zlib
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from PIL import Image

from certmatch_models.geometry import FROM_PIXEL_CENTRES, warp_points
from certmatch_models.training.datasets.detectors import grey_of
from certmatch_models.training.datasets.scene_pairs import ScenePair
from certmatch_models.training.datasets.warps import random_homography, warp_image

DIVERGED = 20  # pixels from a landmark; the data set's homography then stays
Judged = tuple[tuple[Image.Image, Image.Image], Callable[[np.ndarray], np.ndarray]]


def as_labelled(pair: ScenePair) -> Judged:
    """The data set's homography, everywhere: off its plane a true match counts as wrong."""
    assert pair.homography is not None
    return pair.images(), partial(warp_points, homography=pair.homography)


def refitted(pair: ScenePair) -> Judged:
    """Only between the landmarks, where OpenCV's ECC fits the data set's homography to the pixels."""
    assert pair.homography is not None
    a, b = images = pair.images()
    hull = np.zeros((a.height, a.width), np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(pair.landmarks[0].astype(np.int32)), 1)
    # ECC takes a mask on its second image only, so it fits the map from b to a.
    back = np.linalg.inv(np.linalg.inv(FROM_PIXEL_CENTRES) @ pair.homography @ FROM_PIXEL_CENTRES)
    start, stop = (back / back[2, 2]).astype(np.float32), (cv2.TERM_CRITERIA_COUNT, 60, 0)
    back = cv2.findTransformECC(grey_of(b), grey_of(a), start, cv2.MOTION_HOMOGRAPHY, stop, hull, 5)[1]
    homography = FROM_PIXEL_CENTRES @ np.linalg.inv(back) @ np.linalg.inv(FROM_PIXEL_CENTRES)
    if (
        np.linalg.norm(warp_points(pair.landmarks[0], homography) - pair.landmarks[1], axis=1).max()
        > DIVERGED
    ):
        homography = pair.homography
    return images, lambda points: np.where(
        hull[*points.astype(int).T[::-1], None], warp_points(points, homography), np.nan
    )


def warped_copy(pair: ScenePair) -> Judged:
    """Its first image against a warped copy, where the truth is exact."""
    a = pair.images()[0]
    homography = random_homography(a.size, np.random.default_rng(zlib.crc32(pair.name.encode())))
    return (a, warp_image(a, homography)), partial(warp_points, homography=homography)
