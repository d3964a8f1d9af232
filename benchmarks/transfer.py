"""Points on one image only, transferred within a scene by the default model."""

import numpy as np

from benchmarks.data import scene_pairs
from benchmarks.planes import as_labelled, refitted, warped_copy
from benchmarks.report import header, row
from benchmarks.scene_matches import RIGHT_WITHIN
from certmatch import Local, Result
from certmatch_models.geometry import inside
from certmatch_models.training.datasets.detectors import detected


def _transferred(result: Result, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each point went (count, 2), whether that is trusted (count,), and its error radius (count,)."""
    ends, trusted, radii = np.full((count, 2), np.nan), np.zeros(count, bool), np.full(count, np.nan)
    for one in result.transferred:
        ends[one.a], trusted[one.a], radii[one.a] = one.point_b, one.trusted, one.error_radius
    return ends, trusted, radii


def _percent(which: np.ndarray) -> str:
    return f"{100 * which.mean():.1f}" if len(which) else "-"


def within_scenes(local: Local, tuning: bool) -> None:
    """On planar pairs the points are 500 corners, those outside b too. Elsewhere they are the landmarks."""
    header(
        "transferred within",
        "pairs",
        "within 3 px, %",
        "trusted, %",
        "right among trusted, %",
        "inside `error_radius`, %",
    )
    for name, folder, kind, judged in (
        ("planar", "views", "planar", as_labelled),
        ("planar, refitted", "views", "planar", refitted),
        ("warped copies", "views", "planar", warped_copy),
        ("wide baseline", "views", "wide_baseline", None),
        ("stereo", "stereo", None, None),
        ("multimodal", "multimodal", None, None),
    ):
        outcomes = []
        for pair in (pairs := scene_pairs(folder, tuning, kind)):
            (a, b), (starts, truth) = pair.images(), pair.landmarks
            if judged:
                (a, b), on_b = judged(pair)
                truth = on_b(starts := detected(a, "corners", 500))
            ends, trusted, radii = _transferred(local.certify(a, starts, b), len(starts))
            shown, known = inside(truth, b.size), np.isfinite(truth[:, 0])
            errors = np.linalg.norm(ends - truth, axis=1)
            outcomes.append([(errors < RIGHT_WITHIN) & shown, trusted & known, shown, errors < radii])
        right, trusted, shown, covered = np.hstack(outcomes)
        row(name, len(pairs), *map(_percent, (right[shown], trusted[shown], right[trusted], covered[shown])))
