"""`calibrate --precision`: the test of calibration/precision.py, on the caller's labelled pairs."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from certmatch.request import Options
from certmatch_app.training.certifiers import certifier_of
from certmatch_models.calibration.precision import Outcome, Trial, fewest_pairs, try_thresholds
from certmatch_models.catalogue.entries import SCENE_MODEL, shipped
from certmatch_models.catalogue.trust import (
    GUARANTEE_ALPHA,
    GUARANTEE_SAMPLES,
    GUARANTEE_SELECTION,
    Guarantee,
)
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.training.datasets.layouts import Dataset
from certmatch_models.training.datasets.protocols import disjoint_pairs
from certmatch_models.training.evaluation.scores import CertifiedPair, certify_pairs, found, plain_match
from certmatch_models.training.held_out import CALIBRATED_ON, digests, in_content_order, not_trained_on


def prove_precision(loaded: LoadedModel, datasets: list[Dataset], arguments: Namespace) -> Guarantee | None:
    """Prints what it found, and where that proves nothing, what it would take."""
    matcher, description, name = loaded.matcher, loaded.model.description, loaded.model.name
    if not isinstance(matcher, NetworkMatcher) or matcher.confidence is None:
        raise ValueError(f"{name} has no confidence to put a threshold on; run calibrate --confidence first")
    record, everything, fresh = description.training, [], []
    for dataset in datasets:
        instances = list(dict.fromkeys(one for split in dataset.splits.values() for one in split))
        everything += instances
        fresh += not_trained_on(record, dataset, instances)
    calibrated_on = set(record.get(CALIBRATED_ON, []))
    fresh = [one for one in fresh if one.digest not in calibrated_on]
    if seen := len(digests(everything) - digests(fresh)):
        print(f"{seen} photos are left out, because {name} was trained or calibrated on them.")
    groups = [group for group in {one.digest: one.group for one in fresh}.values() if group]
    if len(set(groups)) < len(groups):
        print("Photos share groups, so a guarantee covers further photos of those groups, and no others.")

    pairs = disjoint_pairs(in_content_order(fresh), arguments.seed)
    precision, delta = arguments.precision, arguments.delta
    options = Options(
        samples=GUARANTEE_SAMPLES,
        selection_samples=GUARANTEE_SELECTION,
        alpha=GUARANTEE_ALPHA,
        seed=arguments.seed,
    )
    results = certify_pairs(certifier_of(matcher, description.noise), pairs, options)
    trials = try_thresholds([_outcome(matcher, one) for one in results], precision, delta) if pairs else []
    print(f"{len(pairs)} pairs, with no photo in two of them.")
    for trial in trials:
        right = "" if trial.precision is None else f", {trial.precision:.1%} of them right"
        outcome = "; passes" * trial.passed
        print(f"  at {trial.threshold:g}: {trial.trusted:.1%} of points trusted{right}{outcome}")
    if passed := [trial for trial in trials if trial.passed]:
        threshold = passed[0].threshold
        print(f"A confidence of {threshold:g} guarantees a precision of {precision:g}, at delta {delta:g}.")
        data = ", ".join("/".join(Path(source).resolve().parts[-2:]) for source in arguments.data)
        return Guarantee(threshold, precision, delta, len(pairs), data, shipped(SCENE_MODEL).weights_hash)
    print(f"No guarantee, and nothing is stored. {_what_it_takes(trials, len(pairs), precision, delta)}")
    return None


def _outcome(matcher: NetworkMatcher, result: CertifiedPair) -> Outcome:
    """The worst of what a job could return. A wrong pair counts whether or not it is matched or certified; a
    right one only if the plain match holds it, and so few samples certify it."""
    pair, evidence = result.pair, result.evidence
    confidence, _ = matcher.prepare(pair.a, pair.b).confidences(pair.points_a, pair.points_b)
    rows, truth = np.arange(len(pair.truth)), pair.truth.numpy()
    certified = np.array([evidence.match(point).radius is not None for point in rows.tolist()])
    counted = found(evidence.core, pair) & found(plain_match(matcher, pair), pair) & certified
    right = np.where(counted, confidence[rows, truth], -1)
    confidence[rows, truth] = -1
    return Outcome(right, confidence.max(axis=1))


def _what_it_takes(trials: list[Trial], pairs: int, precision: float, delta: float) -> str:
    if needed := min((trial.pairs_needed for trial in trials if trial.pairs_needed), default=None):
        return (
            f"{pairs} pairs are too few: at this rate it needs about {needed} pairs, or {2 * needed} photos."
        )
    fewest = fewest_pairs(precision, delta)
    least = f"Even with every match trusted and right, it needs {fewest} pairs, or {2 * fewest} photos."
    if not trials:
        return f"There are too few pairs. {least}"
    return f"No threshold was that precise, so ask for less, or fine-tune with train --from. {least}"
