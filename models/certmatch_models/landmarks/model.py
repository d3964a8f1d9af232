"""Points from one object to another of its kind."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import cdist

from certmatch_models.calibration.errors import ErrorModel
from certmatch_models.calibration.scorer import Scorer
from certmatch_models.catalogue.checkpoint import file_hash, read_weights
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.rotation import choose_rotations
from certmatch_models.features.view import View
from certmatch_models.landmarks.encoded import CROP_SIZE, Encoded, Template
from certmatch_models.landmarks.locating import locate, most_similar_first
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.landmarks.plan import CellPlan
from certmatch_models.landmarks.protocol import DetectedPoints, TransferredPoints, Transferring
from certmatch_models.landmarks.sift_points import detect_points, spaced_out
from certmatch_models.landmarks.templates import Templates, rotations_by_labels
from certmatch_models.pair.analysis import Analysis, analysis_of
from certmatch_models.pair.canvas import Canvas
from certmatch_models.yielding import yield_point

NETWORK = "network."  # the prefix of its weights in the checkpoint
TOLERANCE, FOUND_TOLERANCE = 0.03, 0.1  # of the longer side of b's box
LEAST_ERROR = 0.1  # pixels, since no label is finer
MOST_IF_MIRRORED = 0.8  # by a guess, which may take left for right
CANDIDATES, FOUND_POINTS, FOUND_SPACING = 200, 20, 0.08  # the spacing is a share of the box


@dataclass(frozen=True)
class PreparedTransfer(Transferring):
    views: tuple[View, View]
    model: "TransferModel"

    def transfer(self, points: np.ndarray, tolerance: float | None = None) -> TransferredPoints:
        return self.from_templates(self.model.fit([self.views[0]], [points]), tolerance)

    def from_templates(self, templates: Templates, tolerance: float | None = None) -> TransferredPoints:
        """The first template is a. Gives the landmarks that any template has."""
        found, starts, related = self.unchecked(templates, tolerance)
        return replace(
            found,
            confidence=self.analysis.checked(found.confidence, starts, found.points, related),
            related=self.analysis.related(related),
            doubt=self.analysis.object_doubt(related),
        )

    def unchecked(
        self, templates: Templates, tolerance: float | None
    ) -> tuple[TransferredPoints, np.ndarray, float]:
        """By the model alone, as if the images were related. With a's points (k, 2), and `related`."""
        first, b, has = templates.members[0], self._b_standing_like(templates), templates.has
        found = locate(b, templates.members, templates.detector)
        starts, ends = first.image.pose.to_pixels(first.points), b.pose.to_pixels(found.points)
        factors = templates.left_out.factors if templates.left_out else 1
        errors = self.model.errors(found.signals).times(b.pose.size * factors).at_least(LEAST_ERROR)
        tolerance = tolerance or TOLERANCE * b.pose.size
        related = self.model.relatedness(most_similar_first(b, templates.members)[0].image, b)

        is_in_a_box = np.any(
            [(np.abs(one.points - 0.5) <= 0.5 + 1e-9).all(axis=1) for one in templates.members], 0
        )
        confidence = errors.within(tolerance) * self.model.visible(found.signals)
        confidence *= is_in_a_box & self.views[1].holds(ends)
        if b.pose.is_mirrored and not self.analysis.appearance.is_mirror_image:
            confidence = confidence.clip(max=MOST_IF_MIRRORED)
        radii, weights = errors.radius.clip(max=np.hypot(*self.views[1].image.size)), self.model.weights_hash
        placed = TransferredPoints(
            ends[has], confidence[has], radii[has], tolerance, related, transfer_weights_hash=weights
        )
        return placed, starts[has], related

    def detect(self, most: int) -> DetectedPoints:
        """Two objects share no corners. So b's points are a's, transferred: the surest, well apart."""
        (a, b), points = (
            self.views,
            detect_points(Canvas.of(self.views[0], self.model.backbone.device), CANDIDATES),
        )
        if not len(points):
            return DetectedPoints(points, points, np.empty((0, 0)), self.model.weights_hash)
        found = self.transfer(points, FOUND_TOLERANCE * max(b.extent))
        order = np.argsort(-found.confidence.round(3), kind="stable")
        order = order[b.holds(found.points[order].round(2))]
        starts, ends = points[order] / a.extent, found.points[order] / b.extent
        too_close = np.minimum(cdist(starts, starts), cdist(ends, ends)) < FOUND_SPACING
        kept = order[spaced_out([np.flatnonzero(row).tolist() for row in too_close])][
            : min(most, FOUND_POINTS)
        ]
        # A matcher finds the best partner on offer, which is right only if it was transferred rightly.
        return DetectedPoints(
            points[kept],
            found.points[kept].round(2),
            np.diag(found.confidence[kept]),
            self.model.weights_hash,
        )

    @cached_property
    def analysis(self) -> Analysis:
        return analysis_of(*self.views, self.model.backbone)

    def _b_standing_like(self, templates: Templates) -> Encoded:
        """It is mirrored only if that makes it more like a than it is like any template."""
        (a, b), first = self.views, templates.members[0].image

        def posed(view: View) -> Encoded:
            of_a, of_b = rotations_of(a, view, self.model.backbone)[0]
            return self.model.encoded(view, (first.pose.quarters + of_b - of_a) % 4)

        def similarity(image: Encoded) -> float:
            return max(float(one.image.summary @ image.summary) for one in templates.members)

        if self.analysis.appearance.is_mirror_image:
            return posed(replace(b, is_mirrored=True))
        candidates = [posed(b)]
        if candidates[0].pose.quarters and len(templates.members) > 1:  # a alone may have misled it
            candidates.append(self.model.encoded(b, 0))
        if self.analysis.face_apart:
            candidates.append(posed(replace(b, is_mirrored=True)))
        return max(candidates, key=similarity)


