"""pygmtools' RRWM, IPFP and spectral matching, on raw features and Delaunay graphs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from certmatch_models.matchers.network import Graph, Network, Solution, cosines
from certmatch_models.matchers.otgm.encoder import relative_offsets
from certmatch_models.matchers.pygm import solve_quadratic
from certmatch_models.matchers.solvers.affinity import affinity_matrix
from certmatch_models.matchers.solvers.delaunay import delaunay


@dataclass(eq=False)
class Classic(Network):
    raw_width: int
    method: str
    node_sharpness: float = 4.0
    edge_spread: float = 0.8  # in units of the points' spread
    node_weight: float = 1.0
    differentiable = False

    def __post_init__(self) -> None:
        super().__init__()

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        return (features[..., -self.raw_width :],)

    def forward(self, a: Graph, b: Graph) -> Solution:
        # One at a time: these solvers stop on a test over the whole batch, and RRWM normalises across it.
        plans = [self._solve(a[i : i + 1], b[i : i + 1]) for i in range(len(a.points))]
        return Solution(torch.cat(plans).log())

    def _solve(self, a: Graph, b: Graph) -> Tensor:
        nodes = (self.node_sharpness * (cosines(a.features[0], b.features[0])[2] - 1)).exp()
        nodes = nodes / nodes.max()
        (ax, ay), (bx, by) = relative_offsets(a.points), relative_offsets(b.points)
        across, down = (q[:, :, None, :, None] - p[:, None, :, None, :] for p, q in ((ax, bx), (ay, by)))
        apart = across * across + down * down
        ends = nodes.mT.sqrt()
        edges = torch.exp(-apart / self.edge_spread**2) * ends[..., None, None] * ends[:, None, None]
        matrix = affinity_matrix(self.node_weight * nodes, edges, delaunay(a.points), delaunay(b.points))
        return solve_quadratic(self.method, matrix, *nodes.shape[1:]).relu()
