"""PCA-GM (Wang et al., 2019): graph convolutions within each graph and across the two."""

from torch import Tensor
from torch.nn import functional

from certmatch_models.matchers.network import Graph
from certmatch_models.matchers.pygm import SINKHORN, networks
from certmatch_models.matchers.solvers.base import Solver, SolverSettings, counts
from certmatch_models.matchers.solvers.delaunay import delaunay


class PcaGm(Solver):
    def __init__(self, widths: tuple[int, ...], settings: SolverSettings) -> None:
        super().__init__(widths, settings)
        self.net = networks().PCA_GM_Net(settings.width, settings.width, settings.width, num_layers=2)

    def solve(self, a: Graph, b: Graph) -> Tensor:
        nodes = (functional.layer_norm(side.features[0], (self.settings.width,)) for side in (a, b))
        graphs = delaunay(a.points), delaunay(b.points)
        return self.net(*nodes, *graphs, counts(a), counts(b), cross_iter_num=-1, **SINKHORN)