@dataclass(frozen=True)
class TransferModel:
    backbone: Backbone
    network: PartDescriptors
    related: Scorer
    errors: ErrorModel  # of a landmark that b shows, as shares of its box's longer side
    visible: Scorer  # that b shows it
    weights_hash: str

    @classmethod
    def from_checkpoint(cls, path: Path, backbone: Backbone) -> "TransferModel":
        weights_hash, network = file_hash(path), PartDescriptors(backbone.spec.widths)
        weights = read_weights(path, weights_hash)
        network.load_state_dict({key: torch.tensor(weights[NETWORK + key]) for key in network.state_dict()})
        return cls(
            backbone,
            network.to(backbone.device).eval().requires_grad_(False),
            Scorer.from_weights(weights, "related"),
            ErrorModel.from_weights(weights, "errors"),
            Scorer.from_weights(weights, "visible"),
            weights_hash,
        )

    def prepare(self, a: View, b: View) -> PreparedTransfer:
        return PreparedTransfer((a, b), self)

    def fit(
        self, views: Iterable[View], labels: Sequence[np.ndarray], partial: Collection[int] = ()
    ) -> Templates:
        """Each view's points (k, 2) in its pixels, NaN where missing. No view is kept."""
        images = map(self.encoded, views, rotations_by_labels(labels))
        members = [
            Template(one, one.pose.to_unit(points), index in partial)
            for index, (one, points) in enumerate(zip(images, labels, strict=True))
        ]
        return Templates.fitted(members, self.errors, self.relatedness)

    def relatedness(self, a: Encoded, b: Encoded) -> float:
        yield_point()
        return float(self.related({**CellPlan(a.descriptors, b.descriptors, a.raw_width).overall}))

    def encoded(self, view: View, quarters: int) -> Encoded:
        return Encoded.of(view, quarters, self.backbone, self.network)

    def plan(self, a: View, b: View) -> CellPlan:
        """The descriptors come from the rotated crops, and go back to the places of their cells."""
        first, second = (
            self.network(maps)[0].rot90(-quarters)
            for quarters, maps in zip(*rotations_of(a, b, self.backbone), strict=True)
        )
        return CellPlan(first, second, self.network.raw_width)


def rotations_of(a: View, b: View, backbone: Backbone) -> tuple[list[int], tuple[torch.Tensor, torch.Tensor]]:
    """The quarter rotations that make the two stand alike, and their maps after those."""
    crops = a.crop(CROP_SIZE)[None], b.crop(CROP_SIZE)[None]
    upright = backbone.cached(crops[0]), backbone.cached(crops[1])
    rotations, maps = choose_rotations(crops, upright, backbone.cached, backbone.deepest)
    return rotations[0].tolist(), maps
