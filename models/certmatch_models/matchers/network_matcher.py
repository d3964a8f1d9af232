"""A matcher made of a frozen backbone, a network and rounding."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.lookup import look_up
from certmatch_models.features.view import View
from certmatch_models.matchers.network import Graph, Network, Solution
from certmatch_models.matchers.prepared import Prepared
from certmatch_models.matchers.rounding import LEAST_MASS, round_plans


@dataclass(frozen=True)
class Assigner:
    """A network and its rounding, bound to whole or to partial matching."""

    solve: Callable[[Graph, Graph], Solution]
    least_mass: float | None

    @classmethod
    def of(cls, network: Network, allow_unmatched: bool) -> "Assigner":
        return cls(network.forward_partial, LEAST_MASS) if allow_unmatched else cls(network, None)

    def plan(self, a: Graph, b: Graph) -> Tensor:
        """The soft plan (batch, n, m), for any counts."""
        n, m = a.points.shape[1], b.points.shape[1]
        if n > m:
            return self.plan(b, a).mT
        return self.solve(a, b).log_plan[:, :n, :m].clamp(min=-60).exp()

    def partners(self, a: Graph, b: Graph) -> Tensor:
        """(batch, n)."""
        return round_plans(self.plan(a, b), self.least_mass)


@dataclass(frozen=True)
class PreparedPair(Prepared):
    """Two views with their projected feature maps, each (1, rows, columns, width)."""

    assigner: Assigner
    views: tuple[View, View]
    maps: tuple[tuple[Tensor, ...], ...]

    @torch.inference_mode()
    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return self.assigner.partners(*self._graphs(points_a, points_b))

    def plan(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Points in pixels to the soft plan (batch, n, m), differentiably."""
        return self.assigner.plan(*self._graphs(points_a, points_b))

    def _graphs(self, *points: Tensor) -> list[Graph]:
        sides = zip(self.views, self.maps, points, strict=True)
        return [graph_at(maps, view.to_unit(side.to(maps[0].device))) for view, maps, side in sides]


def graph_at(maps: tuple[Tensor, ...], points: Tensor) -> Graph:
    return Graph(tuple(look_up(one, points) for one in maps), points)


class NetworkMatcher:
    """A `Matcher` and a `PixelMatcher`."""

    def __init__(self, backbone: Backbone, network: Network) -> None:
        self.backbone = backbone
        self.network = network.to(backbone.device).eval().requires_grad_(False)
        self.crop_size = backbone.spec.crop_size

    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> PreparedPair:
        maps = tuple(self._project(self.backbone.feature_map(view)[None]) for view in (a, b))
        return PreparedPair(Assigner.of(self.network, allow_unmatched), (a, b), maps)

    @torch.inference_mode()
    def match_crops(
        self, crops_a: Tensor, crops_b: Tensor, points_a: Tensor, points_b: Tensor, allow_unmatched: bool
    ) -> Tensor:
        a, b = (
            graph_at(self._project(self.backbone.encode(crops)), points.to(self.backbone.device))
            for crops, points in ((crops_a, points_a), (crops_b, points_b))
        )
        return Assigner.of(self.network, allow_unmatched).partners(a, b)

    def _project(self, maps: Tensor) -> tuple[Tensor, ...]:
        return tuple(one.contiguous() for one in self.network.project(maps))
