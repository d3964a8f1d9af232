"""The proved bound on an affine map or a similarity, against the worst errors that can be found."""

import numpy as np
import pytest
from skimage.transform import estimate_transform

from certmatch_models.registration.bound import bounded_fit
from certmatch_models.registration.estimators import Estimator

BOX = (0, 0, 400, 300)
PLACES = np.array([[0, 0], [400, 0], [0, 300], [400, 300], [200, 150], [400, 100]])
KINDS = pytest.mark.parametrize(
    "estimator", [Estimator("affine"), Estimator("similarity"), Estimator("similarity", True)], ids=str
)


def true_map(estimator, rng):
    if estimator.kind == "affine":
        return rng.normal(0, 1, (2, 2)) + np.eye(2), rng.normal(0, 50, 2)
    x, y = rng.normal(0, 1.5, 2)
    return np.array([[x, -y], [y, x]]) * (1, -1 if estimator.is_mirrored else 1), rng.normal(0, 50, 2)


def worst_share(estimator, rng, on_a):
    """The greatest error that is found, as a share of its bound; None where there is no bound."""
    count, (linear, shift) = rng.integers(3, 12), true_map(estimator, rng)
    seen = rng.uniform(0, 1, (count, 2)) * rng.uniform(30, (400, 300))
    errors = rng.uniform(0, 3, count) * on_a, rng.uniform(0, 3, count)
    # Every error pushes the fit at one corner the same way, which is where the map stretches most.
    weights = estimator.weights(seen, PLACES[rng.integers(4), None].astype(float))[0]
    way = (np.linalg.svd(linear)[0][:, 0] @ [1, 1j]) * np.conj(weights) / np.abs(weights)
    ways = np.c_[way.real, way.imag]
    back = ways @ linear
    true = seen + errors[0][:, None] * back / np.linalg.norm(back, axis=1, keepdims=True)
    ends = true @ linear.T + shift + errors[1][:, None] * ways
    if (found := bounded_fit(estimator, seen, ends, errors, BOX)) is None:
        return None
    matrix, bound = found
    return np.linalg.norm(PLACES @ (matrix[:2, :2] - linear).T + matrix[:2, 2] - shift, axis=1).max() / bound


@KINDS
@pytest.mark.parametrize("on_a", [0, 1])
def test_the_worst_errors_reach_the_bound_and_never_pass_it(estimator, on_a):
    rng = np.random.default_rng(0)
    shares = [one for _ in range(400) if (one := worst_share(estimator, rng, on_a)) is not None]
    assert len(shares) > 300 and 0.98 < max(shares) <= 1


@pytest.mark.parametrize("kind", ["affine", "similarity"])
def test_the_fit_is_scikit_images(kind):
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 400, (20, 2))
    ends = starts @ [[0.8, 0.5], [-0.5, 0.8]] + rng.normal(9, 0.2, (20, 2))
    expected = estimate_transform(kind, starts, ends).params
    assert Estimator(kind).least_squares(starts, ends) == pytest.approx(expected, abs=0.01)


@KINDS
def test_there_is_no_bound_where_the_pairs_refute_it_or_fix_nothing(estimator):
    rng = np.random.default_rng(1)
    starts, ones, (linear, shift) = rng.uniform(0, 300, (12, 2)), np.ones(12), true_map(estimator, rng)
    ends = starts @ linear.T + shift
    assert bounded_fit(estimator, starts, ends, (0 * ones, 0 * ones), BOX)[1] < 1e-5
    assert not bounded_fit(estimator, starts, ends[[1, 0, *range(2, 12)]], (ones, ones), BOX)
    assert not bounded_fit(estimator, starts, ends, (200 * ones, ones), BOX)
    assert not bounded_fit(estimator, starts[[0] * 12], ends[[0] * 12], (ones, ones), BOX)
    assert not bounded_fit(estimator, starts[:1], ends[:1], (ones[:1], ones[:1]), BOX)


def test_points_on_a_line_fix_no_affine_map():
    line, ones = np.outer(range(9), (30.0, 20)), np.ones(9)
    assert not bounded_fit(Estimator("affine"), line, line, (0 * ones, ones), BOX)
