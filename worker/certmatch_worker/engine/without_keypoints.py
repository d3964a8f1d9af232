"""Jobs that bring no keypoints on b, or none at all."""

from dataclasses import dataclass, replace

import numpy as np

from certmatch.checks import CheckedSide
from certmatch.request import JobRequest
from certmatch.result import Detected, Provenance, Result, Transferred, Unmatched
from certmatch_models.catalogue.entries import DETECTED_POINTS
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import Carried
from certmatch_models.scene.detection import detect_points
from certmatch_models.scene.matcher import NoField
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.report import DECIMALS, Sides, rounded_down

TOO_FEW_POINTS = "Too few points were found to match: an image is blank, or has hardly any detail."


def transfer(
    request: JobRequest, views: tuple[View, View], a: CheckedSide, choice: Choice, provenance: Provenance
) -> tuple[Result, str | None]:
    """Each of a's points on b, and any doubt about the images. Nothing is sampled or certified."""
    result = Result(
        matches=[],
        unmatched=Unmatched(a=[], b=[]),
        certificate=None,
        subspaces=[],
        noise=None,
        provenance=provenance,
        warnings=list(a.warnings),
    )
    if isinstance(choice.scene, NoField):
        result.unmatched.a, result.related = a.indices, round(choice.scene.related, DECIMALS)
        return result, None
    if choice.scene:
        carried = choice.scene.carry(a.points)
    else:
        assert choice.loaded.carrier
        carried = choice.loaded.carrier.prepare(*views).carry(a.points)
        provenance.carrier_sha256 = choice.loaded.carrier.weights_hash
    *confidences, result.related = rounded_down(np.append(carried.confidence, carried.related))
    drifts = np.ceil(carried.drift * 10**DECIMALS) / 10**DECIMALS
    labels = request.a.labels
    result.transferred = [
        Transferred(
            a=index,
            point_a=start,
            point_b=end,
            label_a=labels[index] if labels else None,
            confidence=confidence,
            trusted=False,
            drift=drift,
        )
        for index, start, end, confidence, drift in zip(
            a.indices, a.points.tolist(), carried.points.tolist(), confidences, drifts.tolist(), strict=True
        )
    ]
    return result, carried.doubt


@dataclass(frozen=True)
class Detection:
    """In a scene, each image's points are detected apart. Two objects share no corners, so b's points are
    a's, `carried` over."""

    points: tuple[np.ndarray, np.ndarray]
    carried: Carried | None = None
    carrier_hash: str | None = None

    @classmethod
    def of(cls, views: tuple[View, View], choice: Choice, most_points: int) -> "Detection":
        if choice.scene:
            a, b = (detect_points(view, min(most_points, DETECTED_POINTS)) for view in views)
            return cls((a, b))
        carrier = choice.loaded.carrier
        assert carrier
        starts, carried = carrier.prepare(*views).surest_points(most_points)
        return cls((starts, carried.points.round(2)), carried, carrier.weights_hash)

    def filled_in(self, request: JobRequest, sides: Sides) -> tuple[JobRequest, Sides]:
        a, b = (
            side.model_copy(update={"keypoints": points.tolist()})
            for side, points in zip((request.a, request.b), self.points, strict=True)
        )
        checked_a, checked_b = (
            replace(side, indices=list(range(len(points))), points=points)
            for side, points in zip(sides, self.points, strict=True)
        )
        return request.model_copy(update={"a": a, "b": b}), (checked_a, checked_b)

    def add_to(self, result: Result) -> None:
        result.detected = Detected(a=self.points[0].tolist(), b=self.points[1].tolist())
        result.provenance.carrier_sha256 = self.carrier_hash
        if self.carried:
            # The matcher finds the best partner on offer, which is right only if it was carried rightly.
            limits = rounded_down(self.carried.confidence)
            for match in result.matches:
                match.confidence = min(match.confidence or 0, limits[match.a] if match.a == match.b else 0)
