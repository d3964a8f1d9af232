"""The model `scene`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from certmatch_models.confidence.scorer import Scorer
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import Carried, Prepared, PreparingMatcher, fingerprint_of
from certmatch_models.matchers.protocol import UNMATCHED, Judgement
from certmatch_models.scene.fitting import MOSTLY_FLAT_SHARE, Fit
from certmatch_models.scene.pipeline import find_fit
from certmatch_models.scene.signals import field_signals, match_signals, related_signals

RIGHT_WITHIN = 3.0  # pixels of b's canvas
EDGES_MISSING = 0.35  # a has edges at the point, and b shows far fewer of them than it does elsewhere
BLANK = 0.2  # of the agreement of edges where it is best
# Where less than this share of a flat scene's detail looks alike, a transferred point's odds are so many
# times worse than the scorer has them: it learnt from homographies, which real places miss.
OTHER_SENSOR, ODDS_ACROSS_SENSORS = 0.25, 5
MOST_IF_UNSEEN, MOST_IF_WEAK, MOST_IF_AMBIGUOUS = 0.8, 0.5, 0.3
MOST_PAIRS_ON_DEVICE = 4096**2  # beyond these, a search in a tree on the CPU does less work by far
BYTES_PER_PAIR, BYTES_PER_POINT, MOST_POINTS_A_BATCH = 32, 160, 300_000
NO_FIELD = (
    "No field was found between the images, so nothing is matched: they may not overlap, or may differ too "
    "much in viewpoint or appearance. For two different objects of one kind, use the model auto or otgm."
)
AMBIGUOUS_FIELD = (
    "What the images share is a repeating pattern or is symmetric, so the field may be off by a period, a "
    "rotation or a mirror, and the confidence is low. Include some surroundings that both images show."
)
WEAK_FIELD = "So little agrees between the images that it may be chance, and the confidence is low."
ROUGH_FIELD = (
    "The images share only their outlines, so the field is rough, and they may show two different objects. "
    "For a few landmarks, the model otgm does better."
)


@dataclass(frozen=True)
class SceneScorers:
    match: Scorer  # that a pair is right
    carry: Scorer  # that the field is right at a point, which is visible in b
    related: Scorer

    @classmethod
    def from_weights(cls, weights: dict[str, np.ndarray]) -> "SceneScorers":
        return cls(*(Scorer.from_weights(weights, name) for name in ("match", "carry", "related")))


@dataclass(frozen=True)
class NoField(Prepared):
    related: float
    doubt = NO_FIELD
    matches_nothing = is_linear = True

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return torch.full(points_a.shape[:2], UNMATCHED)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement:
        return Judgement(np.zeros(len(partners)), self.related)


@dataclass(frozen=True)
class PreparedScene(Prepared):
    fit: Fit
    scorers: SceneScorers
    related: float
    is_linear = is_quick = True

    @property
    def doubt(self) -> str | None:
        fit = self.fit
        doubts = (ROUGH_FIELD, fit.is_rough), (AMBIGUOUS_FIELD, fit.is_ambiguous), (WEAK_FIELD, fit.is_weak)
        return next((doubt for doubt, holds in doubts if holds), None)

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        if _tries_all_pairs(points_a.shape[1], points_b.shape[1], points_a.device):
            return self.fit.rule.match_on_device(points_a.double(), points_b.double())
        return torch.from_numpy(
            self.fit.rule.match(_array(points_a), _array(points_b), torch.get_num_threads())
        )

    def batch_size(self, n: int, m: int, device: torch.device, budget: int) -> int:
        if _tries_all_pairs(n, m, device):
            return max(budget // ((n + 1) * (m + 1) * BYTES_PER_PAIR), 1)
        return max(min(budget // BYTES_PER_POINT, MOST_POINTS_A_BATCH) // (n + m + 1), 1)

    def fingerprint(self) -> list[float]:
        targets = torch.from_numpy(self.fit.field.targets)
        return [self.fit.rule.limit, *fingerprint_of(targets.diff(dim=0)), *fingerprint_of(targets)]

    def exact_radii(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> np.ndarray:
        return self.fit.rule.exact_radii(_array(points_a), _array(points_b), partners)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement:
        confidence, matched = np.zeros(len(partners)), partners != UNMATCHED
        if matched.any():
            starts, ends = _array(points_a)[matched], _array(points_b)[partners[matched]]
            confidence[matched] = self._limited(
                self.scorers.match(match_signals(self.fit, starts, ends)), starts, ends
            )
        return Judgement(confidence, self.related)

    def carry(self, starts: np.ndarray) -> Carried:
        """Points (n, 2) in pixels."""
        ends, signals = self.fit.field(starts), field_signals(self.fit, starts)
        # Few points were hidden where the scorer was fitted, and a caller's may all be. So b must show the
        # edges that a has at the point, and there must be some nearby.
        is_blank = np.less(signals["wide_edges"], BLANK * np.quantile(self.fit.signals["wide_edges"], 0.98))
        unseen = is_blank | np.greater(signals["edges_shortfall"], EDGES_MISSING)
        confidence = self.scorers.carry(signals)
        if self.fit.overall["agreeing"] < OTHER_SENSOR and self.fit.overall["flatness"] > MOSTLY_FLAT_SHARE:
            confidence = confidence / (confidence + ODDS_ACROSS_SENSORS * (1 - confidence))
        confidence = np.minimum(confidence, np.where(unseen, MOST_IF_UNSEEN, 1))
        return Carried(
            ends, self._limited(confidence, starts, ends), self.fit.field.lipschitz(starts, 1), self.related
        )

    def _limited(self, confidence: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        a, b = self.fit.canvases
        return confidence * a.shows(starts) * b.shows(ends) * self.related


class SceneMatcher(PreparingMatcher):
    def __init__(self, backbone: Backbone, scorers: SceneScorers) -> None:
        self.backbone, self.scorers = backbone, scorers

    def prepare(self, a: View, b: View, allow_unmatched: bool = True) -> PreparedScene | NoField:
        """Points may always go unmatched."""
        fit = find_fit(a, b, self.backbone)
        related = float(self.scorers.related(related_signals(fit)))
        if fit and (fit.is_ambiguous or fit.is_weak):
            related = min(related, MOST_IF_AMBIGUOUS if fit.is_ambiguous else MOST_IF_WEAK)
        return PreparedScene(fit, self.scorers, related) if fit else NoField(related)


def _tries_all_pairs(n: int, m: int, device: torch.device) -> bool:
    return device.type != "cpu" and n * m <= MOST_PAIRS_ON_DEVICE


def _array(points: Tensor) -> np.ndarray:
    return points.detach().double().cpu().numpy()
