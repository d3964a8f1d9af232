"""Points and images as a Python program holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from certmatch import InputError
from certmatch.images import decode_with_mask
from certmatch.sides import build_request
from tests.client.reading import IMAGE, POINTS, WITHOUT_THE_THIRD

X, Y = map(list, zip(*POINTS, strict=True))
RGB = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)


def side_of(points, **options):
    return build_request(IMAGE, points, IMAGE, a=options).a


def decoded(image):
    return decode_with_mask(build_request(image, IMAGE).a.image)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_read_by_its_column_names(frame):
    assert side_of(frame({"y": Y, "x": X})).keypoints == POINTS
    assert side_of(frame({"x": X, "y": Y, "frame": [0, 0, 0, 1, 1, 1]}), object=0).keypoints == POINTS[:3]
    side = side_of(frame({"name": list("abcdef"), "x": X, "y": Y, "visible": [1, 1, 0, 1, 1, 1]}))
    assert (side.keypoints, side.labels) == (WITHOUT_THE_THIRD, list("abcdef"))


def test_a_frame_keeps_its_named_index_and_may_have_no_names():
    frame = pd.DataFrame({"x": X, "y": Y}, pd.Index(list("abcdef"), name="label"))
    assert side_of(frame).labels == list("abcdef")
    assert side_of(pd.DataFrame(POINTS).iloc[[1, 4, 5]]).keypoints == [POINTS[1], *POINTS[4:]]


@pytest.mark.parametrize("hidden", [np.s_[2], np.s_[2, 0]])
def test_a_masked_point_is_missing(hidden):
    points = np.ma.array(POINTS)
    points[hidden] = np.ma.masked
    for layout in (points, points.T, points[:, None], points[None]):
        assert side_of(layout).keypoints == WITHOUT_THE_THIRD


def test_points_may_have_a_gradient():
    assert side_of(torch.tensor(POINTS, dtype=torch.float32, requires_grad=True)).keypoints == POINTS


@pytest.mark.parametrize(
    "image",
    [
        RGB.transpose(2, 0, 1),
        RGB.astype(float),
        RGB.astype(int),
        RGB.astype(np.uint16) * 257,
        (RGB / 255 * 4095).round().astype(np.uint16),
        torch.tensor(RGB),
        (torch.tensor(RGB).permute(2, 0, 1)[None] / 255).requires_grad_(),
        torch.tensor(RGB).bfloat16(),
        RGB / 127.5 - 1,
        np.dstack([RGB / 255, np.full((30, 40), 255)]),
    ],
)
def test_an_image_is_the_same_however_it_is_held(image):
    picture, mask = decoded(image)
    np.testing.assert_array_equal(picture, RGB)
    assert mask is None


def test_transparency_and_a_masked_array_give_a_mask():
    hidden = np.arange(40) < np.arange(30)[:, None]
    rgba = np.dstack([RGB, np.where(hidden, 0, 255).astype(np.uint8)])
    for image in (rgba, rgba.astype(np.uint16) * 257, np.ma.array(RGB, mask=np.dstack([hidden] * 3))):
        picture, mask = decoded(image)
        np.testing.assert_array_equal(np.asarray(mask) == 0, hidden)
        np.testing.assert_array_equal(np.asarray(picture)[~hidden], RGB[~hidden])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.stack([RGB, RGB]), "holds 2 images"),
        (np.zeros((30, 40, 5)), "1, 3 or 4 channels"),
        (np.zeros((0, 40)), "is empty"),
        (np.array(POINTS), "looks like keypoints"),
        (RGB * 1j, "holds complex128"),
    ],
)
def test_a_refused_array_is_told_why(image, cause):
    with pytest.raises(InputError, match=cause):
        decoded(image)
