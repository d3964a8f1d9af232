"""The model `scene`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from certmatch.checks import DUPLICATES, SEEN_COARSELY
from certmatch_models.catalogue.entries import DETECTED_POINTS
from certmatch_models.confidence.errors import COVERAGE, ErrorModel, Errors
from certmatch_models.confidence.scorer import Scorer
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import (
    DetectedPoints,
    MaxErrors,
    Prepared,
    PreparingMatcher,
    TransferredPoints,
    Transferring,
    fingerprint_of,
)
from certmatch_models.matchers.protocol import MIRRORED, UNMATCHED, Doubt, Judgement
from certmatch_models.scene.canvas import LONGEST_SIDE
from certmatch_models.scene.detection import detect_points
from certmatch_models.scene.fitting import MOSTLY_FLAT_SHARE, Fit
from certmatch_models.scene.foreground import follows_only_background, shows_two_specimens
from certmatch_models.scene.masking import has_aperture
from certmatch_models.scene.pipeline import find_fit
from certmatch_models.scene.rule import Rule
from certmatch_models.scene.signals import match_signals, related_signals, warp_signals

RIGHT_WITHIN = 3.0  # pixels of b's canvas
REACH_IN_ERRORS = 4  # an exact radius is sought up to so many times the largest stated error
EDGES_MISSING = 0.35  # a has edges at the point, and b shows far fewer of them than it does elsewhere
BLANK = 0.2  # of the agreement of edges where it is best
# Where less than this share of a flat scene's detail looks alike, a transferred point's odds are so many
# times worse than the scorer has them: it learnt from homographies, which real places miss.
OTHER_SENSOR, ODDS_ACROSS_SENSORS = 0.25, 5
SPREAD_WITHIN, SPREAD_BEYOND = 0.4, 0.7  # of a transferred point's log error, as on the tuning pairs
MOST_IF_UNSEEN, MOST_IF_WEAK, MOST_IF_AMBIGUOUS = 0.8, 0.5, 0.3
MOST_PAIRS_ON_DEVICE = 4096**2  # beyond these, a search in a tree on the CPU does less work by far
BYTES_PER_PAIR, BYTES_PER_POINT, MOST_POINTS_A_BATCH = 32, 160, 300_000
WHOLE_BATCH = 32  # samples, each with an assignment of up to 512 points
NO_WARP = Doubt(
    "No warp was found between the images, so nothing is matched: they may not overlap, or may differ too "
    "much in viewpoint or appearance. For two different objects of one kind, use the model auto or otgm, "
    "or with max_error leave allow_unmatched off.",
    explains_no_match=True,
)
AMBIGUOUS_WARP = Doubt(
    "What the images share is a repeating pattern or is symmetric, so the warp may be off by a period, a "
    "rotation or a mirror, and the confidence is low. Include some surroundings that both images show.",
    explains_no_match=True,
)
WEAK_WARP = Doubt(
    "So little agrees between the images that it may be chance, and the confidence is low.",
    explains_no_match=True,
)
ROUGH_WARP = Doubt(
    "The images share only their outlines, so the warp is rough, and they may show two different objects. "
    "For a few landmarks, the model otgm does better.",
    explains_no_match=True,
)


@dataclass(frozen=True)
class SceneScorers:
    match: Scorer  # that a pair is right
    transfer: Scorer  # that the warp is right at a point, which is visible in b
    related: Scorer
    transform: ErrorModel  # of a transform's median error over the overlap

    @classmethod
    def from_weights(cls, weights: dict[str, np.ndarray]) -> "SceneScorers":
        match, transfer, related = (
            Scorer.from_weights(weights, name) for name in ("match", "carry", "related")
        )
        return cls(match, transfer, related, ErrorModel.from_weights(weights, "transform"))


@dataclass(frozen=True)
class SceneViews(Prepared, Transferring):
    """Two images as views of one scene, whether or not a warp between them was found."""

    views: tuple[View, View]
    related: float
    is_scene = is_linear = True

    @property
    def tolerance(self) -> float:
        return RIGHT_WITHIN * max(max(self.views[1].extent) / LONGEST_SIDE, 1)

    @property
    def has_aperture(self) -> bool:
        """As an image through a microscope or a fundus camera has."""
        return any(map(has_aperture, self.views))

    @property
    def reach(self) -> float:
        """In pixels, the farthest from the warp that a pair is matched. 0 without a reliable warp."""
        return 0

    def follows_only_background(self) -> bool:
        return False

    def shows_two_specimens(self) -> bool:
        return False

    def reworded(self, warnings: list[str]) -> list[str]:
        """`scene` looks at the full resolution, and SIFT's lists repeat a point for each angle."""
        advice = "are duplicates, which can have no radius. Send each position once."
        return [one.replace(DUPLICATES, advice) for one in warnings if SEEN_COARSELY not in one]

    def detect(self, most: int) -> DetectedPoints:
        return _detected(self.views, most)


