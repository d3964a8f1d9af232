"""How far off an estimate may be: a distribution of its error, and a small network that predicts one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from certmatch_models.confidence.scorer import Scorer, Signals

COVERAGE = 0.9  # of an error radius


@dataclass(frozen=True)
class Errors:
    """Log-logistic: the log of each error is logistic, with that median and spread, each (k,)."""

    log_median: np.ndarray
    spread: np.ndarray

    def within(self, tolerance: float) -> np.ndarray:
        """The probability of an error no greater."""
        return np.nan_to_num(expit((np.log(tolerance) - self.log_median) / self.spread))

    @property
    def radius(self) -> np.ndarray:
        return np.exp(self.log_median + logit(COVERAGE) * self.spread)

    def times(self, factor: np.ndarray | float) -> "Errors":
        return replace(self, log_median=self.log_median + np.log(factor))

    def at_least(self, median: float) -> "Errors":
        return replace(self, log_median=np.maximum(self.log_median, np.log(median)))


@dataclass(frozen=True)
class ErrorModel:
    median: Scorer  # their log odds are the log of the median and of the spread
    spread: Scorer

    def __call__(self, signals: Signals) -> Errors:
        return Errors(self.median.log_odds(signals), np.exp(self.spread.log_odds(signals)))

    def weights(self, name: str) -> dict[str, np.ndarray]:
        return self.median.weights(f"{name}.median") | self.spread.weights(f"{name}.spread")

    @classmethod
    def from_weights(cls, weights: dict[str, np.ndarray], name: str) -> "ErrorModel":
        return cls(*(Scorer.from_weights(weights, f"{name}.{part}") for part in ("median", "spread")))
