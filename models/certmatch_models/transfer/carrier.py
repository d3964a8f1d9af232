"""A field between two objects of a kind, from the images alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import cdist

from certmatch_models.catalogue.checkpoint import file_hash, read_weights
from certmatch_models.confidence.scorer import Scorer, Signals
from certmatch_models.confidence.vetoes import Vetoes
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.turns import choose_turns
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import Carried
from certmatch_models.scene.detection import detect_points, spaced_out
from certmatch_models.scene.field import Field
from certmatch_models.transfer.network import PartDescriptors
from certmatch_models.transfer.plan import CellPlan

CROP_SIZE = 336
NODES = 73  # along each side of a's box
NETWORK = "network."  # the prefix of its weights in the checkpoint
CANDIDATES, FOUND_POINTS, FOUND_SPACING = 400, 20, 0.08  # the spacing is a share of the box


@dataclass(frozen=True)
class PreparedCarrier:
    plan: CellPlan
    views: tuple[View, View]
    carrier: "Carrier"

    @cached_property
    def vetoes(self) -> Vetoes:
        return Vetoes(self.views, self.carrier.backbone, CROP_SIZE)

    @cached_property
    def related(self) -> float:
        plan = self.carrier.prepare(*cleaned).plan if (cleaned := self.vetoes.cleaned) else self.plan
        return float(self.carrier.related({**plan.overall}))

    @cached_property
    def field(self) -> Field:
        (a, b), steps = self.views, torch.linspace(0, 1, NODES, device=self.plan.a.device)
        ends = self.plan.carry(torch.cartesian_prod(steps, steps).flip(1)).double().cpu().numpy()
        targets = ends.reshape(NODES, NODES, 2) * b.extent + b.box[:2]
        return Field(np.array(a.box[:2], dtype=float), np.array(a.extent) / (NODES - 1), targets)

    def carry(self, points: np.ndarray) -> Carried:
        """Points (n, 2) in a's pixels."""
        landed, related = self.field(points), self.related
        starts, ends = (
            view.to_unit(torch.from_numpy(at)) for view, at in zip(self.views, (points, landed), strict=True)
        )
        confidence = self.carrier.carry(carry_signals(self.plan, starts, ends)) * self.views[0].holds(points)
        confidence *= self.vetoes.allow(points, landed) * related
        return Carried(landed, confidence, self.field.lipschitz(points, 1), related, self.vetoes.doubt)

    def surest_points(self, most: int) -> tuple[np.ndarray, Carried]:
        """Some of a's detected points (k, 2), well apart in both images, and where they are carried."""
        points = detect_points(self.views[0], CANDIDATES)
        if len(points):
            carried = self.carry(points)
            order = np.argsort(-carried.confidence.round(3), kind="stable")
            a, b = points[order] / self.views[0].extent, carried.points[order] / self.views[1].extent
            too_close = np.minimum(cdist(a, a), cdist(b, b)) < FOUND_SPACING
            points = points[order[spaced_out([np.flatnonzero(row).tolist() for row in too_close])]]
        points = points[: min(most, FOUND_POINTS)]
        return points, self.carry(points)


def carry_signals(plan: CellPlan, starts: torch.Tensor, ends: torch.Tensor) -> Signals:
    """Of points (k, 2) in the unit boxes."""
    found = plan.signals(starts.to(plan.a.device), ends.to(plan.a.device))
    return {**{name: one.double().cpu().numpy() for name, one in found.items()}, **plan.overall}


@dataclass(frozen=True)
class Carrier:
    backbone: Backbone
    network: PartDescriptors
    carry: Scorer  # that a point is visible in b and was carried to within a tenth of its box, if related
    related: Scorer
    weights_hash: str

    @classmethod
    def from_checkpoint(cls, path: Path, backbone: Backbone) -> "Carrier":
        weights_hash, network = file_hash(path), PartDescriptors(backbone.spec.widths)
        weights = read_weights(path, weights_hash)
        network.load_state_dict({key: torch.tensor(weights[NETWORK + key]) for key in network.state_dict()})
        carry, related = (Scorer.from_weights(weights, name) for name in ("carry", "related"))
        return cls(
            backbone, network.to(backbone.device).eval().requires_grad_(False), carry, related, weights_hash
        )

    def prepare(self, a: View, b: View) -> PreparedCarrier:
        backbone, crops = self.backbone, (a.crop(CROP_SIZE)[None], b.crop(CROP_SIZE)[None])
        upright = backbone.cached(crops[0]), backbone.cached(crops[1])
        turns, maps = choose_turns(crops, upright, backbone.cached, backbone.deepest)
        # The descriptors come from the turned crop, and go back to the places of their cells.
        first, second = (
            self.network(one)[0].rot90(-turn) for one, turn in zip(maps, turns[0].tolist(), strict=True)
        )
        return PreparedCarrier(CellPlan(first, second, self.network.raw_width), (a, b), self)
