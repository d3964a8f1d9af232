"""Points on one image only, transferred by the default model."""

from collections import defaultdict

import numpy as np
import torch
from torch.nn import functional

from benchmarks.data import animal_pairs, dataset, scene_pairs
from benchmarks.planes import as_labelled, refitted, warped_copy
from benchmarks.report import header, row
from benchmarks.scene_matches import RIGHT_WITHIN
from certmatch import Local, Result
from certmatch_models.datasets.detectors import detected
from certmatch_models.datasets.instances import FRAME, Pair
from certmatch_models.datasets.protocols import class_pairs
from certmatch_models.datasets.warps import inside
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.lookup import look_up
from certmatch_models.matchers.loading import Loader
from certmatch_models.transfer.plan import cell_centres


def _transferred(result: Result, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each point went (count, 2), and whether that is trusted (count,)."""
    ends, trusted = np.full((count, 2), np.nan), np.zeros(count, bool)
    for one in result.transferred:
        ends[one.a], trusted[one.a] = one.point_b, one.trusted
    return ends, trusted


def _percent(which: np.ndarray) -> str:
    return f"{100 * which.mean():.1f}" if len(which) else "-"


def within_scenes(local: Local, tuning: bool) -> None:
    """On planar pairs the points are 500 corners, those outside b too. Elsewhere they are the landmarks."""
    header("transferred within", "pairs", "within 3 px, %", "trusted, %", "right among trusted, %")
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
            ends, trusted = _transferred(local.certify(a, starts, b), len(starts))
            shown, known = inside(truth, b.size), np.isfinite(truth[:, 0])
            outcomes.append(
                [(np.linalg.norm(ends - truth, axis=1) < RIGHT_WITHIN) & shown, trusted & known, shown]
            )
        right, trusted, shown = np.hstack(outcomes)
        row(name, len(pairs), _percent(right[shown]), _percent(trusted[shown]), _percent(right[trusted]))


def between_animals(local: Local, tuning: bool) -> None:
    """Right is within a tenth of b's box: of its longer side, as PCK has it, or of the square frame."""
    backbone, outcomes = Loader().backbone("dinov2-small"), defaultdict(list)
    for pair in class_pairs(dataset("livestock"), "val", 20) if tuning else animal_pairs():
        starts, truth = pair.points_a.numpy().clip(0, FRAME), pair.points_b[pair.truth].numpy()
        ends, trusted = _transferred(
            local.certify(pair.a.image, starts, pair.b.image, model="otgm"), len(starts)
        )
        x0, y0, x1, y1 = pair.sources[1].box or (0, 0, 1, 1)
        shape = np.array([x1 - x0, y1 - y0]) / max(x1 - x0, y1 - y0)
        right = [
            np.linalg.norm((answer - truth) * stretch, axis=1) < FRAME / 10
            for stretch in (shape, 1)
            for answer in (ends, _nearest_cells(backbone, pair))
        ]
        for name in (pair.category, "all"):
            outcomes[name].append([*right, trusted])
    header(
        *("transferred between", "right, %", "nearest cell, %", "trusted, %", "right among trusted, %"),
        *("in the frame: right, %", "nearest cell, %", "right among trusted, %"),
    )
    for name in sorted(outcomes, key=lambda name: name == "all"):
        right, nearest, framed, framed_nearest, trusted = np.hstack(outcomes[name])
        row(
            name,
            *map(
                _percent, (right, nearest, trusted, right[trusted], framed, framed_nearest, framed[trusted])
            ),
        )


def _nearest_cells(backbone: Backbone, pair: Pair) -> np.ndarray:
    """The centre of each point's most similar cell of b, at 224 px."""
    a, b = (backbone.deepest(backbone.cached(view.crop(224)[None])).cpu() for view in (pair.a, pair.b))
    scores = (
        look_up(a, pair.a.to_unit(pair.points_a)[None])[0] @ functional.normalize(b.flatten(0, 2), dim=1).T
    )
    return cell_centres(b.shape[1], torch.device("cpu"))[scores.argmax(dim=1)].numpy() * FRAME
