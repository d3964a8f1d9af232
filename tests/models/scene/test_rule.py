"""The rule and its exact radius, on warps that fold and jump."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.distance import cdist

from certmatch_models.matchers.scene.rule import Rule
from certmatch_models.pair.warp import Warp
from certmatch_models.training.evaluation.rule_attack import RuleAttack

SIDE = 96
TERMS = ("limit", "other_b", "other_a", "max_radius")


def wild_warp(rng):
    step = rng.uniform(0.7, 1.3, 2) * rng.choice([0.6, 4])
    nodes = np.stack(np.meshgrid(*(np.arange(0, SIDE, one) for one in step)), axis=-1)
    folded = np.abs(nodes - rng.uniform(0, SIDE, 2))
    targets = folded @ (rng.normal(0, 0.5, (2, 2)) + np.eye(2)) * rng.choice([0.05, 0.4, 1, 2])
    for corner in rng.uniform(0, SIDE, (8, 2)):
        targets[((nodes > corner) & (nodes < corner + 30)).all(axis=2)] += rng.normal(0, 25, 2)
    return Warp(rng.uniform(-5, 5, 2), step, targets + rng.normal(0, rng.choice([0, 0, 0.3]), targets.shape))


def scene(seed):
    """Some points lie beyond the warp's nodes, and a third of b's have no partner."""
    rng = np.random.default_rng(seed)
    rule, count = Rule(wild_warp(rng), limit=6, max_radius=3), rng.choice([2, 4, 12, 40])
    a = rng.uniform(-8, SIDE + 8, (count, 2))
    b = rule.warp(np.vstack([a, rng.uniform(0, SIDE, (count // 2, 2))]))
    return rule, a, rng.permutation(b + rng.normal(0, rng.choice([0.2, 2]), b.shape)), rng


def test_trying_all_pairs_on_the_device_gives_the_trees_matches(device):
    for seed in range(40):
        rule, a, b, rng = scene(seed)
        noisy = [side + rng.normal(0, 1, (5, *side.shape)) for side in (a, b)]
        on_device = rule.match_on_device(*(torch.tensor(side, device=device) for side in noisy))
        assert on_device.tolist() == rule.match(*noisy).tolist()


def attacks(seeds, without=None):
    """Whether each match broke, at 0.999 of the radius that the terms give."""
    for seed in seeds:
        rule, a, b, rng = scene(seed)
        partners = rule.match(a[None], b[None])[0]
        rows = np.flatnonzero(partners >= 0)
        radii = rule.exact_radii(a, b, partners)[rows]
        if without:
            radii = np.min(
                [term for name, term in rule.terms(a, b, partners).items() if name != without], axis=0
            )
        for i, radius in zip(rows, radii, strict=True):
            if radius > 0:
                yield RuleAttack(rule, a, b).breaks(i, partners[i], 0.999 * radius, rng)


def test_no_match_breaks_inside_its_exact_radius():
    outcomes = list(attacks(range(150)))
    assert len(outcomes) > 700 and not any(outcomes)


@pytest.mark.parametrize("term", TERMS)
def test_without_any_one_term_some_match_breaks(term):
    assert any(attacks(range(150), without=term))


def proved_pairs_that_break(limit, understated=(1, 1)):
    """With errors of their own for each point, under the attack's moves and random ones."""
    for seed in range(120):
        rule, a, b, rng = scene(seed)
        rule, b = replace(rule, limit=limit), b[: rng.integers(2, len(b) + 1)]
        errors = rng.choice([0.3, 2, 9]) * rng.choice([0, 0.4, 1, 1], len(a) + len(b))
        partners = rule.match(a[None], b[None])[0]
        assert limit < np.inf or len({*partners} - {-1}) == min(len(a), len(b))
        stated = understated[0] * errors[: len(a)], understated[1] * errors[len(a) :]
        for i in np.flatnonzero(rule.proved(a, b, partners, stated))[:5]:
            aimed = RuleAttack(rule, a, b).shifts(i, partners[i], errors.max()) / max(errors.max(), 1e-9)
            at_random = np.exp(1j * rng.uniform(0, 2 * np.pi, (8, len(errors), 1))).view(float)
            shifts = errors[:, None] * np.vstack([aimed, at_random])
            yield (rule.match(a + shifts[:, : len(a)], b + shifts[:, len(a) :])[:, i] != partners[i]).any()


