from dataclasses import astuple

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest, norm

from certmatch_models.certify import smoothing as smoothing_module
from certmatch_models.certify.noise import PointNoise, Stage
from certmatch_models.certify.samplers import Sampler, pixel_sampler
from certmatch_models.certify.smoothing import Smoothing, certify, core_match, joint_radius, keypoint_sampler
from certmatch_models.features.view import View
from certmatch_worker.engine import tally as tallies
from certmatch_worker.engine.resolve import Plan

KEPT, SWAPPED = torch.tensor([0, 1, 2, 3]), torch.tensor([1, 0, 3, 2])


def half_space(distance, sigma, correlation, seed, scale=1):
    """The answer flips at `distance` px, along the direction in which both images' noise is weakest."""
    noises = (PointNoise(sigma * scale, correlation, 4),) * 2
    weakest = torch.sin(torch.arange(1, 5) * 4 * torch.pi / 5).double()
    weakest /= weakest.norm() * 2**0.5
    clean = torch.arange(8.0).view(4, 2).double() * 10 * scale

    def match(a, b):
        moved = (a - clean)[..., 0] @ weakest + (b - clean)[..., 1] @ weakest
        return torch.where(moved[:, None] < distance * scale, KEPT, SWAPPED)

    return keypoint_sampler(match, (clean, clean), noises, seed), noises


def coins(chances, seed):
    """Each pair is kept with its own probability, independently."""
    rng = np.random.default_rng(seed)

    def draw(stage, start, stop):
        kept = rng.random((stop - start, len(chances))) < chances
        return torch.from_numpy(np.where(kept, np.arange(len(chances)), -1))

    return Sampler(draw, len(chances), len(chances))


def constant(answer, m):
    return Sampler(lambda stage, start, stop: torch.tensor(answer).expand(stop - start, -1), len(answer), m)


