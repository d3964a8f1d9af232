"""From soft plans to one-to-one assignments."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from certmatch_models.matchers.protocol import UNMATCHED

# Of a pair that partial matching keeps. Among dense points a true pair shares its mass with neighbours,
# and at one half most were dropped.
LEAST_MASS = 0.25


def round_plans(plans: Tensor, least_mass: float | None = None) -> Tensor:
    """Plans (batch, n, m) to partners (batch, n), less the pairs with no more than `least_mass`.

    A plan that is not finite matches nothing.
    """
    _, n, m = plans.shape
    if n > m:
        return invert(round_plans(plans.mT, least_mass), n)
    failed = ~plans.sum(dim=(1, 2)).isfinite()[:, None]
    plans = plans.nan_to_num(0, 0, 0)
    partners = plans.argmax(dim=2)
    # Row maxima in distinct columns are already the optimum.
    contested = (partners.sort(dim=1).values.diff(dim=1) == 0).any(dim=1)
    assign = assign_with_scipy if plans.device.type == "cpu" else assign_on_device
    partners[contested] = assign(plans[contested])
    if least_mass is not None:
        failed = failed | (plans.gather(2, partners[..., None])[..., 0] <= least_mass)
    return partners.masked_fill(failed, UNMATCHED)


def invert(partners: Tensor, size: int) -> Tensor:
    """Partners (batch, n) among `size` points, seen from the other side: (batch, size)."""
    inverse = partners.new_full((len(partners), size + 1), UNMATCHED)
    own = torch.arange(partners.shape[1], device=partners.device).expand_as(partners)
    return inverse.scatter(1, partners.masked_fill(partners == UNMATCHED, size), own)[:, :size]


def assign_with_scipy(scores: Tensor) -> Tensor:
    """Scores (batch, n, m), n <= m, to the columns (batch, n) of greatest total."""
    columns = [linear_sum_assignment(matrix, maximize=True)[1] for matrix in scores.numpy()]
    return torch.from_numpy(np.array(columns, dtype=np.int64).reshape(scores.shape[:2]))


def assign_on_device(scores: Tensor) -> Tensor:
    """The same optimum by shortest augmenting paths, with all samples in step on the scores' device.

    The host waits once per step of the whole batch, never per sample.
    """
    batch, n, m = scores.shape
    cost = -scores.double()
    sample = torch.arange(batch, device=cost.device)
    row_price, column_price = cost.new_zeros(batch, n), cost.new_zeros(batch, m)
    column_of = torch.full((batch, n), UNMATCHED, device=cost.device)
    row_of = torch.full((batch, m), UNMATCHED, device=cost.device)
    for start in range(n):
        distance, via = torch.full_like(column_price, torch.inf), torch.zeros_like(row_of)
        settled = torch.zeros_like(row_of, dtype=torch.bool)
        row, column = torch.full_like(sample, start), torch.zeros_like(sample)
        reach, searching = cost.new_zeros(batch), torch.ones_like(sample, dtype=torch.bool)
        while searching.any():
            through = (reach - row_price[sample, row])[:, None] + cost[sample, row] - column_price
            shorter = (through < distance) & ~settled & searching[:, None]
            distance, via = through.where(shorter, distance), row[:, None].where(shorter, via)
            nearest = distance.masked_fill(settled, torch.inf).min(dim=1)
            reach, column = nearest.values.where(searching, reach), nearest.indices.where(searching, column)
            settled.scatter_(1, column[:, None], True)
            row = row_of[sample, column]
            searching = row != UNMATCHED
        slack = (reach[:, None] - distance).masked_fill(~settled, 0)
        column_price -= slack
        row_price[:, :start] += slack.gather(1, column_of[:, :start])
        row_price[:, start] += reach
        walking = torch.ones_like(searching)
        while walking.any():
            row = via[sample, column]
            freed = column_of[sample, row]
            row_of[sample, column], column_of[sample, row] = row, column
            walking = row != start
            column = freed.where(walking, column)
    return column_of
