"""Fitting a model's confidence, on pairs that its matcher did not train on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from certmatch_models.calibration.logistic import Case, fit_logistic
from certmatch_models.catalogue.trust import ConfidenceWeights, Logistic
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.datasets.protocols import with_points_dropped, with_strays
from certmatch_models.training.evaluation.scores import found

FIRST_WEIGHTS: Logistic = {"odds": 0.5}
FIRMNESS, RELATED_FIRMNESS = 2.0, 1.0
VARIANT_EVERY = 4

Trials = Sequence[tuple[NetworkMatcher, Pair]]
"""Pairs, each with a matcher that trained on neither of its photos."""


def fit_confidence(
    trials: Trials, unrelated: list[Pair], prior: ConfidenceWeights | None, partial: bool, max_points: int
) -> ConfidenceWeights:
    """Every class weighs the same. Without `unrelated` pairs, `related` stays the prior's."""
    prior = prior or ConfidenceWeights(None, FIRST_WEIGHTS)
    sizes = Counter(pair.category for _, pair in trials)
    cases: dict[bool, list[Case]] = {False: [], True: []}
    alike: list[Case] = []
    for index, (matcher, pair) in enumerate(tqdm(trials, "judging", disable=None, leave=False)):
        weight = len(trials) / len(sizes) / sizes[pair.category]
        for variant, allow_unmatched in _variants(pair, index, partial):
            if max(len(variant.points_a), len(variant.points_b)) > max_points:
                continue
            prepared = matcher.prepare(pair.a, pair.b, allow_unmatched)
            signals = prepared.unguessed.signals(variant.points_a, variant.points_b)
            partners = prepared.match_once(variant.points_a, variant.points_b)
            if len(rows := np.flatnonzero(partners != UNMATCHED)):
                chosen = {name: values[rows, partners[rows]] for name, values in signals.of_pairs.items()}
                cases[allow_unmatched].append((chosen, found(partners, variant)[rows], weight))
            alike.append(_of_images(signals.of_images, True, weight))
    return ConfidenceWeights(
        _fit_related(alike, trials[0][0], unrelated, max_points) if unrelated else prior.related,
        fit_logistic(cases[False], prior.whole, FIRMNESS),
        fit_logistic(cases[True], prior.partial or prior.whole, FIRMNESS) if cases[True] else None,
    )


def _variants(pair: Pair, index: int, partial: bool) -> list[tuple[Pair, bool]]:
    """The pair as it is, and in turn as callers also bring it: with points missing, or with strays."""
    count, turn = len(pair.points_a), index % VARIANT_EVERY
    strayed = with_strays([pair], max(count * (1 + index % 3) // 4, 1), index)[0]
    variants = [(pair, False)]
    if turn == 0 and count > 3:
        variants.append((with_points_dropped([pair], count // 3)[0], False))
    if turn == 1:
        variants.append((with_strays([pair], max(count // 5, 1), index)[0], False))
    if partial and turn >= 1:
        variants.append((pair if turn == 1 else strayed, True))
    return variants


def _fit_related(
    alike: list[Case], matcher: NetworkMatcher, unrelated: list[Pair], max_points: int
) -> Logistic:
    """Related and unrelated pairs weigh the same."""
    weight, apart = sum(total for _, _, total in alike) / len(unrelated), []
    for pair in tqdm(unrelated, "unrelated pairs", disable=None, leave=False):
        signals = matcher.prepare(pair.a, pair.b).signals(
            pair.points_a[:max_points], pair.points_b[:max_points]
        )
        apart.append(_of_images(signals.of_images, False, weight))
    return fit_logistic(alike + apart, {}, RELATED_FIRMNESS)


def _of_images(signals: dict[str, np.ndarray], related: bool, weight: float) -> Case:
    return {name: value[None] for name, value in signals.items()}, np.array([related]), weight
