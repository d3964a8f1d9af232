"""ASAR (Ren et al., 2022): NGMv2 with adversarial training and an appearance-aware term."""

import torch
from torch import Tensor

from certmatch_models.matchers.losses import permutation_loss
from certmatch_models.matchers.network import Graph, Solution, Truth, cosines
from certmatch_models.matchers.solvers.delaunay import delaunay
from certmatch_models.matchers.solvers.ngmv2 import NgmV2

POINT_STEP, FEATURE_STEP = 4 / 256, 0.02  # the attack's radius: in the unit box, and in the features' spread
APPEARANCE_WEIGHT = 0.5


class Asar(NgmV2):
    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        clean, solution = super().loss(a, b, truth)
        attacked = self(*self._attacked(a, b)).log_plan.exp()
        nodes_a, nodes_b = (self.embed(side, delaunay(side.points)) for side in (a, b))
        # The points that an attack confuses look alike, so their embeddings are pushed apart.
        confused = attacked.detach() * (1 - torch.eye(*attacked.shape[1:], device=attacked.device))
        appearance = (confused * cosines(nodes_a, nodes_b)[2].relu()).sum(dim=2).mean()
        return (clean + permutation_loss(attacked)) / 2 + APPEARANCE_WEIGHT * appearance, solution

    def _attacked(self, a: Graph, b: Graph) -> tuple[Graph, Graph]:
        """One signed gradient step on both sides' features and positions."""
        probes = [
            tensor.detach().requires_grad_() for side in (a, b) for tensor in (*side.features, side.points)
        ]
        plan = self(Graph((probes[0],), probes[1]), Graph((probes[2],), probes[3])).log_plan.exp()
        signs = [
            gradient.nan_to_num().sign() for gradient in torch.autograd.grad(permutation_loss(plan), probes)
        ]

        def moved(side: Graph, of_features: Tensor, of_points: Tensor) -> Graph:
            features = side.features[0] + FEATURE_STEP * side.features[0].detach().std() * of_features
            return Graph((features,), side.points + POINT_STEP * of_points)

        return moved(a, *signs[:2]), moved(b, *signs[2:])
