"""A small network from named signals to a probability, for signals that matter only in combination."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

Signals = dict[str, np.ndarray | float]
"""By name: each (k,), or one number for all k."""


@dataclass(frozen=True)
class Scorer:
    """One hidden layer, and a weight vector into it for each signal by name."""

    inward: dict[str, np.ndarray]  # each (hidden,), with one named "bias"
    outward: np.ndarray  # (hidden + 1,): the last is the bias

    def __call__(self, signals: Signals) -> np.ndarray:
        """A signal that is not a number gives 0."""
        return np.nan_to_num(expit(self.log_odds(signals)))

    def log_odds(self, signals: Signals) -> np.ndarray:
        named = signals | {"bias": 1.0}
        columns = np.stack(np.broadcast_arrays(*(named[name] for name in self.inward)), axis=-1)
        hidden = np.tanh(np.einsum("...s,sh->...h", columns, np.array([*self.inward.values()], dtype=float)))
        return np.asarray(hidden @ self.outward[:-1] + self.outward[-1])

    @classmethod
    def from_weights(cls, weights: dict[str, np.ndarray], name: str) -> "Scorer":
        prefix = f"{name}.in."
        inward = {key.removeprefix(prefix): weights[key] for key in sorted(weights) if key.startswith(prefix)}
        return cls(inward, weights[f"{name}.out"])
