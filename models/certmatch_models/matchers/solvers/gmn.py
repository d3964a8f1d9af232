"""GMN (Zanfir and Sminchisescu, 2018): a learned affinity, solved by spectral matching."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.matchers.network import Graph
from certmatch_models.matchers.solvers.affinity import affinity_matrix, as_plan
from certmatch_models.matchers.solvers.base import Solver, SolverSettings, balanced
from certmatch_models.matchers.solvers.delaunay import delaunay

POWER_STEPS, SHARPNESS = 8, 5


class Gmn(Solver):
    def __init__(self, widths: tuple[int, ...], settings: SolverSettings) -> None:
        super().__init__(widths, settings)
        self.edge_metric = nn.Linear(settings.width, settings.width, bias=False)
        self.node_weight = nn.Parameter(torch.tensor(1.0))

    def solve(self, a: Graph, b: Graph) -> Tensor:
        def alike(first: Tensor, second: Tensor) -> Tensor:
            cosine = functional.normalize(first, dim=2) @ functional.normalize(second, dim=2).mT
            return (SHARPNESS * (cosine - 1)).exp()

        nodes = alike(a.features[0], b.features[0])
        # An edge's feature is its two ends' side by side, so an edge pair's score factorises.
        ends = alike(self.edge_metric(b.features[0]), self.edge_metric(a.features[0])).sqrt()
        edges = ends[..., None, None] * ends[:, None, None]
        matrix = affinity_matrix(
            self.node_weight.exp() * nodes, edges, delaunay(a.points), delaunay(b.points)
        )
        vector = torch.ones_like(matrix[..., :1])
        for _ in range(POWER_STEPS):
            vector = functional.normalize(matrix @ vector, dim=1)
        return balanced(2 * (as_plan(vector, nodes.shape[1]) + 1e-12).log())
