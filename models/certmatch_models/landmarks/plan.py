"""Transport between two objects' cells. All positions are in the unit box."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.similarity_fit import cell_centres
from certmatch_models.features.smoothing import smoothed

SWEEPS, BALANCE = 5, 0.8  # at 1, every cell would have to find a partner, the background's too
MODE_WIDTH, WINDOW = 0.04, 0.08  # over which mass is pooled to choose a place, and averaged to refine it


def log_plan_of(a: Tensor, b: Tensor) -> Tensor:
    """Descriptors (..., side, side, width) to (..., cells, cells), by unbalanced Sinkhorn sweeps."""
    scores = a.flatten(-3, -2) @ b.flatten(-3, -2).mT
    # Scores are cosines times a sharpness of some tens, so the kernel stays within float32.
    peak = scores.amax(dim=(-2, -1), keepdim=True)
    kernel, rows = (scores - peak).exp(), torch.zeros_like(scores[..., :1])
    for _ in range(SWEEPS):
        columns = -BALANCE * ((rows.exp().mT @ kernel).log() + peak)
        rows = -BALANCE * ((kernel @ columns.exp().mT).log() + peak)
    return scores + rows + columns


@dataclass(frozen=True)
class CellPlan:
    """`a` and `b` are descriptors (side, side, width), of which the first `raw_width` are the backbone's."""

    a: Tensor
    b: Tensor
    raw_width: int

    @cached_property
    def log_plan(self) -> Tensor:
        """(cells, cells)."""
        return log_plan_of(self.a, self.b)

    @cached_property
    def overall(self) -> dict[str, float]:
        """What the images alone say of being related."""
        a, b = (
            functional.normalize(one.flatten(0, 1)[:, : self.raw_width], dim=1) for one in (self.a, self.b)
        )
        centres = cell_centres(len(self.a), a.device)
        cosine, middle = a @ b.T, (-(centres - 0.5).square().sum(dim=1) / (2 * 0.2**2)).softmax(dim=0)
        best = torch.stack([cosine.amax(dim=1), cosine.amax(dim=0)])
        return {"best_cells": float(best.quantile(0.8)), "best_in_middle": float((best @ middle).mean())}


def heaviest_mode(scores: Tensor) -> Tensor:
    """Scores (k, cells) to the mean position (k, 2) around the heaviest mode, not between two of them."""
    side, shares = round(scores.shape[1] ** 0.5), scores.softmax(dim=1)
    centres = cell_centres(side, scores.device)
    pooled = smoothed(shares.T.reshape(side, side, -1), MODE_WIDTH * side).flatten(0, 1)
    weights = shares * gaussian(centres[pooled.argmax(dim=0)], centres, WINDOW)
    return weights @ centres / weights.sum(dim=1, keepdim=True)


def gaussian(first: Tensor, second: Tensor, sigma: float) -> Tensor:
    """Of the distances between points (n, 2) and (m, 2), as (n, m)."""
    return (-torch.cdist(first, second).square() / (2 * sigma**2)).clamp(min=-30).exp()
