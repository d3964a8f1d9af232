"""The learned weights of each transport step, and the cost that they make.

A step's cost, for a plan T, is

    COST_SCALE * lambda       * e^node * (node cost - NEUTRAL_NODE_COST)
  + COST_SCALE * (1 - lambda) * (e^structure * structure(T) + e^layout * layout(T))
  + alignment_weight(spread of the fit) * (misfit(T) - NEUTRAL_MISFIT)

and in partial matching also `threshold`, less tanh(`relative`) times the mean cost of T's pairs.
"""

from typing import NamedTuple

from torch import Tensor

RATE = 10  # these few numbers must move much further in training than any weight
COST_SCALE = 5  # a proximal step's inverse temperature, before any training
NEUTRAL_NODE_COST, NEUTRAL_MISFIT = 0.5, 1  # a pair that is better than these attracts mass
FIRST_LOG_ALIGNMENT = -1
TYPICAL_LOG_SPREAD, LOG_SPREAD_RANGE = -5, 4  # they centre and scale the fit's log spread


class StepWeights(NamedTuple):
    """One row of a schedule, in the order in which checkpoints store its columns. Each is a scalar, and
    starts at 0."""

    node: Tensor  # log weight of the features' dissimilarity
    structure: Tensor  # log weight of the Gromov-Wasserstein term on the edges' descriptors
    layout: Tensor  # likewise on the points' distances
    alignment: Tensor  # log weight of the misfit to the smooth map
    alignment_fading: Tensor  # how fast that weight falls as the fit's spread grows
    threshold: Tensor  # partial matching: the price of any pair
    relative: Tensor  # partial matching: how far that price follows the cost of the other pairs

    def alignment_weight(self, log_spread: Tensor) -> Tensor:
        """The fit's log spread (batch, 1, 1) to a weight of the same shape."""
        fading = self.alignment_fading * (log_spread - TYPICAL_LOG_SPREAD) / LOG_SPREAD_RANGE
        return (self.alignment + FIRST_LOG_ALIGNMENT - fading).exp()

    def priced(self, cost: Tensor, plan: Tensor) -> Tensor:
        """Cost and plan (batch, n, m) to the cost for partial matching.

        What counts as a good pair depends on how good this pair of images' other pairs are.
        """
        typical = (plan * cost).sum(dim=(1, 2), keepdim=True) / (plan.sum(dim=(1, 2), keepdim=True) + 1)
        return cost - self.relative.tanh() * typical + self.threshold
