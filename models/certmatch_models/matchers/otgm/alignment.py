"""A cost for straying from the smooth map that the current plan implies.

Two views of one scene differ by nearly a homography, which a quadratic map fits to a fraction of a pixel.
That separates points which lie closer than the feature map resolves. Between different objects the fit is
poor, its spread is wide, and the cost fades.
"""

import torch
from torch import Tensor

from certmatch_models.matchers.transport import TINY, offsets

RESOLUTION = (1 / 256) ** 2  # no fit is trusted below this squared residual, in the unit box
FIRST_SPREAD = 0.02


class Alignment:
    """Bayesian regression from a's points (batch, n, 2) to b's (batch, m, 2), reweighted at each call.

    `precision` (6,) is the prior on the constant, linear and quadratic terms of the displacement.
    """

    def __init__(self, points_a: Tensor, points_b: Tensor, precision: Tensor) -> None:
        self.points_a, self.points_b = points_a, points_b
        x, y = (points_a - points_a.mean(dim=1, keepdim=True)).mul(4).unbind(dim=2)
        self.basis = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], dim=2)
        self.precision = precision
        self.spread = points_a.new_full((len(points_a), 1, 1), FIRST_SPREAD)
        self.trust: Tensor | float = 1.0

    def __call__(self, plan: Tensor) -> tuple[Tensor, Tensor]:
        """Plan (batch, n, m) to the cost (batch, n, m) and the log of the fit's spread (batch, 1, 1)."""
        plan = plan.detach()
        trusted = plan * self.trust
        weight = trusted.sum(dim=2, keepdim=True) + TINY
        shift = trusted @ self.points_b / weight - self.points_a
        weighted = self.basis * weight
        ridge = torch.diag_embed(self.spread[:, 0] * self.precision + 1e-3)
        solved = self.basis @ torch.linalg.inv_ex(weighted.mT @ self.basis + ridge).inverse
        variance = torch.linalg.vecdot(solved, self.basis)[..., None]
        # Each point is predicted from the others, so that a wrong pair cannot confirm itself.
        own = (variance * weight).clamp(max=0.999)
        predicted = self.points_a + (solved @ (weighted.mT @ shift) - own * shift) / (1 - own)
        dx, dy = offsets(predicted, self.points_b)
        residual = (dx * dx + dy * dy) / (1 + variance.relu() / (1 - own)) + RESOLUTION
        # A geometric mean, which a few far outliers do not move.
        mass = trusted.sum(dim=(1, 2), keepdim=True) + TINY
        log_spread = (trusted * residual.log()).sum(dim=(1, 2), keepdim=True) / mass
        surprise = 1 + residual * (-log_spread).exp() / 4
        self.spread, self.trust = log_spread.detach().exp(), 1 / surprise.detach()
        return surprise.log(), log_spread
