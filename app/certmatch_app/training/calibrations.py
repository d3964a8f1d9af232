"""The searches and the fit that `calibrate` and `train --from` run. Each says what its figure rests on, and
keeps the old value where that is too little."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace

from certmatch_app.training.certifiers import certifier_for
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.trust import ConfidenceWeights
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.protocol import Matcher, PixelMatcher
from certmatch_models.training.confidence_fit import fit_confidence
from certmatch_models.training.datasets.instances import Instance, Pair
from certmatch_models.training.datasets.protocols import unrelated_pairs, warp_pairs, with_b_rotated
from certmatch_models.training.held_out import (
    TooThin,
    digests,
    pairs_among,
    photos_of,
    require_enough,
    some_of_each_class,
)
from certmatch_models.training.noise_search import OBJECTIVES, Search

FEW_PAIRS = 20  # for dense points and for pixels, where a sample costs far more
CONFIDENCE_FACTOR = 10  # a pair costs the fit so little that it takes that many times the pairs
ROTATED_EVERY = 16

Trials = list[tuple[Matcher, Pair]]


@dataclass(frozen=True)
class Subject:
    """A model, and for each data set the objects on which it may be measured."""

    loaded: LoadedModel
    objects: list[list[Instance]]

    @property
    def pool(self) -> list[Instance]:
        return some_of_each_class([instance for one in self.objects for instance in one])


def photos_used(subjects: Sequence[Subject]) -> set[str]:
    return digests([instance for subject in subjects for instance in subject.pool])


def keypoint_noise(subjects: Sequence[Subject], old: DefaultNoise, arguments: Namespace) -> DefaultNoise:
    """One sigma for the data's own point count, and one for each of --dense. b is searched on the first."""
    search = _search(class_trials(subjects, arguments.pairs, arguments.seed), arguments)
    try:
        require_enough(search.pairs)
        sigmas = {search.points: search.steady_sigma()}
    except TooThin as reason:
        print(f"The noise is kept as it was: {reason}.")
        return old
    print(f"Sigma for {search.points} points: {sigmas[search.points]}, from {rests_on(search.pairs)}.")
    correlation = search.correlation(sigmas[search.points])
    for count in _dense_counts(subjects, arguments):
        dense = _search(
            _warp_trials(subjects, min(FEW_PAIRS, arguments.pairs), count, arguments.seed), arguments
        )
        try:
            require_enough(dense.pairs)
            if dense.points not in sigmas:
                sigmas[dense.points] = dense.steady_sigma()
                print(
                    f"Sigma for {dense.points} points: {sigmas[dense.points]}, from {len(dense.pairs)} warps."
                )
        except TooThin as reason:
            print(f"No sigma for {count} points: {reason}.")
    counts = tuple(sorted(sigmas))
    return DefaultNoise(counts, tuple(sigmas[count] for count in counts), correlation, old.pixel_sigma)


def pixel_noise(subjects: Sequence[Subject], old: DefaultNoise, arguments: Namespace) -> DefaultNoise:
    for subject in subjects:
        if not isinstance(subject.loaded.matcher, PixelMatcher):
            raise ValueError(f"{subject.loaded.model.name} cannot be certified against pixel noise")
    search = _search(class_trials(subjects, min(FEW_PAIRS, arguments.pairs), arguments.seed), arguments)
    try:
        require_enough(search.pairs)
        sigma = replace(search, samples=max(arguments.samples // 10, 1)).pixel_sigma()
    except TooThin as reason:
        print(f"The pixel sigma is kept as it was: {reason}.")
        return old
    print(f"Pixel sigma: {sigma}, from {rests_on(search.pairs)}.")
    return replace(old, pixel_sigma=sigma)


def confidence(
    subjects: Sequence[Subject], prior: ConfidenceWeights | None, arguments: Namespace
) -> ConfidenceWeights | None:
    """Where there are several data sets, the model is meant for any object. It is then also fitted on rotated
    objects, and `related` on objects from different sets."""
    count, seed = arguments.pairs * CONFIDENCE_FACTOR, arguments.seed
    trials = class_trials(subjects, count, seed)
    try:
        require_enough([pair for _, pair in trials])
    except TooThin as reason:
        print(f"No confidence is fitted: of what the model did not train on, {reason}.")
        return None
    pools = [set(subject.pool) for subject in subjects]
    sets = zip(*(subject.objects for subject in subjects), strict=True)
    objects = [[i for part, pool in zip(one, pools, strict=True) for i in part if i in pool] for one in sets]
    unrelated = unrelated_pairs(objects, count // 4, seed)
    if unrelated:
        chosen = trials[::ROTATED_EVERY]
        rotated = with_b_rotated([pair for _, pair in chosen], seed)
        trials += [(matcher, pair) for (matcher, _), pair in zip(chosen, rotated, strict=True)]
    for corners in _dense_counts(subjects, arguments):
        trials += _warp_trials(subjects, min(FEW_PAIRS, arguments.pairs), corners, seed)
    judged = [(matcher, pair) for matcher, pair in trials if isinstance(matcher, NetworkMatcher)]
    if len(judged) < len(trials):
        raise ValueError("a plug-in brings its own confidence (see docs/matchers.md), and dense takes otgm's")
    abilities = subjects[0].loaded.model.abilities
    fitted = fit_confidence(judged, unrelated, prior, abilities.allow_unmatched, abilities.max_points)
    also = f", and {len(unrelated)} unrelated pairs" if unrelated else ""
    print(f"Confidence: fitted on {rests_on([pair for _, pair in trials])}{also}.")
    return fitted


def class_trials(subjects: Sequence[Subject], count: int, seed: int) -> Trials:
    share = -(-count // len(subjects))
    return [(one.loaded.matcher, pair) for one in subjects for pair in pairs_among(one.pool, share, seed)]


def rests_on(pairs: Sequence[Pair]) -> str:
    return f"{len(pairs)} pairs of {len(photos_of(pairs))} photos"


def _warp_trials(subjects: Sequence[Subject], count: int, corners: int, seed: int) -> Trials:
    trials = []
    for subject in subjects:
        photos = subject.pool[:: max(len(subject.pool) * len(subjects) // count, 1)]
        pairs = warp_pairs(photos, seed, corners)
        trials += [(subject.loaded.matcher, pair) for pair in pairs if len(pair.points_a) > 1]
    return trials


def _dense_counts(subjects: Sequence[Subject], arguments: Namespace) -> list[int]:
    return [count for count in arguments.dense if count <= subjects[0].loaded.model.abilities.max_points]


def _search(trials: Trials, arguments: Namespace) -> Search:
    pairs, objective = [pair for _, pair in trials], OBJECTIVES[arguments.objective]
    return Search(certifier_for(trials), pairs, arguments.samples, arguments.seed, objective)
