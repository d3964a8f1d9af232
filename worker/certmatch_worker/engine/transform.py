"""The transform that a job with matches was asked for."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from certmatch.notices import Notice
from certmatch.result import Grid, Match, Transform
from certmatch_models.geometry import FROM_PIXEL_CENTRES
from certmatch_models.pair.analysis import Analysis
from certmatch_models.pair.deformable.analysis import BentAnalysis
from certmatch_models.pair.warp import Warp
from certmatch_models.registration.deformable import register_deformable
from certmatch_models.registration.register import Pairs, register
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.rounding import rounded_down, rounded_up
from certmatch_worker.engine.trust import Trust


@dataclass(frozen=True)
class Registered:
    tolerance: float
    transform: Transform | None = None
    cause: Notice | None = None  # why there is none, or why it is not trusted

    @classmethod
    def of(cls, decoded: Decoded, analysis: Analysis, matches: list[Match], were_found: bool) -> "Registered":
        request = decoded.request
        assert request.transform
        tolerance = request.tolerance or analysis.tolerance
        pairs = _pairs(decoded, matches, were_found)
        if request.transform == "deformable":
            found = register_deformable(pairs, cast(BentAnalysis, analysis), tolerance)
        else:
            found = register(request.transform, pairs, analysis, tolerance)
        if isinstance(found, Notice):
            return cls(tolerance, None, found)
        (confidence,) = rounded_down(np.array([found.confidence]))
        radius, bound = rounded_up(np.array([found.error_radius, found.bound or 0]))
        for_opencv = np.linalg.inv(FROM_PIXEL_CENTRES) @ found.matrix @ FROM_PIXEL_CENTRES
        transform = Transform(
            kind=request.transform,
            matrix=found.matrix.tolist(),
            matrix_opencv=(for_opencv / (abs(for_opencv[2, 2]) or 1)).tolist(),
            inliers=found.inliers.tolist(),
            **Trust(request).verdict(confidence),
            error_radius=radius,
            bound=bound if found.bound else None,
            grid=_grid(*found.grid) if found.grid else None,
        )
        return cls(tolerance, transform, None if transform.trusted else found.doubt)


def _grid(warp: Warp, radii: np.ndarray) -> Grid:
    points, radii = warp.targets.round(3), np.ceil(radii * 100) / 100
    return Grid(spacing=int(warp.step[0]), points=points.tolist(), error_radius=radii.tolist())


def _pairs(decoded: Decoded, matches: list[Match], were_found: bool) -> Pairs:
    starts, ends = np.reshape([(one.point_a, one.point_b) for one in matches], (-1, 2, 2)).swapaxes(0, 1)
    if errors := decoded.max_errors:
        a, b = decoded.sides
        rows, columns = np.reshape([(one.a, one.b) for one in matches], (-1, 2)).T
        errors = errors[0][np.searchsorted(a.indices, rows)], errors[1][np.searchsorted(b.indices, columns)]
    confidence = np.array([one.confidence or 0 for one in matches], float)
    proved = np.array([one.proved for one in matches], bool)
    return Pairs(starts, ends, confidence, proved, errors, were_found, decoded.request.matches is not None)
