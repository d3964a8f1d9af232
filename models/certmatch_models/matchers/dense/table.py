"""The table that scores each cell of a against each cell of b, from the images alone."""

import torch
from torch import Tensor

from certmatch_models.features.similarity_fit import cell_centres
from certmatch_models.features.smoothing import smoothed
from certmatch_models.landmarks.plan import CellPlan

SMOOTHING = 0.75  # cells: a little widens the radii, at no cost in accuracy
# Distances are in the unit box. A cell's score falls with its squared distance from where the warp puts it.
WARP_WEIGHT = 0.125  # over the warp's median squared miss, so that it fades where the poses differ
FAR = 0.2  # beyond this it falls ever more slowly, since a limb may be anywhere
LEAST_MISS, MIDDLE, REFITS = 0.01, 0.3, 8
RIDGE = (1e-6, 1e-3, 1e-3, 0.05, 0.05, 0.05)  # on the warp's terms 1, x, y, x^2, xy, y^2


def score_table(plan: CellPlan) -> Tensor:
    """(cells, cells): the log plan, less a cost for straying from a smooth warp fitted to it."""
    side, back = len(plan.a), CellPlan(plan.b, plan.a, plan.raw_width)
    log_plan = (plan.log_plan + back.log_plan.T) / 2
    centres = cell_centres(side, log_plan.device)
    (there, miss_there), (here, miss_here) = (_warp(one, centres) for one in (log_plan, log_plan.T))
    astray = (torch.cdist(there, centres).square() + torch.cdist(centres, here).square()) / 2
    cost = FAR**2 * (astray / FAR**2).log1p() * WARP_WEIGHT / ((miss_there + miss_here) / 2)
    for _ in "ab":
        log_plan = smoothed(log_plan.reshape(side, side, -1), SMOOTHING).flatten(0, 1).T
    if not (table := log_plan - cost).isfinite().all():
        raise ValueError("the images' features are not finite")
    return table.contiguous()


def _warp(log_plan: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """A robust quadratic fit to each row's best cell: where it puts the cells (cells, 2), and its median
    squared miss. Sure cells count most, and those near the middle, since the corners are background."""
    sureness, best = ((log_plan.log_softmax(dim=0) + log_plan.log_softmax(dim=1)) / 2).max(dim=1)
    prior = (sureness - (centres - 0.5).square().sum(dim=1) / (2 * MIDDLE**2)).softmax(dim=0)
    x, y = 4 * (centres - 0.5).T
    terms, targets, weights = torch.stack([x**0, x, y, x * x, x * y, y * y], dim=1), centres[best], prior
    ridge = centres.new_tensor(RIDGE).diag()
    for _ in range(REFITS):
        weighted = terms.T * weights / weights.sum()
        landed = terms @ torch.linalg.solve(weighted @ terms + ridge, weighted @ targets)
        misses = (landed - targets).square().sum(dim=1)
        ordered, order = misses.sort()
        median = ordered[prior[order].cumsum(dim=0) > 0.5][0] + LEAST_MISS**2
        weights = prior / (1 + misses / median) ** 2
    return landed, median
