"""The model `transport`: fused transport on raw backbone features, with no learned weights."""

from dataclasses import dataclass

from torch import Tensor

from certmatch_models.matchers.network import Graph, Network, Solution, cosines
from certmatch_models.matchers.transport import GromovCost, distances, transport


@dataclass(eq=False)
class TrainingFree(Network):
    raw_width: int
    node_share: float = 0.8  # the method's lambda
    distance_weight: float = 3.0  # of the points' layout, beside their appearance
    unmatched_cost: float = 0.65  # in partial matching, a dearer pair attracts no mass
    temperature: float = 0.15
    steps: int = 8
    sweeps: int = 3
    is_quick = True

    def __post_init__(self) -> None:
        super().__init__()

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        return (features[..., -self.raw_width :],)

    def forward_partial(self, a: Graph, b: Graph) -> Solution:
        return self(a, b, partial=True)

    def forward(self, a: Graph, b: Graph, partial: bool = False) -> Solution:
        within_a, within_b, across = cosines(a.features[0], b.features[0])
        node_cost = self.node_share * (1 - across) - partial * self.unmatched_cost
        appearance = GromovCost(within_a[..., None], within_b[..., None])
        layout = GromovCost(distances(a.points)[..., None], distances(b.points)[..., None], rescale=True)

        def cost_at(step: int, plan: Tensor) -> Tensor:
            edge_cost = appearance(plan) + self.distance_weight * layout(plan)
            return (node_cost + (1 - self.node_share) * edge_cost) / self.temperature

        return Solution(transport(cost_at, across, self.steps, self.sweeps, partial))
