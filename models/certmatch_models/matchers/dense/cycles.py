"""Which nodes of a complete directed graph lie on no cycle that costs less than nothing.

Deciding that is NP-hard, so some such nodes are missed. None is named wrongly.
"""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from certmatch_models.yielding import yield_point

ROUNDS = 4  # more gain under 1 % in radius
NUDGE = 1e-9  # on each edge of a shortest path, lest rounding make a negative cycle


def off_negative_cycles(costs: np.ndarray, device: torch.device) -> np.ndarray:
    """From the edges' costs (n, n), whose diagonal is ignored, to flags (n,). Cycles are simple.

    An assignment is a set of disjoint cycles. So a node is clear if the cheapest assignment that moves it
    costs more than 0. But one negative cycle anywhere cheapens that for every node.

    So each round gives up the k nodes of each such cycle. It makes their edges to each other dearer, and
    their edges to the rest cheaper. A cycle that has any other node uses at most k - 1 of the first kind, and
    then at least one of the second, so it gets no dearer, and the test stays sound for the nodes that remain.
    """
    costs, remaining, clear = costs.copy(), np.ones(len(costs), bool), np.zeros(len(costs), bool)
    for _ in range(ROUNDS):
        yield_point()
        np.fill_diagonal(costs, 0)
        successors = linear_sum_assignment(costs)[1]
        if not (cycles := _cycles_of(successors)):
            return clear | remaining
        remaining &= successors == np.arange(len(costs))
        if not remaining.any():
            break
        clear |= _dearer_to_change(costs, successors, remaining & ~clear, device)
        for members in cycles:
            rise = -1.001 * costs[members, successors[members]].mean() + NUDGE  # to just above 0
            costs[members] -= rise * (len(members) - 1)
            costs[np.ix_(members, members)] += rise * len(members)
    return clear


def _dearer_to_change(
    costs: np.ndarray, best: np.ndarray, asked: np.ndarray, device: torch.device
) -> np.ndarray:
    """Of the `asked` rows (n,), those for which every assignment costs more than 0 that gives them another
    column than the `best` one does. The cheapest is the best, plus the shortest cycle of exchanges through
    the row (Floyd-Warshall)."""
    taken = torch.from_numpy(costs[:, best]).to(device)
    paths = (taken - taken.diagonal()[:, None] + NUDGE).fill_diagonal_(torch.inf)
    needed, through = len(paths) * NUDGE - taken.trace(), paths + paths.T
    # A cycle of two exchanges often rules out every row already.
    if not (asked := asked & (through.amin(dim=1) > needed).cpu().numpy()).any():
        return asked
    for column, row in zip(paths.split(1, dim=1), paths, strict=True):
        paths.clamp_(max=torch.add(column, row, out=through))
    return asked & (paths.diagonal() > needed).cpu().numpy()


def _cycles_of(successors: np.ndarray) -> list[list[int]]:
    """Of a permutation, without its fixed points."""
    left, cycles = {node: after for node, after in enumerate(successors.tolist()) if node != after}, []
    while left:
        cycles.append([node := next(iter(left))])
        while (node := left.pop(node)) in left:
            cycles[-1].append(node)
    return cycles
