"""A deformable warp as a job's transform."""

import cv2
import numpy as np

from certmatch.notices import Notice, notice
from certmatch_models.pair.analysis import SURE
from certmatch_models.pair.deformable.analysis import BentAnalysis
from certmatch_models.pair.deformable.lattice import Evidence, Lattice, unfolded
from certmatch_models.pair.warp import Warp
from certmatch_models.registration.estimators import Estimator, misses
from certmatch_models.registration.register import (
    LIKELY,
    MOST_REFINED,
    Pairs,
    Registration,
    is_mirrored,
    left_open,
)

CELLS, STIFFNESS = 48, 0.05  # along a, for a warp through pairs alone; and against a pair
LEEWAYS = 2, 1, 0.5, 0.25  # in turn, in cells: a pair that misses by much more counts for little
FAR_OFF = 0.05  # of b's diagonal, from the affine map


def register_deformable(pairs: Pairs, analysis: BentAnalysis, tolerance: float) -> Registration | Notice:
    """The images' own warp, unless there is none or the caller's matches contradict it."""
    own, doubt = analysis.deformation, analysis.scene_doubt if analysis.same_scene < SURE else None
    worst = float(np.hypot(*analysis.views[1].image.size))
    if own is None:
        return _through(pairs, analysis, worst, doubt or notice("scene_unconfirmed"))
    missed = np.linalg.norm(own.warp(pairs.starts) - pairs.ends, axis=1)
    if pairs.were_given and not (pairs.confidence >= LIKELY).any():
        gap = float(np.median(missed)) if len(missed) else worst
        if gap > MOST_REFINED * max(tolerance, analysis.tolerance):
            return _through(
                pairs, analysis, worst, doubt or notice("points_disagree", "transform", gap=round(gap, 2))
            )
    # A cell on the border of the overlap takes its radius from nodes beyond it too.
    is_near = cv2.dilate(own.is_shown.view(np.uint8), np.ones((3, 3), np.uint8))
    radii = own.errors_at(own.nodes).provided(analysis.same_scene * is_near).radius.clip(max=worst)
    errors = own.errors.provided(analysis.same_scene * own.is_shown.any())
    return Registration(
        _affine_part(own.warp, own.overlap),
        np.flatnonzero(missed < analysis.tolerance),
        None,
        float(errors.within(tolerance)),
        min(float(errors.radius), worst),
        doubt,
        (own.warp, radii),
    )


def _through(pairs: Pairs, analysis: BentAnalysis, worst: float, doubt: Notice) -> Registration | Notice:
    """A thin plate through the pairs. The images do not confirm it, so it is not trusted."""
    estimator, size = Estimator("affine", is_mirrored(pairs)), analysis.views[0].image.size
    if pairs.were_found or (plane := estimator.robust(pairs.starts, pairs.ends, FAR_OFF * worst)) is None:
        return left_open("affine", pairs, analysis) or doubt
    spacing = -(-max(size) // CELLS)
    columns, rows = (max(-(-side // spacing) + 1, 4) for side in size)
    lattice, near = (
        Lattice(spacing, (0, 0), (rows, columns)),
        misses(plane, pairs.starts, pairs.ends) < FAR_OFF * worst,
    )
    starts, ends, bend = pairs.starts[near], pairs.ends[near], np.zeros((rows, columns, 2))
    at = tuple(np.rint(starts / spacing).astype(int).T[::-1])

    def warp_of(bend: np.ndarray) -> Warp:
        return Warp(np.zeros(2), np.full(2, spacing, float), lattice.landed(bend, plane))

    for leeway in LEEWAYS:
        moves = (ends - warp_of(bend)(starts)) @ np.linalg.inv(plane[:2, :2]).T / spacing
        each, pull, weights = Evidence.of_moves(moves[None], np.ones(1), leeway), bend * 0, bend[..., 0] * 0
        np.add.at(pull, at, each.pull[0])
        np.add.at(weights, at, each.precision[0, :, 0, 0])
        bend = lattice.settled(bend, Evidence(weights[..., None, None] * np.eye(2), pull), STIFFNESS)[0]
    warp = warp_of(unfolded(bend))
    inliers = np.flatnonzero(np.linalg.norm(warp(pairs.starts) - pairs.ends, axis=1) < analysis.tolerance)
    grid = warp, np.full(lattice.shape, worst)
    return Registration(
        _affine_part(warp, lattice.nodes.reshape(-1, 2)), inliers, None, 0, worst, doubt, grid
    )


def _affine_part(warp: Warp, places: np.ndarray) -> np.ndarray:
    """(3, 3), by least squares around the places (k, 2)."""
    places = (places[:, None] + warp.step * [[0, 0], [0.5, 0], [0, 0.5]]).reshape(
        -1, 2
    )  # so never on one line
    return np.vstack(
        [np.linalg.lstsq(np.c_[places, np.ones(len(places))], warp(places), None)[0].T, [0, 0, 1]]
    )
