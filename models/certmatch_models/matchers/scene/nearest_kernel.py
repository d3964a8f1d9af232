"""Mutual nearest points within a limit: `scene/rule.py`'s search, for many samples.

The samples of a batch lie close together. So a grid lists once the pairs that any of them could bring
within the limit, and each sample then tries only those. It takes one thread: each call is too short to gain
from a second, while torch's threads still spin.
"""

import math

import numpy as np

from certmatch_models.devices.compiling import kernel
from certmatch_models.devices.simd import Array

MOST_RIVALS = 32  # for each point, on average; a tree copes better with more
ROUNDING = 1e-9  # of the coordinates, so that no pair at the limit is left off the list


def mutual_nearest(a: np.ndarray, b: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Points (batch, n, 2) and (batch, m, 2) to partners (batch, n), or -1, and the samples (batch,) on which
    it gave up. Of two in the same place, it takes the first."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    (batch, n, _), m = a.shape, b.shape[1]
    assert batch and n and m and len(b) == batch and 0 < limit < np.inf, "the kernels check no bounds"
    partners = np.empty((batch, n), int)
    if (pairs := _pairs_in_reach(a, b, limit)) is not None:
        by_point = [np.moveaxis(one, 0, 2).copy() for one in (a, b)]
        _nearest(
            *by_point, pairs, float(limit), *(np.empty((n + m, batch), t) for t in (float, int)), partners
        )
        return partners, np.zeros(batch, bool)
    if batch == 1:
        return partners, np.ones(1, bool)
    # The noise is wide, so each sample needs its own list.
    each, gave_up = zip(
        *(mutual_nearest(x[None], y[None], limit) for x, y in zip(a, b, strict=True)), strict=True
    )
    return np.concatenate(each), np.concatenate(gave_up)


def _pairs_in_reach(a: np.ndarray, b: np.ndarray, limit: float) -> np.ndarray | None:
    """(k, 2) indices on a and b. None if they are too many, or if a point is not finite."""
    low_a, high_a, low_b, high_b = a.min(axis=0), a.max(axis=0), b.min(axis=0), b.max(axis=0)
    if not (largest := np.abs([low_a.min(), high_a.max(), low_b.min(), high_b.max()]).max()) < 1e150:
        return None
    search_radius = limit + ROUNDING * (largest + limit)
    boxes_a, boxes_b = np.hstack([low_a - search_radius, high_a + search_radius]), np.hstack([low_b, high_b])
    # Each of b's boxes is filed under its low corner, so a's look that much further back.
    corner, side = low_b.min(axis=0), math.isqrt(4 * len(low_b)) + 1
    cell = max(limit, (low_b - corner).max() / side)
    own, first, last = (
        ((one - corner) / cell).clip(0, side - 1).astype(int)
        for one in (low_b, boxes_a[:, :2] - (high_b - low_b).max(), boxes_a[:, 2:])
    )
    cells = own[:, 1] * side + own[:, 0]
    starts = np.concatenate([[0], np.bincount(cells, minlength=side**2).cumsum()])
    pairs, order = np.empty((MOST_RIVALS * (len(low_a) + len(low_b)), 2), int), cells.argsort(kind="stable")
    count = _list_pairs(boxes_a, boxes_b, np.hstack([first, last]), side, starts, order, pairs)
    return None if count < 0 else pairs[:count]


@kernel
def _list_pairs(
    boxes_a: Array, boxes_b: Array, spans: Array, side: int, starts: Array, order: Array, pairs: Array
) -> int:
    """Those whose boxes meet, within each of a's `spans` of cells. Gives their number, or -1 if too many."""
    count, tried = 0, 0
    for i in range(len(boxes_a)):
        for row in range(spans[i, 1], spans[i, 3] + 1):
            begin, end = starts[row * side + spans[i, 0]], starts[row * side + spans[i, 2] + 1]
            tried += end - begin
            if tried > len(pairs):
                return -1
            for j in order[begin:end]:
                pairs[count, 0], pairs[count, 1] = i, j
                count += (
                    (boxes_b[j, 0] <= boxes_a[i, 2])
                    & (boxes_b[j, 1] <= boxes_a[i, 3])
                    & (boxes_b[j, 2] >= boxes_a[i, 0])
                    & (boxes_b[j, 3] >= boxes_a[i, 1])
                )
    return count


@kernel
def _nearest(
    a: Array, b: Array, pairs: Array, limit: float, least: Array, nearest: Array, partners: Array
) -> None:
    """Points are (n, 2, batch) and (m, 2, batch), so that one instruction serves several samples. The
    buffers (n + m, batch) hold each point's least squared distance and its nearest point, a's first."""
    n, _, batch = a.shape
    least[:], nearest[:] = limit * limit, -1
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        for own, other in ((i, j), (n + j, i)):
            best, chosen = least[own], nearest[own]
            for sample in range(batch):
                dx, dy = b[j, 0, sample] - a[i, 0, sample], b[j, 1, sample] - a[i, 1, sample]
                squared, so_far, before = dx * dx + dy * dy, best[sample], chosen[sample]
                best[sample] = squared if squared < so_far else so_far
                chosen[sample] = other if squared < so_far else before
    for i in range(n):
        for sample in range(batch):
            j = nearest[i, sample]
            partners[sample, i] = (nearest[n + j, sample] == i) * (j + 1) - 1
