"""The mutual-nearest rule, and the radius within which each of its matches certainly stays.

With d(i, j) = |W(a_i) - b_j|, i and j match if each is the other's nearest and d < `limit`. Any further test
here would need its own term in `exact_radii` and `proved`, so doubts about the warp belong in the confidence.

With no limit, the smaller side is matched whole: a linear assignment pairs the points that are left. It
undoes no mutual pair, and nothing is proved of the pairs that it adds.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from certmatch_models.geometry import MaxErrors
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.matchers.scene.bilinear_kernel import interpolated
from certmatch_models.matchers.scene.nearest_kernel import mutual_nearest
from certmatch_models.matchers.transport import offsets
from certmatch_models.pair.warp import Warp

LIMIT, MAX_RADIUS = 6.0, 3.0  # in pixels of b's canvas
RIVALS = 4  # of each steepness, the nearest few are weighed one by one, and the rest by a bound
PAIRS_AT_ONCE = 2**20
ROUNDING = 1e-6  # pixels: far more than float64 loses anywhere here


@dataclass(frozen=True)
class Rule:
    """Points are (n, 2) on a and (m, 2) on b, as float64 in pixels, and partners are (n,)."""

    warp: Warp
    limit: float  # rho, in b's pixels
    max_radius: float  # r_max: the largest radius that is claimed

    @property
    def is_whole(self) -> bool:
        return self.limit == np.inf

    def match(self, points_a: np.ndarray, points_b: np.ndarray, threads: int = 1) -> np.ndarray:
        """Each with a batch axis in front."""
        landed = interpolated(self.warp.targets, self.warp.origin, self.warp.step, points_a)
        partners, left = np.empty(landed.shape[:2], int), np.ones(len(landed), bool)
        if not self.is_whole and landed.size and points_b.size:
            partners, left = mutual_nearest(landed, points_b, self.limit)
        if left.any():
            with ThreadPoolExecutor(threads) as pool:
                partners[left] = list(pool.map(self._by_trees, landed[left], points_b[left]))
        return partners

    def match_on_device(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """The same by trying all pairs, which suits a GPU. It needs a limit."""
        distances = torch.hypot(*offsets(self.warp.on_device(points_a), points_b))
        least, nearest = distances.min(dim=2)
        back = distances.argmin(dim=1).gather(1, nearest)
        mutual = (back == torch.arange(points_a.shape[1], device=back.device)) & (least < self.limit)
        return nearest.masked_fill(~mutual, UNMATCHED)

    def _by_trees(self, landed: np.ndarray, points_b: np.ndarray) -> np.ndarray:
        distances, nearest = _tree(points_b).query(landed, distance_upper_bound=self.limit)
        close = np.flatnonzero(distances < self.limit)
        back = _tree(landed).query(points_b[nearest[close]], distance_upper_bound=2 * self.limit)[1]
        mutual, partners = close[back == close], np.full(len(landed), UNMATCHED)
        partners[mutual] = nearest[mutual]
        if self.is_whole:
            rows, columns = (
                np.flatnonzero(partners == UNMATCHED),
                np.setdiff1d(range(len(points_b)), partners),
            )
            left, right = linear_sum_assignment(cdist(landed[rows], points_b[columns], "sqeuclidean"))
            partners[rows[left]] = columns[right]
        return partners

    def proved(
        self, points_a: np.ndarray, points_b: np.ndarray, partners: np.ndarray, errors: MaxErrors
    ) -> np.ndarray:
        """For each of a's points (n,): the rule keeps its pair while every point moves by up to its error.

        Each of a's points then lands within a disc on b. A pair stays if the farthest that its two discs can
        be apart is under the limit, and under the nearest that either can come to any other disc.
        """
        landed, errors_b = self.warp(points_a), errors[1]
        errors_a = errors[0] * self.warp.lipschitz(points_a, errors[0][:, None])
        proved, matched = np.zeros(len(partners), bool), np.flatnonzero(partners != UNMATCHED)
        for rows in np.array_split(
            matched, len(matched) * max(len(landed), len(points_b)) // PAIRS_AT_ONCE + 1
        ):
            columns, own = partners[rows], np.arange(len(rows))
            to_b = cdist(landed[rows], points_b) - errors_a[rows, None] - errors_b
            to_a = cdist(points_b[columns], landed) - errors_b[columns, None] - errors_a
            farthest = to_b[own, columns] + 2 * (errors_a[rows] + errors_b[columns])
            to_b[own, columns] = to_a[own, rows] = self.limit
            proved[rows] = farthest + ROUNDING < np.minimum(to_b.min(axis=1), to_a.min(axis=1))
        return proved

    def exact_radii(self, points_a: np.ndarray, points_b: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """For each of a's points (n,): the rule keeps its pair while every point of both images moves by less
        than this. It is 0 for a tie, and for a pair that the rule does not make at these points."""
        radii, least = (
            np.zeros(len(partners)),
            np.min([*self.terms(points_a, points_b, partners).values()], 0),
        )
        radii[partners != UNMATCHED] = (least - ROUNDING).clip(min=0)
        return radii

    def terms(
        self, points_a: np.ndarray, points_b: np.ndarray, partners: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The four ways to lose a pair, and for each pair (k,) the least move that each would take.

        While all points move by at most r <= `max_radius`, d(i, j) changes by at most rates[i] * r.
        """
        landed, rates = self.warp(points_a), self.warp.lipschitz(points_a, self.max_radius) + 1
        rows = np.flatnonzero(partners != UNMATCHED)
        ends, rate = points_b[partners[rows]], rates[rows]
        own = np.linalg.norm(landed[rows] - ends, axis=1)

        distances, nearest = _tree(points_b).query(landed[rows], 2)
        other_b = np.where(nearest[:, 0] == partners[rows], distances[:, 1], distances[:, 0])

        # A far point of a can still be the first to arrive, where the warp is steep. So each doubling of
        # the rate is searched apart.
        other_a, doublings = np.full(len(rows), np.inf), np.floor(np.log2(rates))
        for members in (np.flatnonzero(doublings == one) for one in np.unique(doublings)):
            distances, nearest = _tree(landed[members]).query(ends, [*range(1, RIVALS + 1)])
            rivals = members[nearest.clip(max=len(members) - 1)]
            rival_rates = rates[rivals]
            distances[:, :-1][rivals[:, :-1] == rows[:, None]] = np.inf
            rival_rates[:, -1] = rates[members].max()  # the last stands for all that lie beyond it
            other_a = np.minimum(
                other_a, ((distances - own[:, None]) / (rate[:, None] + rival_rates)).min(axis=1)
            )

        return {
            "limit": (self.limit - own) / rate,
            "other_b": (other_b - own) / (2 * rate),
            "other_a": other_a,
            "max_radius": np.full(len(rows), self.max_radius),
        }


def usual_rule(warp: Warp, unit: float) -> Rule:
    """For a request that states no errors. `unit` is a pixel of b's canvas, in b's own."""
    return Rule(warp, LIMIT * unit, MAX_RADIUS * unit)


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)  # quicker to build, for few queries
