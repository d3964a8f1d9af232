"""The model `dense`: a linear assignment on a table's scores at the points."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from certmatch_models.features.lookup import look_up_pairs
from certmatch_models.features.view import View
from certmatch_models.geometry import MaxErrors
from certmatch_models.landmarks.encoded import CROP_SIZE
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.matchers.dense.proof import Proof, Side
from certmatch_models.matchers.dense.table import score_table
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.prepared import Prepared, PreparingMatcher, fingerprint_of
from certmatch_models.matchers.protocol import UNMATCHED, Judgement
from certmatch_models.pair.analysis import analysis_of

BYTES_PER_SCORE = 24  # in float64, and copied twice


@dataclass
class PreparedDense(Prepared):
    matcher: "DenseMatcher"
    views: tuple[View, View]
    table: Tensor  # (cells of a, cells of b)
    is_quick = True

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """It assigns on the host, since the proof is of the exact optimum."""
        partners = np.full(points_a.shape[:2], UNMATCHED)
        for sample, scores in zip(partners, self.scores(points_a, points_b).cpu().numpy(), strict=True):
            rows, columns = linear_sum_assignment(scores, maximize=True)
            sample[rows] = columns
        return torch.from_numpy(partners)

    def scores(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Points (batch, n, 2) and (batch, m, 2) in pixels to scores (batch, n, m), differentiably."""
        a, b = map(_in_unit_box, self.views, (one.to(self.table.device) for one in (points_a, points_b)))
        return look_up_pairs(self.table.double()[None], a, b)

    def plan(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """A soft plan (batch, n, m), for an attack to follow."""
        scores = self.scores(points_a, points_b)
        return (scores.softmax(dim=1) * scores.softmax(dim=2)).sqrt()

    def batch_size(self, n: int, m: int, device: torch.device, budget: int) -> int:
        return max(budget // ((n + 1) * (len(self.table) + 4 * m) * BYTES_PER_SCORE), 1)

    def fingerprint(self) -> list[float]:
        return fingerprint_of(self.table)

    @property
    def transfer_weights_hash(self) -> str:
        return self.matcher.transfer_model.weights_hash

    def exact_radii(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> np.ndarray:
        proof = self._proof(points_a, points_b)
        return proof.radii() * (proof.partners == partners)

    def proved(
        self, points_a: Tensor, points_b: Tensor, partners: np.ndarray, errors: MaxErrors
    ) -> np.ndarray:
        proof = self._proof(points_a, points_b)
        return np.asarray(proof.proved(*errors) & (proof.partners == partners))

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        return self.matcher.otgm.prepare(*self.views).judge(points_a, points_b, partners)

    def _proof(self, points_a: Tensor, points_b: Tensor) -> Proof:
        a, b = (
            Side(_in_unit_box(view, points).cpu().numpy(), np.array(view.extent, dtype=float))
            for view, points in zip(self.views, (points_a, points_b), strict=True)
        )
        return Proof(self.table, a, b, self.match_once(points_a, points_b))


@dataclass(frozen=True)
class DenseMatcher(PreparingMatcher):
    """A pair's confidence is what `otgm` gives that pair, so one on which they disagree is not confident."""

    transfer_model: TransferModel
    otgm: NetworkMatcher

    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> PreparedDense:
        """The images are put in an order of their own, so that swapping them gives the inverse match."""
        is_in_order = a.resized(CROP_SIZE).tobytes() <= b.resized(CROP_SIZE).tobytes()
        return PreparedDense(
            self, (a, b), self._table(a, b) if is_in_order else self._table(b, a).T.contiguous()
        )

    def _table(self, a: View, b: View) -> Tensor:
        """b is posed as `otgm` would pose it."""
        is_mirrored = analysis_of(a, b, self.transfer_model.backbone).appearance.is_mirror_image
        plan = self.transfer_model.plan(a, replace(b, is_mirrored=True) if is_mirrored else b)
        return score_table(replace(plan, b=plan.b.flip(1)) if is_mirrored else plan)


def _in_unit_box(view: View, points: Tensor) -> Tensor:
    """Unlike `View.to_unit`, it keeps the float64 that the proof relies on."""
    points = points.double()
    return (points - points.new_tensor(view.box[:2])) / points.new_tensor(view.extent)
