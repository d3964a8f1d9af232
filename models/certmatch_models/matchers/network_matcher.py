"""A matcher made of a frozen backbone, a network and rounding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from certmatch_models.catalogue.checkpoint import Sight
from certmatch_models.catalogue.trust import ConfidenceWeights
from certmatch_models.confidence.signals import Signals, read_signals
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.lookup import look_up
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.turns import Encode, choose_turns, turned_points
from certmatch_models.features.view import View
from certmatch_models.matchers.network import Graph, Network, Solution
from certmatch_models.matchers.prepared import Prepared, PreparingMatcher
from certmatch_models.matchers.protocol import Judgement
from certmatch_models.matchers.rounding import LEAST_MASS, round_plans

PLAIN_SIGHT = Sight()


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
class Seen:
    """One crop after its turn: the backbone's deepest map and the network's, each (1, side, side, width)."""

    quarters: int
    raw: Tensor
    maps: tuple[Tensor, ...]

    def graph(self, points: Tensor) -> Graph:
        """Points (batch, n, 2) in the unit box before its turn."""
        return graph_at(self.maps, turned_points(points.to(self.raw.device), self.quarters))


@dataclass(frozen=True)
class PreparedPair(Prepared):
    assigner: Assigner
    views: tuple[View, View]
    seen: tuple[Seen, Seen]
    confidence: ConfidenceWeights | None

    @torch.inference_mode()
    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return self.assigner.partners(*self._graphs(points_a, points_b))

    def plan(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Points in pixels to the soft plan (batch, n, m), differentiably."""
        return self.assigner.plan(*self._graphs(points_a, points_b))

    @torch.inference_mode()
    def signals(self, points_a: Tensor, points_b: Tensor) -> Signals:
        """Of the clean points (n, 2) and (m, 2), in pixels."""
        a, b = self._graphs(points_a[None], points_b[None])
        maps, clean = (self.seen[0].raw, self.seen[1].raw), (a.points[0], b.points[0])
        return read_signals(self.assigner.plan(a, b)[0], maps, clean, self.assigner.least_mass)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        if self.confidence is None:
            return None
        confidence, related = self.signals(points_a, points_b).weighed(self.confidence)
        return Judgement(confidence[np.arange(len(partners)), partners], related)

    def _graphs(self, *points: Tensor) -> list[Graph]:
        sides = zip(self.views, self.seen, points, strict=True)
        return [seen.graph(view.to_unit(side)) for view, seen, side in sides]


def graph_at(maps: tuple[Tensor, ...], points: Tensor) -> Graph:
    return Graph(tuple(look_up(one, points) for one in maps), points)


class NetworkMatcher(PreparingMatcher):
    """A `Matcher` and a `PixelMatcher`."""

    def __init__(
        self,
        backbone: Backbone,
        network: Network,
        sight: Sight = PLAIN_SIGHT,
        confidence: ConfidenceWeights | None = None,
    ) -> None:
        self.backbone, self.sight, self.confidence = backbone, sight, confidence
        self.network = network.to(backbone.device).eval().requires_grad_(False)
        self.crop_size = sight.crop_size or backbone.spec.crop_size

    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> PreparedPair:
        crops = a.crop(self.crop_size), b.crop(self.crop_size)
        maps = self.backbone.cached(crops[0][None]), self.backbone.cached(crops[1][None])
        seen = self._see(crops, maps, self.backbone.cached)
        return PreparedPair(Assigner.of(self.network, allow_unmatched), (a, b), seen, self.confidence)

    @torch.inference_mode()
    def match_crops(
        self, crops_a: Tensor, crops_b: Tensor, points_a: Tensor, points_b: Tensor, allow_unmatched: bool
    ) -> Tensor:
        """Each sample chooses its own turns, since the clean images must choose nothing."""
        encode = self.backbone.encode
        samples = zip(crops_a, crops_b, encode(crops_a), encode(crops_b), strict=True)
        seen = [self._see((a, b), (map_a[None], map_b[None]), encode) for a, b, map_a, map_b in samples]
        a, b = (
            Graph.joined([both[side].graph(at[None]) for both, at in zip(seen, points, strict=True)])
            for side, points in enumerate((points_a, points_b))
        )
        return Assigner.of(self.network, allow_unmatched).partners(a, b)

    def _see(
        self, crops: tuple[Tensor, Tensor], maps: tuple[Tensor, Tensor], encode: Encode
    ) -> tuple[Seen, Seen]:
        """Crops (3, size, size), and their upright maps (1, side, side, channels)."""
        deepest, turns = self.backbone.deepest, (0, 0)
        if self.sight.turns:
            turns, maps = choose_turns(crops, maps, encode, deepest)

        def seen(side: int) -> Seen:
            features = smoothed(maps[side], self.sight.smoothing)
            projected = tuple(one.contiguous() for one in self.network.project(features))
            return Seen(turns[side], deepest(features), projected)

        return seen(0), seen(1)