def within_alpha(failures, alpha=0.1):
    return binomtest(sum(failures), len(failures), alpha, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("scale", [1, 16])
@pytest.mark.parametrize("correlation", [0, 0.3])
def test_a_half_space_is_certified_nearly_to_its_true_radius(correlation, scale):
    sampler, noises = half_space(3, 4, correlation, seed=0, scale=scale)
    evidence = certify(sampler, Smoothing(100_000), 10_000)
    assert 0.95 * 3 * scale < joint_radius(evidence.headline().radius, noises) < 3 * scale


def false_certificates(correlation):
    runs = (half_space(2, 2, correlation, seed) for seed in range(400))
    settings = Smoothing(200, 20, alpha=0.1)
    return [joint_radius(certify(one, settings, 200).headline().radius or 0, n) > 2 for one, n in runs]


@pytest.mark.parametrize("correlation", [0, 0.2])
def test_false_certificates_stay_within_alpha(correlation):
    assert within_alpha(false_certificates(correlation))


def test_that_check_fails_if_the_estimate_replaces_the_bound(monkeypatch):
    monkeypatch.setattr(smoothing_module, "clopper_pearson", lambda count, samples, alpha: count / samples)
    assert not within_alpha(false_certificates(0))


@pytest.mark.slow
@pytest.mark.parametrize("target", [None, norm.ppf(0.8) + 1e-9])
def test_all_matches_hold_together_and_so_do_all_rows(target):
    chances, settings = np.array([0.8, 0.8, 0.85, 0.9, 0.9, 0.95]), Smoothing(300, 60, 0.1, 0.8, True, target)
    exactly = np.ones(1)
    for chance in chances:
        exactly = np.convolve(exactly, [1 - chance, chance])
    runs = [certify(coins(chances, seed), settings, 100) for seed in range(400)]
    assert all(len(run.matched) == 6 for run in runs)
    assert within_alpha([any(run.match(i).p_lower > chances[i] for i in range(6)) for run in runs])
    assert within_alpha(
        [any(run.subspace(r).p_lower > exactly[r:].sum() for r in range(1, 7)) for run in runs]
    )


@pytest.mark.slow
def test_early_stopping_keeps_false_certificates_within_alpha():
    settings = Smoothing(3000, 30, 0.1, 1, True, target=norm.ppf(0.8) + 1e-9)
    runs = [certify(coins([0.8, 1], seed), settings, 1000) for seed in range(400)]
    assert within_alpha([run.stopped_because == "target_certified" for run in runs])


@pytest.mark.parametrize(("chance", "verdict"), [(0.99, "target_certified"), (0.65, "target_ruled_out")])
def test_a_clear_case_stops_early(chance, verdict):
    evidence = certify(coins([chance, 1], 0), Smoothing(10_000, similarity=1, target=1), 64)
    assert evidence.stopped_because == verdict
    assert evidence.samples < 300


@pytest.mark.parametrize("target", [None, 0.5])
def test_the_batch_size_changes_nothing(target):
    runs = [certify(half_space(3, 3, 0.1, 4)[0], Smoothing(500, target=target), size) for size in (1, 7, 256)]
    assert len({(run.samples, run.headline(), run.match(0), run.subspace(2)) for run in runs}) == 1


@pytest.mark.parametrize("target", [None, 0.85, 1.5])
def test_ranges_of_any_length_added_in_any_order_give_one_tally_and_one_stop(target):
    plan = Plan(half_space(3, 3, 0.1, 4)[0], Smoothing(3000, target=target), 64)
    rng, whole = np.random.default_rng(0), certify(plan.sampler, plan.smoothing, 64)
    assert (whole.samples < 3000) == bool(target)
    for _ in range(5):
        tally, unassigned, out = tallies.first_tally(plan), 0, []
        while not tally.is_over:
            while len(out) < 8 and (
                samples := tallies.open_range(plan, tally, unassigned)[: rng.integers(1, 150)]
            ):
                out.append((samples, tallies.take(plan, tally, samples)))
                unassigned = samples.stop
            tally = tallies.add(plan, tally, *out.pop(rng.integers(len(out))))
            tally = tallies.Tally.from_json(tally.to_json())
        for late in out:
            tally = tallies.add(plan, tally, *late)
        np.testing.assert_equal(astuple(tally.evidence(plan.smoothing)), astuple(whole))


def test_selection_and_count_use_separate_samples():
    seen = []

    def match(a, b):
        seen.extend(a[:, 0, 0].tolist() + b[:, 0, 0].tolist())
        return KEPT.expand(len(a), -1)

    points, noises = (torch.zeros(4, 2),) * 2, (PointNoise(1, 0, 4),) * 2
    assert certify(keypoint_sampler(match, points, noises, 0), Smoothing(), 64).samples == 1000
    assert len(set(seen)) == 2200


@pytest.mark.parametrize("answer", [[0, 0, 1], [0, 1, 3], [0, 1, -2], [0, 1, 1.5], [0, 1, np.nan]])
def test_an_answer_that_is_no_partial_permutation_counts_against_and_stays_in_k(answer):
    evidence = certify(constant(answer, 3), Smoothing(50, 5, similarity=0.1), 50)
    assert (evidence.samples, evidence.headline().count, evidence.counts.hits.sum()) == (50, 0, 0)


def test_being_unmatched_in_both_is_no_agreement():
    evidence = certify(constant([2, -1, -1], 3), Smoothing(50, 5, partial=True), 50)
    assert evidence.counts.agreement.tolist() == [0, 50, 0, 0]


def test_an_empty_core_abstains():
    evidence = certify(constant([-1, -1], 2), Smoothing(partial=True), 50)
    assert (evidence.stopped_because, evidence.headline().radius) == ("empty_core", None)


@pytest.mark.parametrize(("n", "m"), [(5, 5), (3, 7), (7, 3)])
def test_the_core_keeps_every_majority_pair_and_completes_the_rest(n, m):
    rng = np.random.default_rng(0)
    for _ in range(100):
        votes = np.zeros((n, m), int)
        for weight in rng.multinomial(21, rng.dirichlet([1] * 4)):
            votes[rng.permutation(n)[: min(n, m)], rng.permutation(m)[: min(n, m)]] += weight
        rows, columns = np.nonzero(votes > 10)
        core, partial = core_match(votes, 21, False), core_match(votes, 21, True)
        assert (core[rows] == columns).all()
        assert len(set(core) - {-1}) == (core >= 0).sum() == min(n, m)
        assert np.flatnonzero(partial >= 0).tolist() == rows.tolist()


def test_running_out_of_memory_shrinks_the_batch_and_keeps_the_result():
    sampler, _ = half_space(3, 3, 0, 1)

    def draw(stage, start, stop):
        if stop - start > 40:
            raise torch.cuda.OutOfMemoryError
        return sampler.draw(stage, start, stop)

    cramped = certify(Sampler(draw, 4, 4), Smoothing(), 1000)
    assert cramped.headline() == certify(sampler, Smoothing(), 1000).headline()


def brightness(crops_a, crops_b, points_a, points_b):
    """Flips where the two crops' first values sum to over 0.4."""
    assert (points_a == 0.5).all()
    return torch.where((crops_a + crops_b)[:, 0, 0, :1] < 0.4, KEPT, SWAPPED)


def test_pixel_noise_certifies_a_half_space_in_the_crops_own_frame():
    views, points = (View.whole(Image.new("RGB", (40, 40))),) * 2, (torch.full((4, 2), 20.0),) * 2
    sampler = pixel_sampler(brightness, 4, views, points, 0.25, seed=0)
    radius = 0.25 * certify(sampler, Smoothing(30_000), 5000).headline().radius
    assert 0.94 < radius / (0.4 / 2**0.5) < 1
    assert not torch.equal(sampler.draw(Stage.COUNT, 0, 99), sampler.draw(Stage.SELECTION, 0, 99))
