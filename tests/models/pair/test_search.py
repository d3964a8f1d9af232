"""SIFT and the sweeps, on warps that are known."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from skimage import data

from benchmarks.ratio_test import detect_and_describe, ratio_test
from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.pair import sift
from certmatch_models.pair.canvas import Canvas
from certmatch_models.pair.edges import patch_matches
from certmatch_models.pair.search import matches_both_ways
from certmatch_models.pair.sweeps import ANY_ANGLE, UPRIGHT, rough_alignments

PHOTO = np.asarray(Image.fromarray(data.astronaut()).resize((380, 340)))


def views(angle, scale, change=lambda pixels: pixels):
    matrix = np.vstack([cv2.getRotationMatrix2D((170, 180), angle, scale), [0, 0, 1]])
    other = change(cv2.warpAffine(PHOTO, matrix[:2], (360, 350), borderMode=cv2.BORDER_REFLECT))
    return Canvas.of_both(*(View.whole(Image.fromarray(one)) for one in (PHOTO, other)), "cpu"), matrix


@pytest.mark.parametrize(("angle", "scale"), [(0, 1.1), (40, 0.7), (200, 1.5)])
def test_sift_finds_about_as_many_right_matches_as_opencv(angle, scale):
    canvases, matrix = views(angle, scale)
    errors = matches_both_ways(canvases, 400)[0].errors(matrix)
    a, b = (detect_and_describe(one.grey, "SIFT", 1000) for one in canvases)
    first, second = ratio_test(a, b).T
    theirs = np.linalg.norm(warp_points(a.points[first] - 0.5, matrix) - b.points[second] + 0.5, axis=1)
    assert (errors < 2).sum() > 0.7 * (theirs < 2).sum() > 100 and np.median(errors) < 0.5


def test_a_mirror_image_has_the_mirrored_features():
    a, b = (View.whole(one) for one in (Image.fromarray(PHOTO), ImageOps.mirror(Image.fromarray(PHOTO))))
    plain, mirrored = matches_both_ways(Canvas.of_both(a, b, "cpu"), 400)
    errors = mirrored.errors(np.array([[-1, 0, 379], [0, 1, 0], [0, 0, 1]]))
    assert len(mirrored) > 500 + 5 * len(plain) and np.median(errors) < 0.1


@pytest.mark.parametrize("sigma", [1.5, 3, 7])
def test_a_blob_is_found_at_its_centre_and_size(sigma):
    y, x = np.mgrid[:120, :140]
    blob = torch.tensor(np.exp(-((x - 61.3) ** 2 + (y - 55.6) ** 2) / (2 * sigma**2))).float()
    keypoints, descriptors = sift.described(blob, 10)
    assert keypoints[0, :2].tolist() == pytest.approx([61.3, 55.6], abs=0.05 * sigma)
    assert keypoints[0, 2] == pytest.approx(sigma, rel=0.2) and descriptors[0].norm() == pytest.approx(1)


@pytest.mark.parametrize("shape", [(8, 8), (8, 300), (48, 48)])
def test_a_blank_or_tiny_picture_has_none(shape):
    assert [len(one) for one in sift.described(torch.full(shape, 0.5), 10)] == [0, 0]


@pytest.mark.parametrize(("sweep", "angle", "scale"), [(UPRIGHT, -12, 0.85), (ANY_ANGLE, 130, 1.25)])
def test_a_sweep_and_then_patches_align_a_negative(sweep, angle, scale):
    canvases, matrix = views(angle, scale, np.invert)
    (rough,), middle = rough_alignments(*canvases, sweep, 1), np.array([[150, 150], [220, 190]])
    assert np.abs(warp_points(middle, rough) - warp_points(middle, matrix)).max() < 8
    assert np.median(patch_matches(*canvases, rough, 200, 32, 12, 16)[0].errors(matrix)) < 1
