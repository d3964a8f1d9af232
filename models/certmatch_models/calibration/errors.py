"""How far off an estimate may be: a distribution of its error, and a small network that predicts one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from certmatch_models.calibration.scorer import Scorer, Signals

COVERAGE = 0.9  # of an error radius
MOST_LOG_SPREAD = 4


@dataclass(frozen=True)
class Errors:
    """With the probability `mass` an error is log-logistic, with that median and spread. Otherwise the
    estimate is plainly wrong, and its error may be anything. Each is (k,), or one number."""

    log_median: np.ndarray
    spread: np.ndarray
    mass: np.ndarray | float = 1.0

    def within(self, tolerance: np.ndarray | float) -> np.ndarray:
        """The probability of an error no greater."""
        return np.nan_to_num(self.mass * expit((np.log(tolerance) - self.log_median) / self.spread))

    @property
    def radius(self) -> np.ndarray:
        """Within which it is with the probability COVERAGE. Infinite if there is no such."""
        return np.exp(self.log_median + logit(COVERAGE / np.maximum(self.mass, COVERAGE)) * self.spread)

    def times(self, factor: np.ndarray | float) -> "Errors":
        return replace(self, log_median=self.log_median + np.log(factor))

    def provided(self, probability: np.ndarray | float) -> "Errors":
        """These are the errors only if something holds, which has that probability."""
        return replace(self, mass=self.mass * probability)

    def at_least(self, median: float) -> "Errors":
        return replace(self, log_median=np.maximum(self.log_median, np.log(median)))


@dataclass(frozen=True)
class ErrorModel:
    median: Scorer  # their log odds are the log of the median and of the spread
    spread: Scorer
    mass: Scorer | None = None

    def __call__(self, signals: Signals) -> Errors:
        spread = np.exp(self.spread.log_odds(signals).clip(-MOST_LOG_SPREAD, MOST_LOG_SPREAD))
        return Errors(self.median.log_odds(signals), spread, self.mass(signals) if self.mass else 1.0)

    @classmethod
    def from_weights(cls, weights: dict[str, np.ndarray], name: str) -> "ErrorModel":
        parts = (f"{name}.{part}" for part in ("median", "spread", "mass"))
        return cls(*(Scorer.from_weights(weights, part) for part in parts if f"{part}.out" in weights))
