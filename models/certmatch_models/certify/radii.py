"""The paper's measures of a certified region, for comparing models. smoothing.py has the guaranteed radii."""

from dataclasses import dataclass
from math import exp, lgamma, pi, sqrt

import numpy as np

from certmatch_models.certify.noise import NoisePair, PointNoise, Stage

SAMPLED_SHIFTS, SHIFTS_AT_ONCE = 1000, 100
SAMPLED_HALF_WIDTHS = (0.25, 0.5, 1.0)
NEGLIGIBLE = 1e-15


@dataclass(frozen=True)
class MarginalRadii:
    """L2 budgets in pixels, each shared by all of one image's points, with the other image's held still.

    Only `lower` holds in every direction. `volume` is the paper's proxy and no guarantee.
    """

    lower: float
    upper: float
    volume: float


def marginal_radii(radius: float, noise: PointNoise) -> MarginalRadii:
    """CR-OSRS Eq. 13 to 15, over the 2n eigenvalues of the covariance."""
    scales = noise.scales
    unit_ball = sqrt(pi) * exp(-lgamma(noise.points + 1) / (2 * noise.points))
    return MarginalRadii(
        radius * float(scales.min()), radius * float(scales.max()), radius * unit_ball * noise.mean_scale
    )


def shift_norm(shifts: tuple[np.ndarray, np.ndarray], noises: NoisePair) -> np.ndarray:
    """Shifts (..., n, 2) and (..., m, 2) in pixels to their length (...). Below R they are certified."""
    a, b = (
        np.square(noise.whiten(shift)).sum(axis=(-2, -1)) for shift, noise in zip(shifts, noises, strict=True)
    )
    return np.sqrt(a + b)


def sampled_size(radius: float, noises: NoisePair, seed: int) -> dict[float, float]:
    """For each half width w, in sigmas: the certified share of shifts uniform on [-w, w] (Sec. 4.4)."""
    if _chance_of_a_certified_shift(radius / min(SAMPLED_HALF_WIDTHS), noises) < NEGLIGIBLE:
        return dict.fromkeys(SAMPLED_HALF_WIDTHS, 0.0)
    generators = [
        np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(Stage.SAMPLED_SIZE, side, 0)))
        for side in (0, 1)
    ]

    def some_norms() -> np.ndarray:
        a, b = (
            generator.uniform(-noise.sigma, noise.sigma, (SHIFTS_AT_ONCE, noise.points, 2))
            for generator, noise in zip(generators, noises, strict=True)
        )
        return shift_norm((a, b), noises)

    norms = np.concatenate([some_norms() for _ in range(SAMPLED_SHIFTS // SHIFTS_AT_ONCE)])
    return {width: float(np.mean(norms * width < radius)) for width in SAMPLED_HALF_WIDTHS}


def _chance_of_a_certified_shift(radius: float, noises: NoisePair) -> float:
    """At most, for a half width of one sigma: Hoeffding's bound on its squares, whose mean is 1 / 3."""
    count = 2 * sum(noise.points for noise in noises)
    longest = radius * max(float(noise.scales.max()) / noise.sigma for noise in noises)
    return exp(-2 * max(count / 3 - longest**2, 0) ** 2 / count)
