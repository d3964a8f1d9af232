"""The bound for a job that may stop early, where Clopper and Pearson's would not be valid."""

from math import log

from scipy.optimize import brentq
from scipy.special import betaln, xlog1py, xlogy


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
