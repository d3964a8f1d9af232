"""A warp between two objects of a kind, from the images alone."""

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
from certmatch_models.features.rotation import choose_rotations
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import DetectedPoints, TransferredPoints, Transferring
from certmatch_models.scene.detection import detect_points, spaced_out
from certmatch_models.scene.warp import Warp
from certmatch_models.transfer.network import PartDescriptors
from certmatch_models.transfer.plan import CellPlan

CROP_SIZE = 336
NODES = 73  # along each side of a's box
NETWORK = "network."  # the prefix of its weights in the checkpoint
CANDIDATES, FOUND_POINTS, FOUND_SPACING = 400, 20, 0.08  # the spacing is a share of the box


@dataclass(frozen=True)
class PreparedTransfer(Transferring):
    plan: CellPlan
    views: tuple[View, View]
    model: "TransferModel"

    @cached_property
    def vetoes(self) -> Vetoes:
        return Vetoes(self.views, self.model.backbone, CROP_SIZE)

    @cached_property
    def related(self) -> float:
        plan = self.model.prepare(*cleaned).plan if (cleaned := self.vetoes.cleaned) else self.plan
        return float(self.model.related({**plan.overall}))

    @cached_property
    def warp(self) -> Warp:
        (a, b), steps = self.views, torch.linspace(0, 1, NODES, device=self.plan.a.device)
        ends = self.plan.transfer(torch.cartesian_prod(steps, steps).flip(1)).double().cpu().numpy()
        targets = ends.reshape(NODES, NODES, 2) * b.extent + b.box[:2]
        return Warp(np.array(a.box[:2], dtype=float), np.array(a.extent) / (NODES - 1), targets)

    def transfer(self, points: np.ndarray) -> TransferredPoints:
        """Points (n, 2) in a's pixels."""
        landed, related = self.warp(points), self.related
        starts, ends = (
            view.to_unit(torch.from_numpy(at)) for view, at in zip(self.views, (points, landed), strict=True)
        )
        confidence = self.model.transfer(transfer_signals(self.plan, starts, ends)) * self.views[0].holds(
            points
        )
        confidence *= self.vetoes.allow(points, landed) * related
        return TransferredPoints(
            landed,
            confidence,
            self.warp.lipschitz(points, 1),
            related,
            self.vetoes.doubt,
            self.model.weights_hash,
        )

    def detect(self, most: int) -> DetectedPoints:
        """Two objects share no corners. So b's points are a's, transferred: the surest, well apart."""
        points = detect_points(self.views[0], CANDIDATES)
        if len(points):
            transferred = self.transfer(points)
            order = np.argsort(-transferred.confidence.round(3), kind="stable")
            a, b = points[order] / self.views[0].extent, transferred.points[order] / self.views[1].extent
            too_close = np.minimum(cdist(a, a), cdist(b, b)) < FOUND_SPACING
            points = points[order[spaced_out([np.flatnonzero(row).tolist() for row in too_close])]]
        points = points[: min(most, FOUND_POINTS)]
        transferred = self.transfer(points)
        # A matcher finds the best partner on offer, which is right only if it was transferred rightly.
        return DetectedPoints(
            points, transferred.points.round(2), np.diag(transferred.confidence), self.model.weights_hash
        )


def transfer_signals(plan: CellPlan, starts: torch.Tensor, ends: torch.Tensor) -> Signals:
    """Of points (k, 2) in the unit boxes."""
    found = plan.signals(starts.to(plan.a.device), ends.to(plan.a.device))
    return {**{name: one.double().cpu().numpy() for name, one in found.items()}, **plan.overall}


@dataclass(frozen=True)
class TransferModel:
    backbone: Backbone
    network: PartDescriptors
    transfer: (
        Scorer  # that a point is visible in b and was transferred to within a tenth of its box, if related
    )
    related: Scorer
    weights_hash: str

    @classmethod
    def from_checkpoint(cls, path: Path, backbone: Backbone) -> "TransferModel":
        weights_hash, network = file_hash(path), PartDescriptors(backbone.spec.widths)
        weights = read_weights(path, weights_hash)
        network.load_state_dict({key: torch.tensor(weights[NETWORK + key]) for key in network.state_dict()})
        transfer, related = (Scorer.from_weights(weights, name) for name in ("carry", "related"))
        return cls(
            backbone,
            network.to(backbone.device).eval().requires_grad_(False),
            transfer,
            related,
            weights_hash,
        )

    def prepare(self, a: View, b: View) -> PreparedTransfer:
        backbone, crops = self.backbone, (a.crop(CROP_SIZE)[None], b.crop(CROP_SIZE)[None])
        upright = backbone.cached(crops[0]), backbone.cached(crops[1])
        rotations, maps = choose_rotations(crops, upright, backbone.cached, backbone.deepest)
        # The descriptors come from the rotated crop, and go back to the places of their cells.
        first, second = (
            self.network(one)[0].rot90(-rotation)
            for one, rotation in zip(maps, rotations[0].tolist(), strict=True)
        )
        return PreparedTransfer(CellPlan(first, second, self.network.raw_width), (a, b), self)
