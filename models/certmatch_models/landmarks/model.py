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
from certmatch_models.features.lookup import look_up
from certmatch_models.features.pose import pose_search
from certmatch_models.features.similarity_fit import cell_centres
from certmatch_models.features.view import View
from certmatch_models.landmarks.encoded import CROP_SIZE, Encoded, Encoder, Picture
from certmatch_models.landmarks.locating import most_similar_first
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.landmarks.plan import CellPlan
from certmatch_models.landmarks.protocol import DetectedPoints, TransferredPoints, Transferring
from certmatch_models.landmarks.refinement import NEARLY_EXACT
from certmatch_models.landmarks.sift_points import detect_points, spaced_out
from certmatch_models.landmarks.templates import Templates, locator_for
from certmatch_models.pair.analysis import Analysis, analysis_of
from certmatch_models.pair.canvas import Canvas
from certmatch_models.yielding import yield_point

NETWORK = "network."  # the prefix of its weights in the checkpoint
TOLERANCE, FOUND_TOLERANCE = 0.03, 0.1  # of the longer side of b's box
LEAST_ERROR, LEAST_RADIUS = 0.1, 0.3  # pixels, since no label is finer
MOST_IF_MIRRORED = 0.8  # by a guess, which may take left for right
MOST_EXACT = 0.25  # of the points of two objects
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
        view, is_mirror_image = self.views[1], self.analysis.appearance.is_mirror_image
        found = templates.locate(Picture.of(replace(view, is_mirrored=True) if is_mirror_image else view))
        members, has, b = templates.labelled.members, templates.labelled.has, found.estimate.whole
        errors, radii = found.errors(self.model.errors), found.radii(self.model.errors)
        if left_out := templates.left_out:
            errors, radii = left_out.corrected(errors), radii * left_out.factors
        tolerance = tolerance or TOLERANCE * max(view.extent)
        related = self.model.relatedness(most_similar_first(b, members)[0].whole, b)
        confidence = errors.at_least(LEAST_ERROR).within(tolerance) * self.model.visible(found.signals)
        confidence *= np.any([one.pyramid.frame.holds(one.points) for one in members], 0) & view.holds(
            found.points
        )
        if b.frame.is_mirrored != is_mirror_image:
            confidence = confidence.clip(max=MOST_IF_MIRRORED)
        radii = radii.clip(LEAST_RADIUS, np.hypot(*view.image.size))
        placed = TransferredPoints(
            found.points[has],
            confidence[has],
            radii[has],
            tolerance,
            related,
            transfer_weights_hash=self.model.weights_hash,
            exact_share=float(np.mean(np.asarray(found.signals["best_correlation"])[has] > NEARLY_EXACT)),
        )
        return placed, members[0].points[has], related

    def detect(self, most: int) -> DetectedPoints:
        """Two objects share no corners. So b's points are a's, transferred: the surest, well apart."""
        (a, b), points = (
            self.views,
            detect_points(Canvas.of(self.views[0], self.model.backbone.device), CANDIDATES),
        )
        if not len(points):
            return DetectedPoints(points, points, np.empty((0, 0)), self.model.weights_hash)
        found = self.transfer(points, FOUND_TOLERANCE * max(b.extent))
        if found.exact_share > MOST_EXACT:  # the same pixels are one scene, or else a pattern that repeats
            found = replace(found, confidence=found.confidence.clip(max=self.analysis.same_scene))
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
        """The first views' points (k, 2) in their pixels, NaN where missing. Any others are unlabelled.
        No view is kept."""
        pictures = [*map(Picture.of, views)]
        labelled, unlabelled = pictures[: len(labels)], pictures[len(labels) :]
        locator = locator_for(Encoder(self.backbone, self.network), labelled, labels, partial)
        return Templates.fitted(locator, labelled, [*map(locator, unlabelled)], self.errors, self.relatedness)

    def relatedness(self, a: Encoded, b: Encoded) -> float:
        yield_point()
        return float(self.related({**CellPlan(a.descriptors, b.descriptors, self.network.raw_width).overall}))

    def plan(self, a: View, b: View) -> CellPlan:
        """b's descriptors come from its pose like a's, and go back to the places of its own cells."""
        search = pose_search(a, b, self.backbone, CROP_SIZE)
        pose = search.best(may_mirror=True)
        first, second = self.network(search.reference.maps)[0], self.network(search.maps_in(pose))
        if not pose.is_upright:
            second = look_up(second, pose.to_crop(cell_centres(len(first), first.device))[None])
        return CellPlan(first, second.reshape(first.shape), self.network.raw_width)
