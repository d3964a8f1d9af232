"""The search for a model's noise, on validation pairs and common random numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import sqrt

import numpy as np
from tqdm import tqdm

from certmatch.request import Noise, Options
from certmatch_models.certify.smoothing import Smoothing, clopper_pearson, joint_radius, mahalanobis_radius
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.evaluation.scores import CertifiedPair, Certifier, certify_pairs, recall
from certmatch_models.training.held_out import TooThin, photos_of

KAPPA = 1 / 200
SIGMA_STEP, SIGMA_RANGE = 2**0.25, (0.1, 24)
CORRELATIONS = (0.025, 0.05, 0.1, 0.2)
PIXEL_SIGMAS = (0.25, 0.5, 0.75)
CHECK_FOLDS = 5
WIDEST_SPREAD = 1.9  # leaving out a fold of the photos may move the best sigma by that factor

Objective = Callable[[CertifiedPair], float]


def projected_radius(result: CertifiedPair) -> float:
    """The R that this share of agreement would give at the default k; 0 for an abstention."""
    evidence, default = result.evidence, Smoothing()
    count = round(evidence.headline().count / evidence.samples * default.samples)
    return mahalanobis_radius(clopper_pearson(count, default.samples, default.alpha)) or 0.0


def guaranteed_radius(result: CertifiedPair) -> float:
    """The joint radius, times the share of the core that is right, so that a hard class still has a say."""
    return joint_radius(projected_radius(result), result.noises) * recall(result.evidence.core, result.pair)


def paper_volume(result: CertifiedPair) -> float:
    """CR-OSRS's Eq. 10. It rewards a correlation, which shrinks the radius that is guaranteed."""
    size = projected_radius(result) * result.core_is_right * sum(noise.mean_scale for noise in result.noises)
    return size + KAPPA * result.noises[0].correlation


OBJECTIVES = {"guaranteed": guaranteed_radius, "paper": paper_volume}


def probing(samples: int, selection_samples: int, noise: Noise, seed: int) -> Options:
    """Not validated: a search reads only the share of agreement, so it may use too few samples to certify."""
    return Options.model_construct(
        samples=samples, selection_samples=selection_samples, noise=noise, seed=seed
    )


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


@dataclass(frozen=True)
class Search:
    certifier: Certifier
    pairs: Sequence[Pair]
    samples: int = 100
    seed: int = 0
    objective: Objective = guaranteed_radius

    @property
    def points(self) -> int:
        return round(np.median([len(pair.points_a) for pair in self.pairs]))

    def scores(self, sigma: float, correlation: float = 0.0) -> np.ndarray:
        """For each pair."""
        noise = Noise(sigma=sigma, correlation=correlation)
        options = probing(self.samples, max(self.samples // 5, 1), noise, self.seed)
        scores = np.array([self.objective(one) for one in certify_pairs(self.certifier, self.pairs, options)])
        tqdm.write(f"sigma {sigma:.2f}, b {correlation:g}: {scores.mean():.3f} on {len(scores)} pairs")
        return scores

    def sigma(self, tried: dict[float, np.ndarray] | None = None) -> float:
        """`tried` gets the scores of each sigma on the way."""
        record = {} if tried is None else tried
        return climb(
            lambda one: float(record.setdefault(one, self.scores(one)).mean()), min(50 / self.points, 8)
        )

    def steady_sigma(self) -> float:
        """Raises TooThin unless the answer survives leaving photos out."""
        tried: dict[float, np.ndarray] = {}
        sigma, photos = self.sigma(tried), sorted(photos_of(self.pairs))
        if not tried[sigma].any():
            raise TooThin(f"at no sigma was any of the {len(self.pairs)} pairs certified and right")
        answers = [sigma]
        for fold in range(CHECK_FOLDS):
            kept = np.array([photos_of([pair]).isdisjoint(photos[fold::CHECK_FOLDS]) for pair in self.pairs])
            answers.append(max(tried, key=lambda one: tried[one][kept].sum()))
        if max(answers) > WIDEST_SPREAD * min(answers):
            raise TooThin(
                f"leaving some photos out moves the best sigma from {min(answers)} to {max(answers)}"
            )
        return sigma

    def correlation(self, sigma: float) -> float:
        """b costs the guaranteed radius about 2b of itself, so even by the paper's objective it must win by
        two standard errors."""
        if self.objective is guaranteed_radius:
            return 0.0
        baseline = self.scores(sigma)
        gains = {correlation: self.scores(sigma, correlation) - baseline for correlation in CORRELATIONS}
        clear = {
            b: gain.mean() for b, gain in gains.items() if gain.mean() > 2 * gain.std() / sqrt(len(gain))
        }
        return max(clear, key=lambda b: clear[b], default=0.0)

    def pixel_sigma(self) -> float:
        """CR-OSRS's Eq. 25, with the share of the core that is right in place of all or nothing."""

        def score(sigma: float) -> float:
            options = probing(self.samples, 1, Noise(on="pixels", sigma=sigma), self.seed)
            results = certify_pairs(self.certifier, self.pairs, options)
            mean = np.mean([projected_radius(one) * recall(one.evidence.core, one.pair) for one in results])
            tqdm.write(f"pixel sigma {sigma}: {sigma * mean:.3f} on {len(results)} pairs")
            return float(sigma * mean)

        scores = {sigma: score(sigma) for sigma in PIXEL_SIGMAS}
        if not any(scores.values()):
            raise TooThin(f"at no pixel sigma was any of the {len(self.pairs)} pairs certified and right")
        return max(scores, key=lambda sigma: scores[sigma])
