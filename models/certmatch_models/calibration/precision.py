"""A threshold of confidence whose precision is guaranteed: Learn then Test (Angelopoulos et al., 2021).

With an error share e, a pair's loss is (wrong trusted matches - e * trusted matches) / points. If its mean is
below 0, fewer than e of the trusted matches are wrong. Each threshold is tested by betting against the loss:
were its mean 0 or more, the stake would grow 1/delta-fold with probability at most delta, by Markov's
inequality.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log, log1p

import numpy as np

# The thresholds allow these multiples of the error share. They are fixed before any label is seen.
ERROR_MULTIPLES = (0.1, 0.3, 1, 2.5, 5)
LOWEST_THRESHOLD = 0.5
BOLDNESS = 0.95  # the share of the stake that a pair with every match trusted and wrong costs


@dataclass(frozen=True)
class Outcome:
    """One pair of images. For each point of a (n,), a confidence, or -1 where there is no such match."""

    right: np.ndarray  # of the match with its true partner
    wrong: np.ndarray  # the highest of any wrong match that a job might return

    def counts(self, threshold: float) -> tuple[float, float]:
        """The shares of points with a wrong trusted match, and with any trusted match."""
        wrong = self.wrong >= threshold
        return float(wrong.mean()), float((wrong | (self.right >= threshold)).mean())


@dataclass(frozen=True)
class Trial:
    threshold: float
    trusted: float  # the share of points
    precision: float | None  # as observed
    passed: bool
    pairs_needed: int | None  # at this rate; None if the precision falls short


def thresholds(precision: float) -> list[float]:
    steps = (round(1 - multiple * (1 - precision), 4) for multiple in ERROR_MULTIPLES)
    return sorted({max(step, LOWEST_THRESHOLD) for step in steps})


def fewest_pairs(precision: float, delta: float) -> int:
    """With every match trusted and right."""
    return ceil(log(len(thresholds(precision)) / delta) / log1p(BOLDNESS * (1 - precision) / precision))


def try_thresholds(outcomes: Sequence[Outcome], precision: float, delta: float) -> list[Trial]:
    """Of independent pairs, lowest threshold first. The chance that any passes which is not so precise is at
    most delta."""
    tried = thresholds(precision)
    wrong, trusted = np.array([[one.counts(t) for one in outcomes] for t in tried]).transpose(2, 0, 1)
    growth = np.log1p(-BOLDNESS / precision * (wrong - (1 - precision) * trusted)).sum(axis=1)
    # Holm's correction: each threshold that passes leaves its share of delta to the others.
    passed = np.zeros(len(tried), bool)
    for rank, index in enumerate(np.argsort(-growth)):
        if growth[index] < log((len(tried) - rank) / delta):
            break
        passed[index] = True
    return [
        Trial(
            threshold,
            float(trusted[i].mean()),
            float(1 - wrong[i].sum() / trusted[i].sum()) if trusted[i].any() else None,
            bool(passed[i]),
            ceil(len(outcomes) * log(len(tried) / delta) / growth[i]) if growth[i] > 0 else None,
        )
        for i, threshold in enumerate(tried)
    ]