class NoWarp(SceneViews):
    matches_nothing = True

    @property
    def doubt(self) -> Doubt:
        return NO_WARP

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return torch.full(points_a.shape[:2], UNMATCHED)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement:
        return Judgement(np.zeros(len(partners)), self.related)

    def transfer(self, points: np.ndarray, tolerance: float | None = None) -> TransferredPoints:
        nothing, tolerance = np.empty(0), tolerance or self.tolerance
        return TransferredPoints(np.empty((0, 2)), nothing, nothing, tolerance, round(self.related, 4))


@dataclass(frozen=True)
class PreparedScene(SceneViews):
    fit: Fit
    matcher: "SceneMatcher"
    rule: Rule
    errors: MaxErrors | None = None  # which the caller has stated
    is_quick = True

    def allowing_for(self, errors: MaxErrors, allow_unmatched: bool) -> "PreparedScene":
        """A true pair may be off by both its points' errors, and must stay when they move as far again."""
        most_a, most_b = (float(one.max()) for one in errors)
        limit = (
            self.fit.rule.limit + 2 * (self.fit.warp.zoom * most_a + most_b) if allow_unmatched else np.inf
        )
        reach = max(self.fit.rule.reach, REACH_IN_ERRORS * max(most_a, most_b))
        return replace(self, rule=Rule(self.fit.warp, limit, reach), errors=errors)

    @property
    def tolerance(self) -> float:
        return RIGHT_WITHIN * self.fit.unit

    def detect(self, most: int) -> DetectedPoints:
        """In a mosaic, only around the crop."""
        return _detected([one.view for one in self.fit.canvases], most)

    @property
    def is_always_partial(self) -> bool:
        return not self.rule.is_whole

    @property
    def doubt(self) -> Doubt | None:
        fit = self.fit
        doubts = {
            ROUGH_WARP: fit.is_rough,
            AMBIGUOUS_WARP: fit.is_ambiguous,
            WEAK_WARP: fit.is_weak,
            MIRRORED: fit.is_mirrored,
        }
        return next((doubt for doubt, holds in doubts.items() if holds), None)

    @property
    def reach(self) -> float:
        return 0 if self.fit.is_rough else self.fit.rule.limit

    def follows_only_background(self) -> bool:
        return follows_only_background(self.fit, self.matcher.backbone)

    def shows_two_specimens(self) -> bool:
        return shows_two_specimens(self.fit, self.matcher.backbone, self.matcher.scorers.transfer)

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
        return [self.fit.rule.limit, *fingerprint_of(targets.diff(dim=0)), *fingerprint_of(targets)]

    def exact_radii(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> np.ndarray:
        """A longer reach takes in steeper parts of the warp, so shorter ones are tried too."""
        reaches = [self.fit.rule.reach]
        while reaches[-1] < self.rule.reach:
            reaches.append(min(2 * reaches[-1], self.rule.reach))
        a, b = _array(points_a), _array(points_b)
        return np.max([replace(self.rule, reach=one).exact_radii(a, b, partners) for one in reaches], axis=0)

    def proved(
        self, points_a: Tensor, points_b: Tensor, partners: np.ndarray, errors: MaxErrors
    ) -> np.ndarray:
        return self.rule.proved(_array(points_a), _array(points_b), partners, errors)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement:
        confidence, matched = np.zeros(len(partners)), partners != UNMATCHED
        if matched.any():
            starts, ends = _array(points_a)[matched], _array(points_b)[partners[matched]]
            excused = np.zeros(len(starts))
            if self.errors:
                excused = self.fit.warp.zoom * self.errors[0][matched] + self.errors[1][partners[matched]]
            signals = match_signals(self.fit, starts, ends, excused)
            # The scorer knows no pair beyond the usual limit.
            is_near = np.less(signals["miss"] * self.fit.unit, self.fit.rule.limit) | (self.errors is None)
            confidence[matched] = self._limited(self.matcher.scorers.match(signals) * is_near, starts, ends)
        return Judgement(confidence, self.related)

    def transfer(self, starts: np.ndarray, tolerance: float | None = None) -> TransferredPoints:
        ends, signals = self.fit.warp(starts), warp_signals(self.fit, starts)
        # Few points were hidden where the scorer was fitted, and a caller's may all be. So b must show the
        # edges that a has at the point, and there must be some nearby.
        is_blank = np.less(signals["wide_edges"], BLANK * np.quantile(self.fit.signals["wide_edges"], 0.98))
        unseen = is_blank | np.greater(signals["edges_shortfall"], EDGES_MISSING)
        odds = self.matcher.scorers.transfer.log_odds(signals)
        if self.fit.overall["agreeing"] < OTHER_SENSOR and self.fit.overall["flatness"] > MOSTLY_FLAT_SHARE:
            odds = odds - np.log(ODDS_ACROSS_SENSORS)
        tolerance = tolerance or self.tolerance
        confidence = _errors(odds, tolerance > self.tolerance).within(tolerance / self.tolerance)
        confidence = np.minimum(confidence, np.where(unseen, MOST_IF_UNSEEN, 1))
        radius = _errors(odds, odds < logit(COVERAGE)).radius * self.tolerance
        return TransferredPoints(
            ends,
            self._limited(confidence, starts, ends),
            radius.clip(max=np.hypot(*self.views[1].image.size)),
            tolerance,
            self.related,
            self.fit.warp.lipschitz(starts, 1),
        )

    def _tries_all_pairs(self, n: int, m: int, device: torch.device) -> bool:
        return device.type != "cpu" and n * m <= MOST_PAIRS_ON_DEVICE and not self.rule.is_whole

    def _limited(self, confidence: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        a, b = self.fit.canvases
        return confidence * a.shows(starts) * b.shows(ends) * self.related


class SceneMatcher(PreparingMatcher):
    def __init__(self, backbone: Backbone, scorers: SceneScorers) -> None:
        self.backbone, self.scorers = backbone, scorers

    def prepare(self, a: View, b: View, allow_unmatched: bool = True) -> SceneViews:
        """Points may always go unmatched."""
        fit = find_fit(a, b, self.backbone)
        related = float(self.scorers.related(related_signals(fit)))
        if fit and (fit.is_ambiguous or fit.is_weak):
            related = min(related, MOST_IF_AMBIGUOUS if fit.is_ambiguous else MOST_IF_WEAK)
        return PreparedScene((a, b), related, fit, self, fit.rule) if fit else NoWarp((a, b), related)


def _detected(views: Sequence[View], most: int) -> DetectedPoints:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        a, b = pool.map(partial(detect_points, most=min(most, DETECTED_POINTS)), views)
    return DetectedPoints(a, b)


def _errors(odds: np.ndarray, is_beyond: np.ndarray | bool) -> Errors:
    """In units of the usual tolerance, from the log odds (k,) of being within it. A point that is not
    within it may be far off, so the errors beyond it spread more widely."""
    spread = np.where(is_beyond, SPREAD_BEYOND, SPREAD_WITHIN)
    return Errors(-odds * spread, spread)


def _array(points: Tensor) -> np.ndarray:
    return points.detach().double().cpu().numpy()
