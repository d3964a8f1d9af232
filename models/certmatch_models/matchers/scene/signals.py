"""What hints that a pair is right. None of it decides which pairs are matched."""

import numpy as np
from scipy.spatial import KDTree

from certmatch_models.calibration.scorer import Signals
from certmatch_models.pair.fit import Fit

NEIGHBOURS = 8
UNKNOWN_MISS = 2  # pixels: it stands in for a neighbour where there are too few


def match_signals(
    fit: Fit, unit: float, starts: np.ndarray, ends: np.ndarray, excused: np.ndarray | float = 0
) -> Signals:
    """Of all the pairs, as points (k, 2) of a and of b. The caller's stated errors have `excused` so many of
    b's pixels (k,) of each pair's miss, and `unit` of them make a pixel of b's canvas."""
    misses = ends - fit.warp(starts)
    misses *= (1 - excused / np.linalg.norm(misses, axis=1).clip(min=1e-9)).clip(min=0)[:, None]
    misses /= unit
    # Where the warp is off, neighbouring pairs miss alike, or by chance and so by much.
    places, first = np.unique(starts.round(), axis=0, return_index=True)
    apart, near = KDTree(places).query(starts, [*range(2, NEIGHBOURS + 2)])
    known = np.isfinite(apart)
    around = misses[first[near.clip(max=len(places) - 1)]] * known[..., None]
    usual = around.sum(axis=1) / (known.sum(axis=1, keepdims=True) + 1)
    return fit.signals(starts) | {
        "miss": np.linalg.norm(misses, axis=1),
        "unusual_miss": np.linalg.norm(misses - usual, axis=1),
        "misses_around": np.where(known, np.linalg.norm(around, axis=2), UNKNOWN_MISS).mean(axis=1),
    }
