"""Confidence bounds on a probability, from `count` successes in `samples` trials."""

from fractions import Fraction
from math import ceil, log

from scipy.optimize import brentq
from scipy.special import betaincinv, betaln, ndtri, xlog1py, xlogy


def required_matches(similarity: float, core_size: int) -> int:
    """ceil(s * |core|), with s as the decimal that was typed: in floats, 0.56 * 25 is over 14."""
    return ceil(Fraction(str(similarity)) * core_size)


def clopper_pearson(count: int, samples: int, alpha: float) -> float:
    """One-sided lower bound. Valid only if `samples` was fixed beforehand."""
    return float(betaincinv(count, samples - count + 1, alpha)) if count else 0.0


def confidence_sequence(count: int, samples: int, alpha: float) -> float:
    """A lower bound that holds at every sample count at once, and so after any stopping rule.

    Against the true p, the likelihood ratio of the Beta(1/2, 1/2) mixture is a martingale that starts at
    1. By Ville's inequality it ever reaches 1 / alpha with probability at most alpha (Robbins, 1970).
    The bound is the p below count / samples at which it equals 1 / alpha. The same event bounds p from
    above: 1 - confidence_sequence(samples - count, ...).
    """
    threshold = betaln(count + 0.5, samples - count + 0.5) - betaln(0.5, 0.5) + log(alpha)

    def excess(p: float) -> float:
        return float(threshold - xlogy(count, p) - xlog1py(samples - count, -p))

    smallest, tolerance = 1e-12, 1e-13
    if not count or excess(smallest) <= 0:
        return 0.0
    return float(brentq(excess, smallest, count / samples, xtol=tolerance)) - 2 * tolerance


def mahalanobis_radius(p_lower: float) -> float | None:
    """R, or None for an abstention."""
    return float(ndtri(p_lower)) if p_lower > 0.5 else None
