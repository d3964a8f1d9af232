from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import norm

from certmatch_models.certify.noise import PointNoise, Stage, Stream
from certmatch_models.certify.radii import marginal_radii, sampled_size, shift_norm
from certmatch_models.certify.smoothing import joint_radius, per_point_radius

UNEQUAL = PointNoise(3, 0.3, 4), PointNoise(0.7, 0.3, 9)


def dense(noise):
    n = noise.points
    return noise.sigma * (np.eye(n) + noise.correlation * (np.eye(n, k=1) + np.eye(n, k=-1)))


def test_reference_radii():
    radii = marginal_radii(2.463263, PointNoise(4, 0.2, 10))
    assert astuple(radii) == pytest.approx((6.071477, 13.634624, 7.899035), abs=1e-5)


def test_volume_survives_512_points():
    assert 0 < marginal_radii(2, PointNoise(100, 0.4, 512)).volume < 200


def test_scales_are_the_eigenvalues():
    assert np.sort(UNEQUAL[1].scales) == pytest.approx(np.linalg.eigvalsh(dense(UNEQUAL[1])))


def test_covariance_is_b_squared_for_x_and_y_independently():
    noise = UNEQUAL[0]
    drawn = noise.colour(Stream(1, Stage.COUNT, 0, (4, 2)).take(0, 200_000)).flatten(1).numpy()
    assert np.cov(drawn.T) == pytest.approx(np.kron(dense(noise) @ dense(noise), np.eye(2)), abs=0.12)


@pytest.mark.parametrize(("sigma", "correlation"), [(0, 0), (np.nan, 0), (1, 0.5), (1, -0.1)])
def test_singular_noise_is_refused(sigma, correlation):
    with pytest.raises(ValueError, match="sigma > 0"):
        PointNoise(sigma, correlation, 3)


def test_the_counter_example_to_the_papers_eq_9():
    radius, noises = norm.ppf(0.9), (PointNoise(1, 0, 1),) * 2
    shift = np.array([[0.95 * radius, 0]])
    assert norm.cdf(radius - 2 * shift[0, 0] / np.sqrt(2)) == pytest.approx(0.33, abs=0.005)
    assert shift_norm((shift, shift), noises) == pytest.approx(1.722, abs=1e-3)
    assert np.linalg.norm([shift, shift]) > joint_radius(radius, noises)
    assert shift[0, 0] > per_point_radius(radius, noises)


def test_joint_and_per_point_shifts_lie_in_the_certified_space():
    rng = np.random.default_rng(0)
    shifts = [rng.normal(size=(2000, noise.points, 2)) for noise in UNEQUAL]
    for shift, noise in zip(shifts, UNEQUAL, strict=True):
        shift[0] = np.linalg.eigh(dense(noise))[1][:, :1] * [1, 0]  # the weakest direction
    shifts[0][0] *= 1e-9
    length = np.sqrt(sum(np.square(shift).sum(axis=(1, 2), keepdims=True) for shift in shifts))
    jointly = shift_norm([shift / length * joint_radius(2, UNEQUAL) for shift in shifts], UNEQUAL)
    assert jointly.max() == pytest.approx(2)
    each = [shift / np.linalg.norm(shift, axis=2, keepdims=True) for shift in shifts]
    assert 1.8 < shift_norm([shift * per_point_radius(2, UNEQUAL) for shift in each], UNEQUAL).max() <= 2


def test_sampled_size_is_the_volume_of_the_ball_in_the_cube():
    shares = sampled_size(1, (PointNoise(5, 0, 1),) * 2, seed=0)
    assert shares == pytest.approx({0.25: 1, 0.5: 1, 1: np.pi**2 / 2 / 16}, abs=0.04)


@pytest.mark.parametrize("correlation", [0, 0.3])
def test_sampled_size_is_the_same_where_it_draws_nothing(monkeypatch, correlation):
    cases = [
        (radius, (PointNoise(2, correlation, count),) * 2, 0) for radius in (1, 4) for count in (10, 150, 400)
    ]
    shares = [sampled_size(*case) for case in cases]
    monkeypatch.setattr("certmatch_models.certify.radii.NEGLIGIBLE", 0)
    assert shares == [sampled_size(*case) for case in cases]
