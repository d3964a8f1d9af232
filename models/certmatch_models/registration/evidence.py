"""What the images say of a transform, over all of their overlap and not only at its inliers."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from certmatch_models.calibration.errors import Errors
from certmatch_models.calibration.scorer import Signals
from certmatch_models.geometry import warp_points
from certmatch_models.pair.analysis import Analysis
from certmatch_models.pair.evidence import SCALES
from certmatch_models.pair.fit import Fit
from certmatch_models.registration.estimators import Estimator, is_in_front, misses
from certmatch_models.registration.refinement import NEAR, Patches

GRID = 40  # places along each side of a box
LEAST_ERROR = 0.01  # pixels
AT_EACH_SCALE = "agreement", "offset", "ridge", "tiles_agreeing", "blur", "unexplained"


def sureness(fit: Fit, points: np.ndarray) -> np.ndarray:
    """A weight for the warp at points (k, 2) of a: how well the edges agree there."""
    signals = fit.signals(points)
    return np.asarray(np.maximum(signals["edges"], 0) ** 2 * np.subtract(1, signals["painted"]).clip(min=0))


def overlap_of(matrix: np.ndarray, analysis: Analysis) -> np.ndarray:
    """Places (k, 2), evenly spread over the part of a that lands on b."""
    box = np.reshape(analysis.competition.canvases[0].view.box, (2, 2))
    grid = (np.mgrid[:GRID, :GRID].reshape(2, -1).T + 0.5) / GRID
    for _ in range(2):  # the second time only around the overlap, which may be small
        places = box[0] + grid * (box[1] - box[0])
        step = (box[1] - box[0]) / GRID
        places = places[is_in_front(matrix, places)]
        places = places[analysis.shows(places, warp_points(places, matrix))]
        if not len(places):
            break
        box = np.array([places.min(axis=0) - step, places.max(axis=0) + step])
    return np.asarray(places)


@dataclass(frozen=True)
class Evidence:
    matrix: np.ndarray
    analysis: Analysis
    fit: Fit
    patches: Patches
    overlap: np.ndarray  # (k, 2) on a, and not empty

    @property
    def errors(self) -> Errors:
        """Of its median error over the overlap, in b's pixels."""
        errors = self.analysis.scorers.transform(self.signals()).at_least(LEAST_ERROR)
        return errors.times(self.analysis.unit).provided(self.analysis.same_scene)

    @cached_property
    def off_the_warp(self) -> np.ndarray:
        """(k,) in b's pixels."""
        return misses(self.matrix, self.overlap, self.fit.warp(self.overlap))

    @cached_property
    def agreeing(self) -> np.ndarray:
        """The places on a (k, 2) of the patches that confirm it."""
        return self.patches.starts[self.patches.misses(self.matrix) < NEAR / 2]

    def gap_to(self, other: np.ndarray) -> float:
        """How far another transform (3, 3) lies from it: the median over the overlap, in b's pixels."""
        return float(np.median(misses(other, self.overlap, warp_points(self.overlap, self.matrix))))

    def share_spanned(self, points: np.ndarray) -> float:
        """The area around points (k, 2) of a, as a share of the overlap's."""
        areas = (
            cv2.contourArea(cv2.convexHull(one.astype(np.float32))) if len(one) else 0
            for one in (points, self.overlap)
        )
        return next(areas) / (next(areas) + 1e-9)

    def signals(self) -> Signals:
        """Lengths are in pixels of b's canvas."""
        unit, found = self.analysis.unit, self.patches.misses(self.matrix)
        near, pixel = found < NEAR, self.patches.pixel / unit
        scatter = float(np.median(found[near])) if near.any() else NEAR
        weights = (
            Estimator("affine").weights(self.patches.starts[near], self.overlap[::8])
            if near.sum() > 3
            else None
        )
        leverage = 1 if weights is None else np.median(np.linalg.norm(weights, axis=1))
        off = np.log(self.off_the_warp.clip(max=1e3) / unit + 0.05)
        (a, b), frame = self.fit.canvases, self.analysis.competition.frame
        measured = frame.evidence(np.linalg.inv(b.matrix) @ self.matrix @ a.matrix).signals
        return {
            **{f"{name}_{i}": measured[f"{name}_{i}"] for name in AT_EACH_SCALE for i in range(SCALES)},
            **{name: self.fit.overall[name] for name in ("agreeing", "all_edges", "flatness", "coarseness")},
            "patch_pixel": np.log(pixel),
            "patches": np.log1p(near.sum()),
            "patches_near": near.sum() / (len(found) + 3),
            "patches_very_near": (found < 1).sum() / (len(found) + 3),
            "patch_scatter": np.log(scatter * pixel + 0.02),
            "expected_error": np.log(scatter * pixel * leverage + 0.005),
            "spanned": min(self.share_spanned(self.agreeing), 1),
            "off_the_warp": np.median(off),
            "far_off_the_warp": np.quantile(off, 0.8),
            "sure_off_the_warp": np.average(off, weights=sureness(self.fit, self.overlap) + 1e-6),
        }
