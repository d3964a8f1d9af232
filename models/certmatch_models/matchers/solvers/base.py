"""What the six trained solvers share."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.matchers.losses import permutation_loss
from certmatch_models.matchers.network import PROJECTION_SCALE, Graph, Solution, Trainable, Truth
from certmatch_models.matchers.transport import transport

LARGEST_BATCH = 2**22  # entries of a batch's n*m x n*m matrices


@dataclass(frozen=True)
class SolverSettings:
    width: int = 96
    dropout: float = 0.2


class Solver(Trainable):
    """A linear map of the frozen features, standing in for the papers' fine-tuned VGG16, then `solve`."""

    Settings = SolverSettings

    def __init__(self, widths: tuple[int, ...], settings: SolverSettings) -> None:
        super().__init__(widths, settings)
        self.input = nn.Linear(sum(widths), settings.width)

    def solve(self, a: Graph, b: Graph) -> Tensor:
        """The soft plan (batch, n, m), n <= m."""
        raise NotImplementedError

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        return (
            self.input(functional.dropout(features, self.settings.dropout, self.training)) * PROJECTION_SCALE,
        )

    def forward(self, a: Graph, b: Graph) -> Solution:
        size = max(LARGEST_BATCH // (a.points.shape[1] * b.points.shape[1]) ** 2, 1)
        parts = [slice(start, start + size) for start in range(0, len(a.points), size)]
        return Solution((torch.cat([self.solve(a[part], b[part]) for part in parts]) + 1e-20).log())

    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        solution = self(a, b)
        return permutation_loss(solution.log_plan.exp()), solution


def balanced(scores: Tensor) -> Tensor:
    """Sinkhorn on log scores (batch, n, m), n <= m."""
    _, n, m = scores.shape
    return transport(lambda *_: -scores, scores, steps=1, sweeps=10)[:, :n, :m].exp()


def counts(graph: Graph) -> Tensor:
    """(batch,) point counts, as pygmtools wants them. It reads each many times, so they stay on the CPU."""
    return torch.full((len(graph.points),), graph.points.shape[1])
