"""Which nodes of a complete directed graph lie on no cycle that costs less than nothing.

Deciding that is NP-hard, so some such nodes are missed. None is named wrongly.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

ROUNDS = 4  # more gain under 1 % in radius
NUDGE = 1e-9  # on each edge of a shortest path, lest rounding make a negative cycle


def off_negative_cycles(costs: np.ndarray) -> np.ndarray:
    """From the edges' costs (n, n), whose diagonal is ignored, to flags (n,). Cycles are simple.

    An assignment is a set of disjoint cycles. So a node is clear if the cheapest assignment that moves it
    costs more than 0. But one negative cycle anywhere cheapens that for every node.

    So each round gives up the k nodes of each such cycle. It makes their edges to each other dearer, and
    their edges to the rest cheaper. A cycle that has any other node uses at most k - 1 of the first kind, and
    then at least one of the second, so it gets no dearer, and the test stays sound for the nodes that remain.
    """
    costs, remaining, clear = costs.copy(), np.ones(len(costs), bool), np.zeros(len(costs), bool)
    for _ in range(ROUNDS):
        np.fill_diagonal(costs, 0)
        successors = linear_sum_assignment(costs)[1]
        if not (cycles := _cycles_of(successors)):
            return clear | remaining
        remaining &= successors == np.arange(len(costs))
        if not remaining.any():
            break
        clear |= remaining & (_cheapest_that_changes(costs, successors) > 0)
        for members in cycles:
            rise = -1.001 * costs[members, successors[members]].mean() + NUDGE  # to just above 0
            costs[members] -= rise * (len(members) - 1)
            costs[np.ix_(members, members)] += rise * len(members)
    return clear


def _cheapest_that_changes(costs: np.ndarray, best: np.ndarray) -> np.ndarray:
    """For each row (n,), a lower bound on the cheapest assignment that gives it another column than the
    `best` one does. It is the best, plus the shortest cycle of exchanges through it (Floyd-Warshall)."""
    taken = costs[:, best]
    paths = taken - taken.diagonal()[:, None] + NUDGE
    np.fill_diagonal(paths, np.inf)
    for via in range(len(paths)):
        np.minimum(paths, paths[:, via, None] + paths[via], out=paths)
    return np.asarray(taken.trace() + paths.diagonal() - len(paths) * NUDGE)


def _cycles_of(successors: np.ndarray) -> list[list[int]]:
    """Of a permutation, without its fixed points."""
    left, cycles = {node: after for node, after in enumerate(successors.tolist()) if node != after}, []
    while left:
        cycles.append([node := next(iter(left))])
        while (node := left.pop(node)) in left:
            cycles[-1].append(node)
    return cycles
