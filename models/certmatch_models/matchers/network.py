"""What our matchers share: a frozen backbone, a network from node features to a plan, and rounding."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.lookup import look_up
from certmatch_models.features.view import View
from certmatch_models.matchers.protocol import MatchPoints
from certmatch_models.matchers.rounding import round_plans


@dataclass(frozen=True)
class Graph:
    """One side of a batch: `Network.project`'s outputs (batch, n, width) at points (batch, n, 2) of the
    unit box."""

    features: tuple[Tensor, ...]
    points: Tensor

    def __getitem__(self, samples: slice) -> "Graph":
        return Graph(tuple(one[samples] for one in self.features), self.points[samples])


@dataclass(frozen=True)
class Solution:
    """`log_plan` is (batch, n, m), with any dummy row and column last. The rest serves training."""

    log_plan: Tensor
    terms: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Truth:
    """Of a training batch: the first `shared` points correspond in order. With `partial`, both sides also
    hold strays; with `same_scene`, one image is a warped copy of the other."""

    shared: int
    partial: bool = False
    same_scene: bool = False


class Network(nn.Module):
    differentiable = True

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        """Linear maps of backbone features (..., channels). They commute with the lookup, so a pair's
        two feature maps are projected once, not every sample's points."""
        raise NotImplementedError

    def forward(self, a: Graph, b: Graph, allow_unmatched: bool = False) -> Solution:
        """`a` has no more points than `b`."""
        raise NotImplementedError

    def plan(self, a: Graph, b: Graph, allow_unmatched: bool = False) -> Tensor:
        """The soft plan (batch, n, m), for any counts."""
        n, m = a.points.shape[1], b.points.shape[1]
        if n > m:
            return self.plan(b, a, allow_unmatched).mT
        return self(a, b, allow_unmatched).log_plan[:, :n, :m].clamp(min=-60).exp()


class Trainable(Network):
    """`widths` are the channel counts of the backbone's layers; `settings` is a `Settings` dataclass."""

    Settings: ClassVar[Any]

    def __init__(self, widths: tuple[int, ...], settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        """The matcher's own loss, to which training adds the output-similarity term."""
        raise NotImplementedError


@dataclass(frozen=True)
class PreparedPair:
    """Two views with their projected feature maps, each (1, rows, columns, width)."""

    network: Network
    views: tuple[View, View]
    maps: tuple[tuple[Tensor, ...], ...]
    allow_unmatched: bool

    def plan(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Points in pixels to the soft plan (batch, n, m), differentiably."""
        sides = zip(self.views, self.maps, (points_a, points_b), strict=True)
        a, b = (graph_at(maps, view.to_unit(points.to(maps[0].device))) for view, maps, points in sides)
        return self.network.plan(a, b, self.allow_unmatched)

    @torch.inference_mode()
    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return round_plans(self.plan(points_a, points_b), self.allow_unmatched)


def graph_at(maps: tuple[Tensor, ...], points: Tensor) -> Graph:
    return Graph(tuple(look_up(one, points) for one in maps), points)


class NetworkMatcher:
    """A `Matcher` and `PixelMatcher` made of a backbone and a network."""

    def __init__(self, backbone: Backbone, network: Network) -> None:
        self.backbone = backbone
        self.network = network.to(backbone.device).eval().requires_grad_(False)
        self.crop_size = backbone.spec.crop_size

    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> MatchPoints:
        return self.prepare_soft(a, b, allow_unmatched)

    def prepare_soft(self, a: View, b: View, allow_unmatched: bool = False) -> PreparedPair:
        maps = tuple(self._project(self.backbone.feature_map(view)[None]) for view in (a, b))
        return PreparedPair(self.network, (a, b), maps, allow_unmatched)

    @torch.inference_mode()
    def match_crops(
        self, crops_a: Tensor, crops_b: Tensor, points_a: Tensor, points_b: Tensor, allow_unmatched: bool
    ) -> Tensor:
        a, b = (
            graph_at(self._project(self.backbone.encode(crops)), points.to(self.backbone.device))
            for crops, points in ((crops_a, points_a), (crops_b, points_b))
        )
        return round_plans(self.network.plan(a, b, allow_unmatched), allow_unmatched)

    def _project(self, maps: Tensor) -> tuple[Tensor, ...]:
        return tuple(one.contiguous() for one in self.network.project(maps))


def cosines(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Features (batch, n, width) and (batch, m, width) to the cosines within a, within b, and across."""
    within_a, within_b, across = a @ a.mT, b @ b.mT, a @ b.mT
    # Scaling the small products is cheaper than scaling the wide features.
    unit_a, unit_b = ((gram.diagonal(dim1=1, dim2=2) + 1e-12).rsqrt() for gram in (within_a, within_b))
    return (
        within_a * unit_a[:, :, None] * unit_a[:, None],
        within_b * unit_b[:, :, None] * unit_b[:, None],
        across * unit_a[:, :, None] * unit_b[:, None],
    )
