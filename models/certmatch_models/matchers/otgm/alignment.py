"""A cost for straying from the smooth map that the current plan implies.

Two views of one scene differ by nearly a homography, which a quadratic map fits to a fraction of a pixel.
That separates points which lie closer than the feature map resolves. Between different objects the fit is
poor, its spread is wide, and the cost fades.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from certmatch_models.matchers.transport import TINY, centred, offsets

RESOLUTION = (1 / 256) ** 2  # no fit is trusted below this squared residual, in the unit box
FIRST_SPREAD = 0.02
BASIS_SCALE = 4  # brings centred points of the unit box to about unit spread
TERM_DEGREES = [0, 1, 1, 2, 2, 2]  # of 1, x, y, x^2, xy, y^2
LEAST_RIDGE, MOST_LEVERAGE = 1e-3, 0.999  # keep the fit defined with few or collinear points
OUTLIER_SPREADS = 4  # at this squared residual, in spreads, a pair's trust is one half


@dataclass(frozen=True)
class Fit:
    """How well the map fitted, which weights the next fit."""

    spread: Tensor  # (batch, 1, 1): the typical squared residual, detached
    log_spread: Tensor  # its log, with a gradient
    trust: Tensor | float  # (batch, n, m), in (0, 1]


class Alignment:
    """Bayesian regression from a's points (batch, n, 2) to b's (batch, m, 2), both in the unit box.

    `precision` (6,) is the prior on each term of the displacement.
    """

    def __init__(
        self, points_a: Tensor, points_b: Tensor, precision: Tensor, real: Tensor | None = None
    ) -> None:
        self.points_a, self.points_b = points_a, points_b
        x, y = centred(points_a, real).mul(BASIS_SCALE).unbind(dim=2)
        self.basis = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], dim=2)
        self.precision = precision

    def first_fit(self) -> Fit:
        spread = self.points_a.new_full((len(self.points_a), 1, 1), FIRST_SPREAD)
        return Fit(spread, spread.log(), trust=1.0)

    def refit(self, plan: Tensor, last: Fit) -> tuple[Tensor, Fit]:
        """Plan (batch, n, m) to each pair's misfit (batch, n, m), and the new fit."""
        trusted = plan.detach() * last.trust
        weight = trusted.sum(dim=2, keepdim=True) + TINY
        shift = trusted @ self.points_b / weight - self.points_a
        weighted = self.basis * weight
        ridge = torch.diag_embed(last.spread[:, 0] * self.precision + LEAST_RIDGE)
        solved = self.basis @ _inverse(weighted.mT @ self.basis + ridge)
        variance = torch.linalg.vecdot(solved, self.basis)[..., None]
        # Each point is predicted from the others, so that a wrong pair cannot confirm itself.
        own = (variance * weight).clamp(max=MOST_LEVERAGE)
        predicted = self.points_a + (solved @ (weighted.mT @ shift) - own * shift) / (1 - own)
        dx, dy = offsets(predicted, self.points_b)
        residual = (dx * dx + dy * dy) / (1 + variance.relu() / (1 - own)) + RESOLUTION
        # A geometric mean, which a few far outliers do not move.
        mass = trusted.sum(dim=(1, 2), keepdim=True) + TINY
        log_spread = (trusted * residual.log()).sum(dim=(1, 2), keepdim=True) / mass
        # The log of this is the Cauchy loss, and its inverse the weight for the next fit.
        cauchy = 1 + residual * (-log_spread).exp() / OUTLIER_SPREADS
        fit = Fit(log_spread.detach().exp(), log_spread, trust=1 / cauchy.detach())
        return cauchy.log(), fit


def _inverse(matrices: Tensor) -> Tensor:
    """Of positive definite (batch, k, k), by Gauss and Jordan. A library's solver may wait for the GPU."""
    size = matrices.shape[1]
    identity = torch.eye(size, dtype=torch.float64, device=matrices.device)
    system = torch.cat([matrices.double(), identity.expand_as(matrices)], dim=2)
    for pivot in range(size):
        row = system[:, pivot, None] / system[:, pivot, None, pivot, None]
        system = system.addcmul((identity[pivot] - system[:, :, pivot])[..., None], row)
    return system[:, :, size:].to(matrices.dtype)
