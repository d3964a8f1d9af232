"""NGMv2 (Wang et al., 2021): SplineCNN features, a learned affinity, and a network on the pairs' graph."""

import torch
from torch import Tensor, nn

from certmatch_models.matchers.network import Graph
from certmatch_models.matchers.otgm.encoder import Encoder, relative_offsets
from certmatch_models.matchers.pygm import SINKHORN, networks
from certmatch_models.matchers.solvers.affinity import affinity_matrix, edge_products
from certmatch_models.matchers.solvers.base import Solver, SolverSettings, counts
from certmatch_models.matchers.solvers.delaunay import delaunay

EDGE_WIDTH, NODE_SCALE = 16, 8


class NgmV2(Solver):
    def __init__(self, widths: tuple[int, ...], settings: SolverSettings) -> None:
        super().__init__(widths, settings)
        self.encoder = Encoder(settings.width, settings.width // 3, layers=2)
        self.node_metric = nn.Parameter(torch.ones(settings.width))
        self.edge_metric = nn.Linear(settings.width, EDGE_WIDTH, bias=False)
        self.net = networks().NGM_Net((16, 16, 16), sk_emb=1)

    def embed(self, graph: Graph, adjacency: Tensor) -> Tensor:
        return self.encoder(graph.features[0], *relative_offsets(graph.points), adjacency=adjacency)

    def solve(self, a: Graph, b: Graph) -> Tensor:
        graph_a, graph_b = delaunay(a.points), delaunay(b.points)
        nodes_a, nodes_b = self.embed(a, graph_a), self.embed(b, graph_b)
        ends = (self.edge_metric(nodes) * 3 for nodes in (nodes_a, nodes_b))
        edges = edge_products(*(end[:, :, None] - end[:, None] for end in ends))
        nodes = NODE_SCALE * (nodes_a * self.node_metric) @ nodes_b.mT
        matrix, start = affinity_matrix(nodes, edges, graph_a, graph_b), nodes.mT.flatten(1)[..., None]
        return self.net(matrix, counts(a), counts(b), *nodes.shape[1:], start, **SINKHORN)
