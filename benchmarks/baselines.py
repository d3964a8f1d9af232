"""The default model's pipeline with another transport in its place, for timing alone.

POT's problem is the smaller one: one structure matrix and no alignment term, at the same step counts.
"""

import warnings

import ot
import torch
from torch import Tensor

from certmatch_models.matchers.network import Graph
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.otgm.network import Otgm
from certmatch_models.matchers.transport import distances

EPSILON, STRUCTURE_SHARE = 0.2, 0.2
warnings.filterwarnings("ignore", module="ot")  # a fixed step count is, to POT, a failure to converge


class PotPerSample(Otgm):
    def _transport(self, a: Graph, b: Graph, node_cost: Tensor, *unused: object) -> Tensor:
        matrices = (one[0].double().numpy() for one in (node_cost, distances(a.points), distances(b.points)))
        steps = {"max_iter": self.settings.transport_steps, "numItermax": self.settings.sweeps}
        plan = ot.gromov.entropic_fused_gromov_wasserstein(
            *matrices, epsilon=EPSILON, alpha=STRUCTURE_SHARE, symmetric=True, solver="PPA", **steps
        )
        return torch.from_numpy(plan).log()[None]


class PotBatched(Otgm):
    def _transport(self, a: Graph, b: Graph, node_cost: Tensor, *unused: object) -> Tensor:
        steps = {"max_iter": self.settings.transport_steps, "max_iter_inner": self.settings.sweeps}
        sides = distances(a.points), distances(b.points)
        return ot.solve_gromov_batch(
            *sides, EPSILON, symmetric=True, M=node_cost, alpha=STRUCTURE_SHARE, **steps
        ).plan.log()


def with_transport(matcher: NetworkMatcher, kind: type[Otgm]) -> NetworkMatcher:
    assert isinstance(matcher.network, Otgm)
    network = kind(matcher.backbone.spec.widths, matcher.network.settings)
    network.load_state_dict(matcher.network.state_dict())
    return NetworkMatcher(matcher.backbone, network, matcher.preprocessing, dense=matcher.dense)
