"""Transport between two objects' cells, and where it takes any point. All positions are in the unit box."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.lookup import look_up
from certmatch_models.features.smoothing import smoothed

SWEEPS, BALANCE = 5, 0.8  # at 1, every cell would have to find a partner, the background's too
MODE_WIDTH, WINDOW = 0.04, 0.08  # over which mass is pooled to choose a place, and averaged to refine it
RIGHT_WITHIN = 0.1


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

    def transfer(self, points: Tensor) -> Tensor:
        """(k, 2) on a to (k, 2) on b."""
        return self._place(self._at(self.log_plan, points))

    def signals(self, starts: Tensor, ends: Tensor) -> dict[str, Tensor]:
        """Each (k,), for points transferred from `starts` (k, 2) to `ends` (k, 2)."""
        forth, back = self._at(self.log_plan, starts), self._at(self.log_plan.T, ends)
        shares, apart = forth.softmax(dim=1), torch.cdist(ends, self._centres)
        at_a, at_b = look_up(self.a[None], starts[None])[0], look_up(self.b[None], ends[None])[0]
        raw, learned = slice(self.raw_width), slice(self.raw_width, None)

        def lead(scores: Tensor, distances: Tensor) -> Tensor:
            near = distances < RIGHT_WITHIN
            return scores.where(near, -50).amax(dim=1) - scores.where(distances > 0.15, -50).amax(dim=1)

        from_start = torch.cdist(starts, self._centres)
        return {
            "mass_near": (shares * (apart < RIGHT_WITHIN)).sum(dim=1).logit(1e-3),
            "mass_very_near": (shares * (apart < RIGHT_WITHIN / 2)).sum(dim=1).logit(1e-3),
            "mass_back": (back.softmax(dim=1) * (from_start < RIGHT_WITHIN)).sum(dim=1).logit(1e-3),
            "mass": forth.logsumexp(dim=1),
            "lead": lead(forth, apart),
            "lead_back": lead(back, from_start),
            "raw_lead": lead(at_a[:, raw] @ self.b.flatten(0, 1)[:, raw].T, apart),
            "round_trip": ((self._place(back) - starts).norm(dim=1) + 0.02).log(),
            "raw_cosine": functional.cosine_similarity(at_a[:, raw], at_b[:, raw]),
            "learned_cosine": functional.cosine_similarity(at_a[:, learned], at_b[:, learned]),
        }

    @cached_property
    def overall(self) -> dict[str, float]:
        """What the images alone say of being related."""
        a, b = (
            functional.normalize(one.flatten(0, 1)[:, : self.raw_width], dim=1) for one in (self.a, self.b)
        )
        cosine, middle = a @ b.T, (-(self._centres - 0.5).square().sum(dim=1) / (2 * 0.2**2)).softmax(dim=0)
        best = torch.stack([cosine.amax(dim=1), cosine.amax(dim=0)])
        return {"best_cells": float(best.quantile(0.8)), "best_in_middle": float((best @ middle).mean())}

    def _at(self, by_cell: Tensor, points: Tensor) -> Tensor:
        return look_up(by_cell.reshape(1, *self.a.shape[:2], -1), points[None])[0]

    def _place(self, scores: Tensor) -> Tensor:
        """Scores (k, cells) to the mean position around the heaviest mode, not between two of them."""
        side, shares = len(self.a), scores.softmax(dim=1)
        pooled = smoothed(shares.T.reshape(side, side, -1), MODE_WIDTH * side).flatten(0, 1)
        nearness = (
            (-torch.cdist(self._centres, self._centres).square() / (2 * WINDOW**2)).clamp(min=-30).exp()
        )
        weights = shares * nearness[pooled.argmax(dim=0)]
        return weights @ self._centres / weights.sum(dim=1, keepdim=True)

    @cached_property
    def _centres(self) -> Tensor:
        return cell_centres(len(self.a), self.a.device)


def cell_centres(side: int, device: torch.device) -> Tensor:
    """(side * side, 2) as (x, y), row by row."""
    steps = (torch.arange(side, device=device) + 0.5) / side
    return torch.cartesian_prod(steps, steps).flip(1)
