"""Whether a plane holds labels, which must not be blended, or measurements."""

import numpy as np

FEW_VALUES, BANDS, BAND_ROWS = 16, 16, 24  # the last two are the sample of a large plane
SMALL_STEP = 2  # levels


def holds_labels(values: np.ndarray) -> bool | None:
    """Of (height, width, samples). None if it could be either.

    A label image steps from one flat region to another, where a picture passes through other values.
    """
    values, is_colour = _sample(values), values.shape[2] > 1
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
        if (values % 1).any():
            return False
    codes = values.astype(float) @ 256.0 ** np.arange(values.shape[2])
    kinds, counts = np.unique(codes, return_counts=True)
    if len(kinds) <= FEW_VALUES:
        return True
    steps = np.concatenate(
        [np.abs(np.diff(values.astype(float), axis=one)).max(axis=2).ravel() for one in (0, 1)]
    )
    if np.mean(steps[steps > 0] <= SMALL_STEP) > 0.8:
        return False
    padded, (height, width) = np.pad(codes, 1, "edge"), codes.shape
    same = np.array([[padded[y : y + height, x : x + width] == codes for x in range(3)] for y in range(3)])
    at_edges = ~same.all(axis=(0, 1)) & (codes != kinds[counts.argmax()])
    if at_edges.mean() > 0.6:  # no regions, but perhaps a picture whose pixels were doubled
        return False
    same = same[:, :, at_edges]
    flat = np.any(
        [same[y : y + 2, x : x + 2].all(axis=(0, 1)) for y in (0, 1) for x in (0, 1)], axis=0
    ).mean()
    if flat > 0.85 or is_colour:
        return bool(flat > 0.85)
    are_lines, are_dots = (same.sum(axis=(0, 1)) > 1).mean() > 0.9, (steps > 0).sum() > 3.5 * at_edges.sum()
    return None if flat > 0.6 or are_lines or are_dots else False


def _sample(values: np.ndarray) -> np.ndarray:
    if len(values) <= BANDS * BAND_ROWS:
        return values
    tops = np.linspace(0, len(values) - BAND_ROWS, BANDS).astype(int)
    return values[(tops[:, None] + np.arange(BAND_ROWS)).ravel()]
