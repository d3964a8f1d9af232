"""Accuracy, certified accuracy and average certified radii. docs/benchmarks.md defines each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.certify.noise import PointNoise
from certmatch_models.certify.radii import SAMPLED_HALF_WIDTHS, NoisePair, marginal_radii, sampled_size
from certmatch_models.certify.samplers import MEMORY_BUDGET, Sampler, keypoint_sampler
from certmatch_models.certify.smoothing import Evidence, Smoothing, certify
from certmatch_models.datasets.instances import Pair
from certmatch_models.matchers.protocol import UNMATCHED, Matcher

RADIUS_KINDS = ("lower", "upper", "volume")
CURVE_RADII = np.arange(0, 20.25, 0.25)


def plain_match(matcher: Matcher, pair: Pair, allow_unmatched: bool = False) -> np.ndarray:
    match = matcher.prepare(pair.a, pair.b, allow_unmatched)
    return match(pair.points_a[None], pair.points_b[None])[0].cpu().numpy()


def found(partners: np.ndarray, pair: Pair) -> np.ndarray:
    """Which of a's points (n,) got their true partner."""
    return (partners == pair.truth.numpy()) & (partners != UNMATCHED)


def recall(partners: np.ndarray, pair: Pair) -> float:
    return found(partners, pair).sum() / int((pair.truth != UNMATCHED).sum())


def f1(partners: np.ndarray, pair: Pair) -> float:
    return (
        2
        * found(partners, pair).sum()
        / (int((pair.truth != UNMATCHED).sum()) + (partners != UNMATCHED).sum())
    )


def class_means(pairs: Sequence[Pair], scores: Iterable[float]) -> dict[str, float]:
    by_class = defaultdict(list)
    for pair, score in zip(pairs, scores, strict=True):
        by_class[pair.category].append(score)
    return {category: float(np.mean(values)) for category, values in by_class.items()}


def class_accuracies(matcher: Matcher, pairs: Sequence[Pair]) -> dict[str, float]:
    shown = tqdm(pairs, "matching", disable=None, leave=False)
    return class_means(pairs, (recall(plain_match(matcher, pair), pair) for pair in shown))


def accuracy(matcher: Matcher, pairs: Sequence[Pair]) -> float:
    """The share of true pairs found, averaged in each class and then over classes."""
    return float(np.mean(list(class_accuracies(matcher, pairs).values())))


def noises_for(pair: Pair, noise: DefaultNoise) -> NoisePair:
    n, m = len(pair.points_a), len(pair.points_b)
    sigma = noise.sigma(max(n, m))
    return PointNoise(sigma, noise.correlation, n), PointNoise(sigma, noise.correlation, m)


def run(sampler: Sampler, smoothing: Smoothing) -> Evidence:
    return certify(sampler, smoothing, sampler.batch_size(MEMORY_BUDGET["cpu"]))


@dataclass(frozen=True)
class CertifiedPair:
    pair: Pair
    noises: NoisePair
    evidence: Evidence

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


def certify_pair(
    matcher: Matcher, pair: Pair, noise: DefaultNoise, smoothing: Smoothing, seed: int
) -> CertifiedPair:
    noises, match = noises_for(pair, noise), matcher.prepare(pair.a, pair.b, smoothing.allow_unmatched)
    sampler = keypoint_sampler(match, (pair.points_a, pair.points_b), noises, seed)
    return CertifiedPair(pair, noises, run(sampler, smoothing))


def certify_pairs(
    matcher: Matcher, pairs: Sequence[Pair], noise: DefaultNoise, smoothing: Smoothing, seed: int = 0
) -> list[CertifiedPair]:
    shown = tqdm(pairs, "certifying", disable=None, leave=False)
    return [
        certify_pair(matcher, pair, noise, smoothing, seed * len(pairs) + i) for i, pair in enumerate(shown)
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
