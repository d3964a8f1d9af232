"""COMMON (Lin et al., 2023): a quadratic contrastive loss, softened by a momentum teacher."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from certmatch_models.matchers.losses import INFO_NCE_TEMPERATURE
from certmatch_models.matchers.network import PROJECTION_SCALE, Graph, Solution, Truth, cosines
from certmatch_models.matchers.otgm.encoder import Encoder, relative_offsets
from certmatch_models.matchers.solvers.base import Solver, SolverSettings, balanced
from certmatch_models.matchers.solvers.delaunay import delaunay

MOMENTUM, DISTILLATION, TEACHER_WARM_UP = 0.99, 0.4, 100


class Common(Solver):
    def __init__(self, widths: tuple[int, ...], settings: SolverSettings) -> None:
        super().__init__(widths, settings)
        self.encoder = Encoder(settings.width, settings.width // 3, layers=2)
        self.teacher = deepcopy(nn.ModuleList([self.input, self.encoder])).requires_grad_(False)
        self.batches_seen = 0

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        student = super().project(features)
        return (*student, self.teacher[0](features) * PROJECTION_SCALE) if self.training else student

    def solve(self, a: Graph, b: Graph) -> Tensor:
        nodes_a, nodes_b = (self._embed(side, delaunay(side.points)) for side in (a, b))
        return balanced(nodes_a @ nodes_b.mT / INFO_NCE_TEMPERATURE)

    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        self._follow_student()
        sides, shared = [(side, delaunay(side.points)) for side in (a, b)], truth.shared
        within_a, within_b, across = cosines(*(self._embed(*side) for side in sides))
        taught = cosines(*(self._embed(*side, teacher=True) for side in sides))[2][:, :shared, :shared]
        share = DISTILLATION * min(self.batches_seen / TEACHER_WARM_UP, 1)
        square, true = across[:, :shared, :shared], torch.eye(shared, device=across.device)
        contrastive = sum(
            -(true.lerp((taught / INFO_NCE_TEMPERATURE).softmax(dim), share) * logits).sum(dim).mean()
            for dim in (1, 2)
            for logits in [(square / INFO_NCE_TEMPERATURE).log_softmax(dim)]
        )
        # Edges must agree between the graphs and across them, weighted by the teacher's trust in both ends.
        sure = taught.diagonal(dim1=1, dim2=2).relu()
        weight = 1 - share + share * (sure[:, :, None] + sure[:, None]) / 2
        apart = (within_a[:, :shared, :shared] - within_b[:, :shared, :shared]).square() + (
            square - square.mT
        ).square()
        log_plan = (balanced(across / INFO_NCE_TEMPERATURE) + 1e-20).log()
        return contrastive + (weight * apart).sum(dim=2).mean(), Solution(log_plan)

    def _embed(self, graph: Graph, adjacency: Tensor, teacher: bool = False) -> Tensor:
        encoder = self.teacher[1] if teacher else self.encoder
        return encoder(graph.features[int(teacher)], *relative_offsets(graph.points), adjacency=adjacency)

    @torch.no_grad()
    def _follow_student(self) -> None:
        self.batches_seen += 1
        students = (*self.input.parameters(), *self.encoder.parameters())
        for slow, fast in zip(self.teacher.parameters(), students, strict=True):
            slow.lerp_(fast, 1 - MOMENTUM)
