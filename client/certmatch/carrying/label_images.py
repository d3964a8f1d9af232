"""Whether a plane holds labels, which must not be blended, or measurements."""

import numpy as np

FEW_VALUES, BANDS, BAND_ROWS = 16, 16, 24  # the last two are the sample of a large plane
SMALL_STEP = 2  # levels
SURELY, PERHAPS = 0.97, 0.88  # shares of the pixels at a step that have an equal neighbour


def holds_labels(values: np.ndarray) -> bool | None:
    """Of (height, width, samples). None if it could be either.

    A label image steps from one flat region to another, where a picture passes through other values.
    """
    values = np.nan_to_num(_sample(values).astype(float), posinf=0, neginf=0)
    if (values % 1).any():
        return False
    codes = values @ 256.0 ** np.arange(values.shape[2])
    kinds, counts = np.unique(codes, return_counts=True)
    if len(kinds) <= FEW_VALUES:
        return True
    own = codes != kinds[counts.argmax()]  # the background is flat in many a picture too
    beside = own[:, 1:] & own[:, :-1]
    are_dots = beside.mean() < 0.2 * own.mean()
    if not are_dots and (codes[:, 1:] == codes[:, :-1])[beside].mean() < 0.2:  # most pictures, and quickly
        return False
    padded, (height, width) = np.pad(values, ((1, 1), (1, 1), (0, 0)), "reflect"), codes.shape
    around = (padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3) if (y, x) != (1, 1))
    steps = np.array([np.abs(one - values).max(axis=2)[own] for one in around])
    if (
        not (at_steps := (steps > SMALL_STEP).any(axis=0)).any()
        or at_steps.sum() < 0.2 * steps.any(axis=0).sum()
    ):
        return False
    joined = (steps[:, at_steps] == 0).any(axis=0).mean()
    return True if joined > SURELY else None if joined > PERHAPS or are_dots else False


def _sample(values: np.ndarray) -> np.ndarray:
    if len(values) <= BANDS * BAND_ROWS:
        return values
    tops = np.linspace(0, len(values) - BAND_ROWS, BANDS).astype(int)
    return values[(tops[:, None] + np.arange(BAND_ROWS)).ravel()]
