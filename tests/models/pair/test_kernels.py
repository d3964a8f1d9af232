"""The compiled search and generator, against the plain code that they stand in for."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from certmatch_models.certify import noise
from certmatch_models.matchers.scene.bilinear_kernel import interpolated
from certmatch_models.matchers.scene.nearest_kernel import mutual_nearest
from certmatch_models.pair.warp import Warp


def by_all_pairs(a, b, limit):
    apart = cdist(a, b)
    nearest = apart.argmin(axis=1)
    return np.where(
        (apart.argmin(axis=0)[nearest] == range(len(a))) & (apart.min(axis=1) < limit), nearest, -1
    )


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 50), (300, 7), (400, 500)])
@pytest.mark.parametrize("extent", [(300, 200), (5000, 1e-3), (1e7, 1e7), (60, 60)])
def test_the_grid_finds_what_all_pairs_do(n, m, extent):
    rng = np.random.default_rng(n)
    b = rng.uniform(-0.5, 1, (5, m, 2)) * extent
    a = b[:, rng.integers(m, size=n)] + rng.normal(0, 4, (5, n, 2))
    partners, gave_up = mutual_nearest(a, b, 6)
    assert not gave_up.any()
    assert partners.tolist() == [by_all_pairs(*both, 6).tolist() for both in zip(a, b, strict=True)]


@pytest.mark.parametrize("sigmas", [(0, 0), (0.7, 0.7), (4, 0), (0, 4), (40, 40)])
def test_samples_that_share_a_list_of_pairs_each_get_their_own_answer(sigmas):
    rng = np.random.default_rng(0)
    clean = rng.uniform(0, 400, (2, 1, 300, 2))
    clean[:, :, -5:] = clean[0, :, :5]  # duplicates, which tie without noise
    a, b = (one + rng.normal(0, sigma, (37, 300, 2)) for one, sigma in zip(clean, sigmas, strict=True))
    a[9, 3] = b[9, 4] + 1  # as across a jump in the warp
    partners, gave_up = mutual_nearest(a, b, 6)
    assert not gave_up.any()
    assert partners.tolist() == [by_all_pairs(*both, 6).tolist() for both in zip(a, b, strict=True)]


def test_it_gives_up_on_a_crowd_and_on_what_is_not_finite():
    a, b = np.random.default_rng(0).uniform(0, 900, (2, 5, 400, 2))
    a[0], b[0], b[1, 3, 0], b[2, 5, 1], a[3, 0] = a[0] / 900, b[0] / 900, np.nan, np.inf, np.nan
    partners, gave_up = mutual_nearest(a, b, 6)
    assert gave_up.tolist() == [True, True, True, True, False]
    assert partners[4].tolist() == by_all_pairs(a[4], b[4], 6).tolist()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("seed", [0, 2**53 - 1])
def test_the_compiled_generator_draws_the_very_same_noise(monkeypatch, dtype, seed):
    stream = noise.Stream(seed, noise.Stage.COUNT, 1, (1003, 2), dtype=dtype)
    compiled = stream.take(999_990, 1_000_001)
    monkeypatch.setattr(noise, "MANY_NUMBERS", 10**9)
    assert torch.equal(compiled, stream.take(999_990, 1_000_001))


@pytest.mark.parametrize("nodes", [(2, 2), (9, 14)])
def test_the_compiled_warp_is_the_one_that_the_radii_are_proved_for(nodes):
    rng = np.random.default_rng(0)
    warp = Warp(np.array([-3.0, 5]), np.array([4.0, 7]), rng.uniform(0, 900, (*nodes, 2)))
    on_nodes = warp.origin + warp.step * rng.integers(-1, 16, (200, 2))
    points = np.stack([rng.uniform(-30, 90, (200, 2)), on_nodes, rng.normal(0, 1e18, (200, 2))])
    assert interpolated(warp.targets, warp.origin, warp.step, points) == pytest.approx(warp(points), abs=1e-9)
