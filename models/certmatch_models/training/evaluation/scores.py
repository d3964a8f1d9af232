"""Accuracy, certified accuracy and average certified radii. docs/benchmarks.md defines each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from certmatch.request import Options
from certmatch_models.certify.noise import NoisePair
from certmatch_models.certify.radii import SAMPLED_HALF_WIDTHS, marginal_radii, sampled_size
from certmatch_models.certify.smoothing import Evidence
from certmatch_models.matchers.prepared import prepared_by
from certmatch_models.matchers.protocol import UNMATCHED, Matcher
from certmatch_models.training.datasets.instances import Pair

RADIUS_KINDS = ("lower", "upper", "volume")
CURVE_RADII = np.arange(0, 20.25, 0.25)


def plain_match(matcher: Matcher, pair: Pair, allow_unmatched: bool = False) -> np.ndarray:
    return prepared_by(matcher, (pair.a, pair.b), allow_unmatched).match_once(pair.points_a, pair.points_b)


def found(partners: np.ndarray, pair: Pair) -> np.ndarray:
    """Which of a's points (n,) got their true partner."""
    return (partners == pair.truth.numpy()) & (partners != UNMATCHED)


def recall(partners: np.ndarray, pair: Pair) -> float:
    return found(partners, pair).sum() / int((pair.truth != UNMATCHED).sum())


def class_means(pairs: Sequence[Pair], scores: Iterable[float]) -> dict[str, float]:
    by_class = defaultdict(list)
    for pair, score in zip(pairs, scores, strict=True):
        by_class[pair.category].append(score)
    return {category: float(np.mean(values)) for category, values in by_class.items()}


def class_accuracies(matcher: Matcher, pairs: Sequence[Pair]) -> dict[str, float]:
    shown = tqdm(pairs, "matching", disable=None, leave=False)
    return class_means(pairs, (recall(plain_match(matcher, pair), pair) for pair in shown))


@dataclass(frozen=True)
class CertifiedPair:
    pair: Pair
    evidence: Evidence
    point_noises: NoisePair | None  # None under pixel noise

    @property
    def noises(self) -> NoisePair:
        assert self.point_noises, "only keypoint noise has radii for points"
        return self.point_noises

    @property
    def core_is_right(self) -> bool:
        return bool((self.evidence.core == self.pair.truth.numpy()).all())

    @property
    def radius(self) -> float:
        """R, or 0 for an abstention or a wrong core."""
        return (self.evidence.headline().radius or 0) * self.core_is_right

    def radii(self, kind: str) -> list[float]:
        return [getattr(marginal_radii(self.radius, noise), kind) for noise in self.noises]

    @property
    def certified_and_right(self) -> float:
        """The share of true pairs that have a certificate of their own."""
        certified = [self.evidence.match(point).radius is not None for point in self.evidence.matched]
        return found(self.evidence.core, self.pair)[self.evidence.matched][certified].sum() / int(
            (self.pair.truth != UNMATCHED).sum()
        )


Certifier = Callable[[Pair, Options], CertifiedPair]
"""The engine, bound to one matcher and its default noise."""


def certify_pairs(certifier: Certifier, pairs: Sequence[Pair], options: Options) -> list[CertifiedPair]:
    """Each pair gets a seed of its own, made from the options' seed, or from 0."""
    first_seed, shown = (options.seed or 0) * len(pairs), tqdm(pairs, "certifying", disable=None, leave=False)
    return [
        certifier(pair, options.model_copy(update={"seed": seed}))
        for seed, pair in enumerate(shown, first_seed)
    ]


def certified_scores(results: Sequence[CertifiedPair]) -> dict[str, Any]:
    def mean(score: Callable[[CertifiedPair], Any]) -> Any:
        return np.mean([score(result) for result in results], axis=0).tolist()

    def curve(kind: str) -> list[float]:
        return mean(lambda one: (one.radius > 0) & (min(one.radii(kind)) >= CURVE_RADII))

    def acr(kind: str) -> float:
        return mean(lambda one: np.prod(one.radii(kind)))

    curves = {kind: curve(kind) for kind in RADIUS_KINDS}
    sampled = mean(lambda one: list(sampled_size(one.radius, one.noises, 0).values()))
    return {
        "pairs": len(results),
        "certified_accuracy": {
            f"{r:g}": curves["lower"][int(np.searchsorted(CURVE_RADII, r))] for r in (0, 1, 2, 4, 8)
        },
        "mean_lower_radius": mean(lambda one: min(one.radii("lower"))),
        "acr": {kind: acr(kind) for kind in RADIUS_KINDS},
        "matches_certified_and_right": mean(lambda one: one.certified_and_right),
        "sampled_size": dict(zip(map(str, SAMPLED_HALF_WIDTHS), sampled, strict=True)),
        "curves": {"radius": CURVE_RADII.tolist(), **curves},
    }
