"""Mutual nearest points within a limit, by a grid: `scene/rule.py`'s search, for many samples."""

import math

import numpy as np

from certmatch_models.fused.compiling import kernel
from certmatch_models.fused.simd import Array
from certmatch_models.fused.threads import on_threads

MOST_RIVALS = 64  # for each point, on average; a tree copes better with more
CROWDED = -2


def mutual_nearest(a: np.ndarray, b: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Points (batch, n, 2) and (batch, m, 2) to partners (batch, n), or -1, and the samples (batch,) on which
    it gave up. Of two that are equally near, it takes the first that it meets."""
    a, b = (np.ascontiguousarray(one, np.float64) for one in (a, b))
    (batch, n, _), m = a.shape, b.shape[1]
    assert n and m and len(b) == batch and 0 < limit < np.inf, "the kernel checks no bounds"
    partners, side = np.full((batch, n), CROWDED), math.isqrt(4 * m) + 1

    def search(some: slice) -> None:
        whole = (np.empty(count, np.int64) for count in ((side + 1) ** 2 + 2, m, m, m))
        _search(a[some], b[some], float(limit), side, *whole, np.empty((m, 3)), partners[some])

    on_threads(search, batch)
    return partners, partners[:, 0] == CROWDED


@kernel
def _search(
    all_a: Array,
    all_b: Array,
    limit: float,
    side: int,
    starts: Array,
    cells: Array,
    owners: Array,
    wanted: Array,
    placed: Array,
    all_partners: Array,
) -> None:
    """b's points are sorted by cell into `placed`, as x, y and the squared distance to the `wanted` of a."""
    n, m = all_a.shape[1], all_b.shape[1]
    for sample in range(len(all_a)):
        a, b, partners = all_a[sample], all_b[sample], all_partners[sample]
        left, right, top, bottom, total = math.inf, -math.inf, math.inf, -math.inf, 0.0
        for j in range(m):
            left, right, top, bottom = (
                min(left, b[j, 0]),
                max(right, b[j, 0]),
                min(top, b[j, 1]),
                max(bottom, b[j, 1]),
            )
            total += abs(b[j, 0]) + abs(b[j, 1])
        if not total < 1e300:  # so no cell could be trusted
            continue
        scale = 1 / max(2 * limit, (right - left) / side, (bottom - top) / side)
        columns, rows = min(int((right - left) * scale), side) + 1, min(int((bottom - top) * scale), side) + 1
        for cell in range(columns * rows + 2):
            starts[cell] = 0
        for j in range(m):
            cells[j] = min(int((b[j, 1] - top) * scale), rows - 1) * columns + min(
                int((b[j, 0] - left) * scale), columns - 1
            )
            starts[cells[j] + 2] += 1
        for cell in range(columns * rows):
            starts[cell + 2] += starts[cell + 1]
        for j in range(m):
            slot = starts[cells[j] + 1]
            starts[cells[j] + 1] += 1
            owners[slot], wanted[slot] = j, -1
            placed[slot, 0], placed[slot, 1], placed[slot, 2] = b[j, 0], b[j, 1], limit * limit

        work = 0
        for i in range(n):
            x, y, least, nearest = a[i, 0], a[i, 1], limit * limit, -1
            if left - limit <= x <= right + limit and top - limit <= y <= bottom + limit:
                first = min(int(max(x - limit - left, 0.0) * scale), columns - 1)
                last = min(int(max(x + limit - left, 0.0) * scale), columns - 1)
                lowest = min(int(max(y + limit - top, 0.0) * scale), rows - 1)
                for row in range(min(int(max(y - limit - top, 0.0) * scale), rows - 1), lowest + 1):
                    begin, end = starts[row * columns + first], starts[row * columns + last + 1]
                    work += end - begin
                    for slot in range(begin, end):
                        dx, dy = placed[slot, 0] - x, placed[slot, 1] - y
                        squared = dx * dx + dy * dy
                        is_nearest, is_wanted = squared < least, squared < placed[slot, 2]
                        least, nearest = squared if is_nearest else least, slot if is_nearest else nearest
                        placed[slot, 2] = squared if is_wanted else placed[slot, 2]
                        wanted[slot] = i if is_wanted else wanted[slot]
            partners[i] = nearest
            if work > MOST_RIVALS * (n + m):
                break
        if work > MOST_RIVALS * (n + m):
            partners[0] = CROWDED
            continue
        for i in range(n):
            slot = partners[i]
            partners[i] = owners[slot] if slot >= 0 and wanted[slot] == i else -1
