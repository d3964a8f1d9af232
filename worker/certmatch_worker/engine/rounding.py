"""Figures are rounded towards the weaker claim."""

import numpy as np

SCALE = 10**4  # beyond four decimals, thread counts and processors differ


def rounded_down(figures: np.ndarray) -> list[float]:
    return (np.floor(figures * SCALE + 1e-9) / SCALE).tolist()


def rounded_up(figures: np.ndarray) -> list[float]:
    return (np.ceil(figures * SCALE) / SCALE).tolist()
