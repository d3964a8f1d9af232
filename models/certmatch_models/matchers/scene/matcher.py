"""The model `scene`."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from certmatch_models.catalogue.entries import DETECTED_POINTS
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.geometry import MaxErrors
from certmatch_models.landmarks.protocol import DetectedPoints, TransferredPoints, Transferring
from certmatch_models.landmarks.sift_points import detect_points
from certmatch_models.matchers.prepared import Prepared, PreparingMatcher, fingerprint_of
from certmatch_models.matchers.protocol import UNMATCHED, Judgement
from certmatch_models.matchers.scene.rule import Rule, usual_rule
from certmatch_models.matchers.scene.signals import match_signals
from certmatch_models.pair.analysis import Analysis, analysis_of
from certmatch_models.pair.fit import Fit

MAX_RADIUS_IN_ERRORS = 4  # an exact radius is sought up to so many times the largest stated error
MOST_PAIRS_ON_DEVICE = 4096**2  # beyond these, a search in a tree on the CPU does less work by far
BYTES_PER_PAIR, BYTES_PER_POINT, MOST_POINTS_A_BATCH = 32, 160, 300_000
WHOLE_BATCH = 32  # samples, each with an assignment of up to 512 points


@dataclass(frozen=True)
class SceneViews(Prepared, Transferring):
    """Two images as views of one scene, whether or not a warp between them was found."""

    analysis: Analysis
    is_linear = True

    @property
    def is_always_partial(self) -> bool:
        return True

    def detect(self, most: int) -> DetectedPoints:
        """In a mosaic, only around the crop."""
        a, b = (detect_points(one, min(most, DETECTED_POINTS)) for one in self.analysis.competition.canvases)
        return DetectedPoints(a, b)


class NoWarp(SceneViews):
    matches_nothing = True

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return torch.full(points_a.shape[:2], UNMATCHED)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement:
        return Judgement(np.zeros(len(partners)), self.analysis.same_scene, self.analysis.scene_doubt)

    def transfer(self, points: np.ndarray, tolerance: float | None = None) -> TransferredPoints:
        nothing, tolerance = np.empty(0), tolerance or self.analysis.tolerance
        related, doubt = self.analysis.same_scene, self.analysis.scene_doubt
        return TransferredPoints(np.empty((0, 2)), nothing, nothing, tolerance, related, doubt=doubt)


@dataclass(frozen=True)
class PreparedScene(SceneViews):
    fit: Fit
    rule: Rule
    errors: MaxErrors | None = None  # which the caller has stated
    is_quick = True

    def allowing_for(self, errors: MaxErrors, allow_unmatched: bool) -> "PreparedScene":
        """A true pair may be off by both its points' errors, and must stay when they move as far again."""
        most_a, most_b = (float(one.max()) for one in errors)
        limit = self.usual.limit + 2 * (self.fit.warp.zoom * most_a + most_b) if allow_unmatched else np.inf
        max_radius = max(self.usual.max_radius, MAX_RADIUS_IN_ERRORS * max(most_a, most_b))
        return replace(self, rule=Rule(self.fit.warp, limit, max_radius), errors=errors)

    @property
    def usual(self) -> Rule:
        return usual_rule(self.fit.warp, self.analysis.unit)

    @property
    def is_always_partial(self) -> bool:
        return not self.rule.is_whole

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        if self._tries_all_pairs(points_a.shape[1], points_b.shape[1], points_a.device):
            return self.rule.match_on_device(points_a.double(), points_b.double())
        return torch.from_numpy(self.rule.match(_array(points_a), _array(points_b), torch.get_num_threads()))

    def batch_size(self, n: int, m: int, device: torch.device, budget: int) -> int:
        if self._tries_all_pairs(n, m, device):
            return max(budget // ((n + 1) * (m + 1) * BYTES_PER_PAIR), 1)
        if self.rule.is_whole:
            return WHOLE_BATCH
        return max(min(budget // BYTES_PER_POINT, MOST_POINTS_A_BATCH) // (n + m + 1), 1)

    def fingerprint(self) -> list[float]:
        targets = torch.from_numpy(self.fit.warp.targets)
        return [self.usual.limit, *fingerprint_of(targets.diff(dim=0)), *fingerprint_of(targets)]

    def exact_radii(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> np.ndarray:
        """A larger radius takes in steeper parts of the warp, so smaller ones are tried too."""
        caps = [self.usual.max_radius]
        while caps[-1] < self.rule.max_radius:
            caps.append(min(2 * caps[-1], self.rule.max_radius))
        a, b = _array(points_a), _array(points_b)
        return np.max(
            [replace(self.rule, max_radius=one).exact_radii(a, b, partners) for one in caps], axis=0
        )

    def proved(
        self, points_a: Tensor, points_b: Tensor, partners: np.ndarray, errors: MaxErrors
    ) -> np.ndarray:
        return self.rule.proved(_array(points_a), _array(points_b), partners, errors)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement:
        analysis, confidence, matched = self.analysis, np.zeros(len(partners)), partners != UNMATCHED
        if matched.any():
            starts, ends = _array(points_a)[matched], _array(points_b)[partners[matched]]
            excused = np.zeros(len(starts))
            if self.errors:
                excused = self.fit.warp.zoom * self.errors[0][matched] + self.errors[1][partners[matched]]
            signals = match_signals(self.fit, analysis.unit, starts, ends, excused)
            # The scorer knows no pair beyond the usual limit.
            is_near = np.less(signals["miss"] * analysis.unit, self.usual.limit) | (self.errors is None)
            confidence[matched] = analysis.scorers.match(signals) * is_near * analysis.shows(starts, ends)
        return Judgement(confidence * analysis.same_scene, analysis.same_scene, analysis.scene_doubt)

    def transfer(self, starts: np.ndarray, tolerance: float | None = None) -> TransferredPoints:
        errors, tolerance = self.analysis.errors_at(starts), tolerance or self.analysis.tolerance
        return TransferredPoints(
            self.analysis.warp(starts),
            errors.within(tolerance),
            errors.radius.clip(max=np.hypot(*self.analysis.views[1].image.size)),
            tolerance,
            self.analysis.same_scene,
            self.analysis.warp.lipschitz(starts, 1),
            self.analysis.scene_doubt,
        )

    def _tries_all_pairs(self, n: int, m: int, device: torch.device) -> bool:
        return device.type != "cpu" and n * m <= MOST_PAIRS_ON_DEVICE and not self.rule.is_whole


class SceneMatcher(PreparingMatcher):
    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    def analyse(self, a: View, b: View) -> Analysis:
        return analysis_of(a, b, self.backbone)

    def prepare(self, a: View, b: View, allow_unmatched: bool = True) -> SceneViews:
        """Points may always go unmatched."""
        return scene_of(self.analyse(a, b))


def scene_of(analysis: Analysis) -> SceneViews:
    if analysis.fit is None:
        return NoWarp(analysis)
    return PreparedScene(analysis, analysis.fit, usual_rule(analysis.fit.warp, analysis.unit))


def _array(points: Tensor) -> np.ndarray:
    return points.detach().double().cpu().numpy()
