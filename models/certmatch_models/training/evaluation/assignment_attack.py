"""A projected-gradient attack on `dense`'s plain match, with every point moving by up to a radius."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from certmatch_models.matchers.dense.matcher import PreparedDense

STEPS = 12


def breaks(
    prepared: PreparedDense,
    points: tuple[Tensor, Tensor],
    i: int,
    j: int,
    radii: Tensor,
    generator: torch.Generator,
) -> np.ndarray:
    """For each of the radii (k,), in pixels: whether a move was found that undoes the pair (i, j).

    Each step takes the best assignment without that pair, and raises its total against the best with it.
    """
    clean, n, lengths = torch.cat(points), len(points[0]), radii[:, None, None]
    shifts = 0.3 * lengths * _directions(torch.randn(len(radii), *clean.shape, generator=generator).double())
    broken = np.zeros(len(radii), bool)
    for step in range(STEPS):
        moved = (clean + shifts).requires_grad_()
        scores = prepared.scores(moved[:, :n], moved[:, n:])
        lead = torch.stack([_lead_of_the_pair(one, i, j) for one in scores])
        (gradient,) = torch.autograd.grad(lead.sum(), moved)
        shifts = shifts - (1 - step / STEPS) * lengths * _directions(gradient)
        shifts *= (lengths / shifts.norm(dim=2, keepdim=True)).clamp(max=1)
        broken |= (prepared(*(clean + shifts).tensor_split([n], dim=1))[:, i] != j).numpy()
    return broken


def _lead_of_the_pair(scores: Tensor, i: int, j: int) -> Tensor:
    """The best total of the scores (n, m) with the pair, less the best without it."""
    totals = []
    for bonus in (1e6, -1e6):
        biased = scores.detach().numpy().copy()
        biased[i, j] += bonus
        totals.append(scores[linear_sum_assignment(biased, maximize=True)].sum())
    return totals[0] - totals[1]


def _directions(shifts: Tensor) -> Tensor:
    return shifts / (shifts.norm(dim=2, keepdim=True) + 1e-30)
