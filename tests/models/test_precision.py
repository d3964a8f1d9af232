"""The guarantee of precision, on simulated pairs whose true precision is known."""

import numpy as np
import pytest

from certmatch_models.calibration.precision import Outcome, fewest_pairs, thresholds, try_thresholds

POINTS = 10


def outcome(confidence, right):
    return Outcome(np.where(right, confidence, -1), np.where(right, -1, confidence))


def flawless(pairs):
    return [outcome(np.ones(POINTS), np.ones(POINTS, bool))] * pairs


def simulated(rng, pairs, precision, together):
    """Confidence says nothing, so every threshold has that precision. With `together`, a pair's matches are
    all right or all wrong."""
    right = np.broadcast_to(rng.random((pairs, 1 if together else POINTS)) < precision, (pairs, POINTS))
    return [outcome(*one) for one in zip(1 - rng.random((pairs, POINTS)) ** 8, right, strict=True)]


def passes(outcomes, precision=0.9, delta=0.05):
    return any(trial.passed for trial in try_thresholds(outcomes, precision, delta))


@pytest.mark.slow
@pytest.mark.parametrize(("pairs", "together"), [(20, True), (40, True), (40, False)])
def test_a_false_guarantee_is_no_more_frequent_than_delta(pairs, together):
    rng, delta = np.random.default_rng(0), 0.2
    runs = [simulated(rng, pairs, 0.799, together) for _ in range(300)]
    assert np.mean([passes(run, 0.8, delta) for run in runs]) <= delta
    # Believing the observed precision would fail this test.
    assert (
        np.mean([any(t.precision >= 0.8 for t in try_thresholds(run, 0.8, delta)) for run in runs])
        > 2 * delta
    )


def test_where_only_the_higher_thresholds_are_precise_the_lower_do_not_pass():
    rng, chosen = np.random.default_rng(0), []
    for _ in range(40):
        # A calibrated model: the precision above t is (1 + t) / 2, so 0.8 needs t = 0.6.
        confidence = rng.uniform(0.4, 1, (200, POINTS))
        outcomes = [outcome(one, rng.random(POINTS) < one) for one in confidence]
        chosen += [trial.threshold for trial in try_thresholds(outcomes, 0.8, 0.05) if trial.passed][:1]
    assert chosen.count(0.8) > 30
    assert 0.5 not in chosen


def test_the_fewest_pairs_are_enough_and_one_less_is_not():
    fewest = fewest_pairs(0.9, 0.05)
    assert (passes(flawless(fewest)), passes(flawless(fewest - 1))) == (True, False)
    assert 0.9**fewest < 0.05  # no valid test can do with less than this asks


def test_the_pairs_it_says_it_needs_are_enough_at_that_rate():
    half_trusted = outcome(np.arange(POINTS) % 2, np.ones(POINTS, bool))
    needed = min(trial.pairs_needed for trial in try_thresholds([half_trusted] * 5, 0.9, 0.05))
    assert (passes([half_trusted] * needed), passes([half_trusted] * (needed - 1))) == (True, False)


def test_trusting_nothing_proves_nothing():
    trials = try_thresholds([outcome(np.zeros(POINTS), np.ones(POINTS, bool))] * 500, 0.9, 0.05)
    assert [(one.passed, one.precision, one.pairs_needed) for one in trials] == [(False, None, None)] * 5
    assert thresholds(0.9) == [0.5, 0.75, 0.9, 0.97, 0.99]