@pytest.mark.parametrize("limit", [12, np.inf])
def test_no_proved_pair_breaks_unless_an_error_was_understated(limit):
    outcomes = list(proved_pairs_that_break(limit))
    assert len(outcomes) > 80 and not any(outcomes)
    assert any(proved_pairs_that_break(limit, (0, 1))) and any(proved_pairs_that_break(limit, (1, 0)))


@pytest.mark.parametrize("seed", range(20))
def test_the_rule_and_the_radii_are_those_of_brute_force(seed):
    rule, a, b, _ = scene(seed)
    a = a.clip(6, SIDE - 12)  # within the nodes, where no two points tie
    a += np.random.default_rng(seed).random(a.shape)
    distances, rates = cdist(rule.warp(a), b), rule.warp.lipschitz(a, 3) + 1
    partners = rule.match(a[None], b[None])[0]
    radii = rule.exact_radii(a, b, partners)
    for i, j in enumerate(distances.argmin(axis=1)):
        own = distances[i, j]
        assert partners[i] == (j if distances[:, j].argmin() == i and own < 6 else -1)
        other_b = (np.delete(distances[i], j) - own) / (2 * rates[i])
        other_a = np.delete((distances[:, j] - own) / (rates[i] + rates), i)
        exact = max(min((6 - own) / rates[i], *other_b, *other_a, 3), 0)
        assert 0.6 * exact - 1e-5 <= radii[i] <= exact


def test_a_far_point_on_a_steep_slope_limits_the_radius():
    x = np.arange(0.0, 101, 4)
    heights = np.where(x < 80, x, 80 - 20 * (x - 80))
    warp = Warp(np.zeros(2), np.full(2, 4.0), np.stack(np.meshgrid(heights, x), axis=-1))
    a, b = (
        np.array([[20.0, 50], [82, 50], [20, 66], [20, 34], [36, 50], [4, 50]]),
        np.array([[20.0, 50], [90, 5]]),
    )
    radii = Rule(warp, 6, 3).exact_radii(a, b, np.array([0, -1, -1, -1, -1, -1]))
    assert radii[0] == pytest.approx(20 / (2 + 21), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_warp_is_bilinear_and_never_steeper_than_its_bound(seed):
    rng = np.random.default_rng(seed)
    warp, points = wild_warp(rng), rng.uniform(-15, SIDE + 15, (300, 2))
    y, x = (warp.origin[axis] + np.arange(warp.targets.shape[1 - axis]) * warp.step[axis] for axis in (1, 0))
    clamped = points.clip((x[0], y[0]), (x[-1], y[-1]))
    assert np.allclose(
        warp(points), RegularGridInterpolator((y, x), warp.targets)(clamped[:, ::-1]), atol=1e-9
    )

    moves = rng.uniform(0.01, 3, (200, 300, 1)) * np.exp(2j * np.pi * rng.random((200, 300, 1))).view(float)
    slopes = np.linalg.norm(warp(points + moves) - warp(points), axis=2) / np.linalg.norm(moves, axis=2)
    assert (slopes <= warp.lipschitz(points, 3) + 1e-9).all()


def test_an_affine_warp_is_bounded_by_its_spectral_norm():
    warp, matrix = wild_warp(np.random.default_rng(0)), np.array([[1.2, -0.7], [0.1, 0.4]])
    nodes = np.stack(np.mgrid[:9, :7][::-1], axis=-1) * warp.step
    bound = replace(warp, targets=nodes @ matrix).lipschitz(np.array([[5.0, 5]]), 3)
    assert bound == pytest.approx(np.linalg.norm(matrix, 2))


def test_ties_give_one_match_with_no_radius_however_many_points_coincide():
    rule, a = scene(0)[0], np.full((10_000, 2), 30.0)
    partners = rule.match(a[None], rule.warp(a)[None])[0]
    assert (partners >= 0).sum() == 1 and not rule.exact_radii(a, rule.warp(a), partners).any()
