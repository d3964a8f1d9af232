"""The mean shape, its prior, and the conformal radii, on planted points."""

import numpy as np
import pytest
import torch

from certmatch_models.calibration.errors import Errors
from certmatch_models.landmarks.frame import Frame
from certmatch_models.landmarks.left_out import LeftOut
from certmatch_models.landmarks.shape import Shape
from certmatch_models.landmarks.shape_prior import log_prior
from certmatch_models.pair.filters import centred_grid

BOX = Frame.of((0, 0, 100, 100))
POINTS = np.array([[20.0, 30], [70, 20], [80, 60], [45, 85], [25, 60], [50, 45]])


def turned(points, angle, scale=1):
    places = (points - 50) @ [1, 1j] * scale * np.exp(1j * angle)
    return np.c_[places.real, places.imag] + 50


def test_templates_are_posed_like_most_and_a_mirror_is_no_rotation():
    labels = [turned(POINTS, 2, 0.8), POINTS, turned(POINTS, 0.1), POINTS * (-1, 1) + (100, 0)]
    shape = Shape.of(labels, [BOX] * 4)
    wholes = [shape.whole(one, BOX) for one in labels]
    assert [one is BOX for one in wholes] == [False, True, True, True]
    assert wholes[0].to_unit(labels[0]) == pytest.approx(POINTS / 100, abs=0.02)
    first, *others = (shape.close(*one).to_unit(one[0]) for one in zip(labels[:3], wholes, strict=False))
    assert all(np.abs(one - first).max() < 0.01 for one in others) and 0.1 < first.min() < 0.13


@pytest.mark.parametrize("count", [1, 2, 6])
def test_the_close_frame_holds_any_number_of_points_and_ignores_a_stray(count):
    shape, moved = Shape.of([POINTS[:count]], [BOX]), POINTS[:count] + 7
    expected = shape.close(POINTS[:count], BOX).matrix + np.c_[np.zeros((3, 2)), [7, 7, 0]]
    moved[5:] += 30
    assert shape.close(moved, BOX).matrix == pytest.approx(expected, abs=1)


def test_corrected_errors_have_the_median_and_the_radius_of_the_left_out_ones():
    errors = 3 * np.exp(0.9 * np.random.default_rng(0).logistic(size=(60, 40)))
    predicted, model = np.dstack([errors, 0 * errors]), Errors(np.zeros(40), np.full(40, 0.4))
    claims = np.ones_like(errors), np.ones_like(errors) * model.radius
    found = LeftOut.of(predicted, 0 * predicted, *claims, [100] * 60, np.ones(60, bool))
    corrected = found.corrected(model)
    assert corrected.radius == pytest.approx(model.radius * found.factors)
    assert corrected.within(3).mean() == pytest.approx(0.5, abs=0.04)


def test_the_others_put_an_uncertain_landmark_where_the_shape_has_it():
    labels, offsets = torch.tensor(POINTS / 100)[None], centred_grid(41, torch.device("cpu")).double() / 400
    truth = labels[0] + 0.03
    starts = truth + torch.tensor([[0.03, -0.02]] + [[0, 0]] * 5)
    chances = torch.zeros(6, len(offsets), dtype=torch.float64)
    chances[0], chances[1:, len(offsets) // 2] = 1 / len(offsets), 1
    best = log_prior(starts[:, None] + offsets, chances, labels)[0].argmax()
    assert (starts[0] + offsets[best] - truth[0]).norm() < 0.005


@pytest.mark.parametrize("images", [9, 30])
@pytest.mark.parametrize("together", [0, 0.5, 1])
def test_the_stated_coverage_holds_however_a_pictures_errors_go_together(images, together):
    """The error model is wrong by a factor of five, and differently for each landmark."""
    rng, shares, own = np.random.default_rng(0), [], np.linspace(2, 8, 12)
    for _ in range(150):
        noise = together**0.5 * rng.normal(size=(images + 50, 1))
        errors = own * np.exp(noise + (1 - together) ** 0.5 * rng.normal(size=(images + 50, 12)))
        predicted = np.dstack([errors[:images], np.zeros((images, 12))])
        found = LeftOut.of(
            predicted, 0 * predicted, *np.ones((2, images, 12)), [100] * images, np.ones(images, bool)
        )
        shares.append((errors[images:] <= found.factors).mean())
    assert found.coverage.at_least <= np.mean(shares) <= 0.95
