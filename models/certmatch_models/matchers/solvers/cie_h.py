"""CIE-H (Yu et al., 2020): channel-independent edge embedding, trained with Hungarian attention."""

import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.matchers.losses import permutation_loss
from certmatch_models.matchers.network import Graph, Solution, Truth
from certmatch_models.matchers.otgm.encoder import relative_offsets
from certmatch_models.matchers.pygm import SINKHORN, networks
from certmatch_models.matchers.rounding import round_plans
from certmatch_models.matchers.solvers.base import Solver, SolverSettings, counts
from certmatch_models.matchers.solvers.delaunay import delaunay


class CieH(Solver):
    def __init__(self, widths: tuple[int, ...], settings: SolverSettings) -> None:
        super().__init__(widths, settings)
        self.net = networks().CIE_Net(settings.width, 1, settings.width, settings.width, num_layers=2)

    def solve(self, a: Graph, b: Graph) -> Tensor:
        nodes = (functional.layer_norm(side.features[0], (self.settings.width,)) for side in (a, b))
        graphs = (functional.normalize(delaunay(side.points), p=1, dim=2) for side in (a, b))
        spans = (relative_offsets(side.points) for side in (a, b))
        edges = ((-dx * dx - dy * dy).exp()[..., None] for dx, dy in spans)
        return self.net(*nodes, *graphs, *edges, counts(a), counts(b), **SINKHORN)

    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        """Only the true pairs and those that the rounding chose carry loss."""
        solution = self(a, b)
        plan = solution.log_plan.exp()
        chosen = round_plans(plan.detach())[..., None] == torch.arange(plan.shape[2], device=plan.device)
        return permutation_loss(plan, chosen | torch.eye(*plan.shape[1:]).to(chosen)), solution
