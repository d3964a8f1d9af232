"""The transform that a job with matches was asked for."""

from dataclasses import dataclass

import numpy as np

from certmatch.result import Match, Transform
from certmatch_models.datasets.scene_pairs import TO_CORNER
from certmatch_models.pair.analysis import Analysis
from certmatch_models.registration.register import Pairs, register
from certmatch_models.scene.matcher import RIGHT_WITHIN
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.rounding import rounded_down, rounded_up
from certmatch_worker.engine.trust import Trust


@dataclass(frozen=True)
class Registered:
    tolerance: float
    transform: Transform | None = None
    doubt: str | None = None

    @classmethod
    def of(cls, decoded: Decoded, analysis: Analysis, matches: list[Match], were_found: bool) -> "Registered":
        request = decoded.request
        assert request.transform
        tolerance = request.tolerance or RIGHT_WITHIN * analysis.unit
        if (
            found := register(request.transform, _pairs(decoded, matches, were_found), analysis, tolerance)
        ) is None:
            return cls(tolerance)
        (confidence,) = rounded_down(np.array([found.confidence]))
        radius, bound = rounded_up(np.array([found.error_radius, found.bound or 0]))
        for_opencv = np.linalg.inv(TO_CORNER) @ found.matrix @ TO_CORNER
        transform = Transform(
            kind=request.transform,
            matrix=found.matrix.tolist(),
            matrix_opencv=(for_opencv / (abs(for_opencv[2, 2]) or 1)).tolist(),
            inliers=found.inliers.tolist(),
            confidence=confidence,
            trusted=Trust(request).accepts(confidence),
            error_radius=radius,
            bound=bound if found.bound else None,
        )
        return cls(tolerance, transform, found.doubt)


def _pairs(decoded: Decoded, matches: list[Match], were_found: bool) -> Pairs:
    starts, ends = np.reshape([(one.point_a, one.point_b) for one in matches], (-1, 2, 2)).swapaxes(0, 1)
    if errors := decoded.max_errors:
        a, b = decoded.sides
        rows, columns = np.reshape([(one.a, one.b) for one in matches], (-1, 2)).T
        errors = errors[0][np.searchsorted(a.indices, rows)], errors[1][np.searchsorted(b.indices, columns)]
    confidence = np.array([one.confidence or 0 for one in matches], float)
    return Pairs(
        starts, ends, confidence, np.array([one.proved for one in matches], bool), errors, were_found
    )
