"""The search for a model's noise (CR-OSRS Eq. 10 and 25), on validation pairs and common random numbers."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import sqrt

import numpy as np
from tqdm import tqdm

from certmatch.request import Noise, Options
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.certify.bounds import clopper_pearson, mahalanobis_radius
from certmatch_models.certify.smoothing import Evidence, Smoothing
from certmatch_models.datasets.instances import Pair
from certmatch_models.evaluation.scores import Certifier, certify_pairs

KAPPA = 1 / 200
SIGMA_STEP, SIGMA_RANGE = 2**0.25, (0.1, 24)
CORRELATIONS = (0.025, 0.05, 0.1, 0.2)
PIXEL_SIGMAS = (0.25, 0.5, 0.75)


def projected_radius(evidence: Evidence, pair: Pair) -> float:
    """The R that this share of agreement would give at the default k; 0 for an abstention or a wrong core."""
    if (evidence.core != pair.truth.numpy()).any():
        return 0.0
    default = Smoothing()
    count = round(evidence.headline().count / evidence.samples * default.samples)
    return mahalanobis_radius(clopper_pearson(count, default.samples, default.alpha)) or 0.0


def probing(samples: int, selection_samples: int, noise: Noise, seed: int) -> Options:
    """Not validated: a search reads only the share of agreement, so it may use too few samples to certify."""
    return Options.model_construct(
        samples=samples, selection_samples=selection_samples, noise=noise, seed=seed
    )


def objective(
    certifier: Certifier,
    pairs: Sequence[Pair],
    samples: int,
    seed: int,
    sigma: float,
    correlation: float = 0.0,
) -> np.ndarray:
    """Eq. 10 for each pair."""
    noise = Noise(sigma=sigma, correlation=correlation)
    results = certify_pairs(certifier, pairs, probing(samples, max(samples // 5, 1), noise, seed))
    sizes = [
        projected_radius(one.evidence, one.pair) * sum(n.mean_scale for n in one.noises) for one in results
    ]
    tqdm.write(f"sigma {sigma:.2f}, b {correlation:g}: {np.mean(sizes):.3f}")
    return np.array(sizes) + KAPPA * correlation


def climb(score: Callable[[float], float], start: float) -> float:
    """The best sigma on a geometric ladder, walking each way until two rungs in a row bring no gain."""
    score, best = cache(score), 0
    for direction in (-1, 1):
        rung = best + direction
        while abs(rung - best) <= 2 and SIGMA_RANGE[0] <= start * SIGMA_STEP**rung <= SIGMA_RANGE[1]:
            challenger, holder = (score(round(start * SIGMA_STEP**step, 2)) for step in (rung, best))
            # With nothing certified yet, only a smaller sigma can help.
            if challenger > holder or (holder == 0 and direction < 0):
                best = rung
            rung += direction
    return round(start * SIGMA_STEP**best, 2)


def search_sigma(certifier: Certifier, pairs: Sequence[Pair], samples: int, seed: int, start: float) -> float:
    return climb(lambda sigma: float(objective(certifier, pairs, samples, seed, sigma).mean()), start)


def search_correlation(
    certifier: Certifier, pairs: Sequence[Pair], samples: int, seed: int, sigma: float
) -> float:
    """b costs the guaranteed radius about 2b of itself, so it must win by two standard errors."""
    score = partial(objective, certifier, pairs, samples, seed, sigma)
    baseline = score(0.0)
    gains = {correlation: score(correlation) - baseline for correlation in CORRELATIONS}
    clear = {b: gain.mean() for b, gain in gains.items() if gain.mean() > 2 * gain.std() / sqrt(len(gain))}
    return max(clear, key=lambda b: clear[b], default=0.0)


def search_pixel_sigma(certifier: Certifier, pairs: Sequence[Pair], samples: int, seed: int) -> float:
    def score(sigma: float) -> float:
        radii, noise = [], Noise(on="pixels", sigma=sigma)
        for index, pair in enumerate(tqdm(pairs, f"pixel sigma {sigma}", disable=None, leave=False)):
            evidence = certifier(pair, probing(samples, 1, noise, seed + index)).evidence
            radii.append(sigma * projected_radius(evidence, pair))
        tqdm.write(f"pixel sigma {sigma}: {np.mean(radii):.3f}")
        return float(np.mean(radii))

    return max(PIXEL_SIGMAS, key=score)


def search_noise(
    certifier: Certifier, pair_sets: Sequence[Sequence[Pair]], samples: int = 100, seed: int = 0
) -> DefaultNoise:
    """One sigma for each set's typical point count. b is searched on the first set, and serves all."""
    sigmas: dict[int, float] = {}
    for pairs in pair_sets:
        count = round(np.median([len(pair.points_a) for pair in pairs]))
        if count not in sigmas:
            sigmas[count] = search_sigma(certifier, pairs, samples, seed, min(50 / count, 8))
    correlation = search_correlation(certifier, pair_sets[0], samples, seed, next(iter(sigmas.values())))
    counts = tuple(sorted(sigmas))
    return DefaultNoise(counts, tuple(sigmas[count] for count in counts), correlation)
