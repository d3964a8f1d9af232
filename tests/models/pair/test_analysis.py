"""The analysis of a photo and a changed copy, whose true map is known."""

import weakref

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from certmatch_models.features.view import View
from certmatch_models.geometry import inside, warp_points
from certmatch_models.pair import search
from certmatch_models.pair.analysis import analysis_of
from certmatch_models.pair.matches import NO_MATCHES
from certmatch_models.training.datasets.warps import random_homography, rotating, warp_image
from research.synthetic.layers import layered_views

PHOTO = Image.fromarray(data.astronaut()).resize((320, 320))
MILD = random_homography(PHOTO.size, np.random.default_rng(1), 0.3)
POINTS = np.random.default_rng(0).uniform(60, 260, (200, 2))


@pytest.fixture
def backbone(loader):
    return loader.backbone("dinov2-small")


def find_fit(a, b, backbone):
    return analysis_of(a, b, backbone).fit


def median_error(fit, homography, size=PHOTO.size):
    truth = warp_points(POINTS, homography)
    return np.median(np.linalg.norm(fit.warp(POINTS) - truth, axis=1)[inside(truth, size)])


@pytest.mark.parametrize(
    ("homography", "change", "within"),
    [
        (MILD, lambda image: image, 0.2),
        (rotating(320, 2.5), lambda image: image, 0.3),
        (np.array([[0.3, 0, 110], [0, 1, 0], [0, 0, 1]]), lambda image: image, 0.5),
        (MILD, ImageOps.invert, 0.6),
        (rotating(320, np.pi / 2) @ MILD, ImageOps.invert, 0.6),
    ],
    ids=["warped", "turned", "at a slant", "another sensor", "another sensor, turned"],
)
def test_the_warp_is_the_true_map(backbone, homography, change, within):
    analysis = analysis_of(View.whole(PHOTO), View.whole(change(warp_image(PHOTO, homography))), backbone)
    assert analysis.same_scene > 0.9 and median_error(analysis.fit, homography) < within


def test_there_is_one_analysis_for_as_long_as_anything_holds_it(backbone):
    a, b = View.whole(PHOTO), View.whole(PHOTO)
    held = analysis_of(a, b, backbone)
    assert analysis_of(a, b, backbone) is held is not analysis_of(b, a, backbone)
    watched = weakref.ref(held)
    del held
    assert watched() is None


def test_nothing_costly_is_tried_once_sift_has_settled_it(backbone, monkeypatch):
    monkeypatch.setattr(search, "rough_alignments", None)
    assert analysis_of(View.whole(PHOTO), View.whole(warp_image(PHOTO, MILD)), backbone).same_scene > 0.97


def test_the_backbone_proposes_the_warp_where_nothing_else_does(backbone, monkeypatch):
    monkeypatch.setattr(search, "sift_matches", lambda *_: NO_MATCHES)
    monkeypatch.setattr(search, "rough_alignments", lambda *_: [])
    assert (
        median_error(find_fit(View.whole(PHOTO), View.whole(warp_image(PHOTO, MILD)), backbone), MILD) < 0.5
    )


def test_boxes_and_a_very_large_image_keep_the_callers_pixels(backbone):
    large = warp_image(PHOTO, MILD).resize((3520, 3520), Image.Resampling.BICUBIC)
    analysis = analysis_of(
        View(PHOTO, (30.5, 41, 300, 290.25)), View(large, (160, 220, 3360, 3300)), backbone
    )
    assert median_error(analysis.fit, np.diag([11, 11, 1]) @ MILD, large.size) < 2
    assert analysis.unit == pytest.approx(2, rel=1e-3)


def test_a_plain_shift_of_fine_detail_is_no_overlay(backbone):
    gravel = Image.fromarray(data.gravel()).convert("RGB")
    a, b = (View.whole(gravel.crop((left, 0, left + 360, 300))) for left in (0, 90))
    np.testing.assert_allclose(find_fit(a, b, backbone).warp(np.array([[200.0, 99]])), [[110, 99]], atol=0.3)


def test_thin_strips_have_a_warp(backbone):
    strip = Image.fromarray(data.gravel()).convert("RGB").resize((1100, 512))
    fit = find_fit(View(strip, (0, 0, 1000, 50)), View(strip, (60, 0, 1060, 50)), backbone)
    np.testing.assert_allclose(fit.warp(np.array([[500.0, 25]])), [[500, 25]], atol=0.5)


def test_layers_that_move_apart_are_each_followed(backbone):
    photos = [PHOTO, Image.fromarray(data.coffee()), Image.fromarray(data.chelsea())]
    views = layered_views(photos, np.random.default_rng(6))
    truth, fit = views.truth(POINTS), find_fit(*map(View.whole, views.images), backbone)
    shown = ~np.isnan(truth[:, 0])
    off_background = np.linalg.norm(warp_points(POINTS, views.homographies[0]) - truth, axis=1)[shown] > 3
    right = np.linalg.norm(fit.warp(POINTS) - truth, axis=1)[shown] < 3
    assert off_background.sum() > 20 and right[off_background].mean() > 0.6 and right.mean() > 0.8


@pytest.mark.parametrize("pattern", ["chessboard", "tiles"])
def test_a_repeating_pattern_is_known_to_be_ambiguous(backbone, pattern):
    y, x = np.mgrid[:300, :360]
    pixels = {
        "chessboard": 200 * ((x // 25 + y // 25) % 2),
        "tiles": data.camera()[100 + y % 60, 200 + x % 60],
    }
    image = Image.fromarray(pixels[pattern].astype(np.uint8)).convert("RGB")
    analysis = analysis_of(View(image, (0, 0, 280, 240)), View(image, (70, 10, 350, 250)), backbone)
    assert analysis.same_scene < 0.9 and analysis.scene_doubt.code == "ambiguous_scene"


@pytest.mark.slow
@pytest.mark.parametrize(
    "other",
    [
        Image.fromarray(data.coffee()),
        Image.new("RGB", (300, 200), "grey"),
        Image.new("RGB", (2, 2)),
        Image.effect_noise((900, 3), 60).convert("RGB"),
    ],
    ids=["unrelated", "blank", "tiny", "a strip"],
)
def test_there_is_no_warp_between_images_that_share_nothing(backbone, other):
    for a, b in ((PHOTO, other), (other, PHOTO)):
        assert find_fit(View.whole(a), View.whole(b), backbone) is None
