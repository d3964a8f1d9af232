"""Logistic regression that starts from earlier weights, and stays near them where the data says little."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from certmatch_models.catalogue.trust import Logistic

LEAST_SPREAD = 0.05  # of a signal, so that one which never varied keeps its earlier weight

Case = tuple[dict[str, np.ndarray], np.ndarray, float]
"""One pair of images: signals (k,) by name, whether each was right (k,), and the weight of all k together."""


def fit_logistic(cases: Sequence[Case], prior: Logistic, firmness: float) -> Logistic:
    """`firmness` is the precision of a Gaussian prior on each standardised signal's weight."""
    names = [name for name in cases[0][0] if name != "bias"]
    signals = np.concatenate([np.stack([one[name] for name in names], axis=1) for one, _, _ in cases])
    right = np.concatenate([labels for _, labels, _ in cases])
    weight = np.concatenate([np.full(len(labels), total / len(labels)) for _, labels, total in cases])
    usable = np.isfinite(signals).all(axis=1)
    signals, right, weight = signals[usable], right[usable], weight[usable]

    start = np.array([prior.get(name, 0.0) for name in names])
    mean, spread = signals.mean(axis=0), signals.std(axis=0).clip(min=LEAST_SPREAD)
    standard = np.column_stack([(signals - mean) / spread, np.ones(len(signals))])
    earlier = signals @ start + prior.get("bias", 0.0)

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        odds = earlier + standard @ change
        value = weight @ (np.logaddexp(0, odds) - right * odds) + firmness / 2 * change @ change
        return value, standard.T @ (weight * (expit(odds) - right)) + firmness * change

    change = minimize(loss, np.zeros(len(names) + 1), jac=True, method="L-BFGS-B").x
    slopes = change[:-1] / spread
    fitted = dict(zip(names, start + slopes, strict=True))
    fitted["bias"] = prior.get("bias", 0.0) + change[-1] - slopes @ mean
    return {name: round(float(value), 5) for name, value in fitted.items()}
