"""The proof that the best assignment on a table keeps a pair, wherever the points lie in their discs.

Number b's points so that i's partner is i, and let s(i, k) be the score of a's i with b's k.

1. If the best match moved i, then i would lie on a cycle in which each point takes the next one's partner,
   and the sum of s(i, i) - s(i, k) over its steps would be at most 0. Where b has spare points, one node
   stands for them all: a step to it takes a spare point, and a step from it frees a partner.
2. Subtract from each s(i, k) the score that b's k, where it now lies, has with its own partner, unmoved. That
   changes no cycle's sum, and it cancels the change that all of a point's scores share.
3. Bound each step from below over all the moves of its three points, by their covers.
4. A pair stays if no cycle through it has a negative sum of those bounds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from certmatch_models.matchers.dense.cover import Cover, lookup_weights
from certmatch_models.matchers.dense.cycles import off_negative_cycles
from certmatch_models.matchers.protocol import UNMATCHED

ROUNDING = 1e-3  # off each step: far more than float32 moves the table's scores, and it rules out ties
MOST_CONTROL_PAIRS, CONTROL_PAIRS_AT_ONCE = 5 * 10**8, 2**18
FIRST_RADIUS, LAST_RADIUS = 1 / 4, 4  # in the smallest side of a cell
RADII_TRIED = 12


@dataclass(frozen=True)
class Side:
    points: np.ndarray  # (n, 2) in the unit box
    extent: np.ndarray  # (2,) of the box, in pixels


@dataclass(frozen=True)
class Proof:
    """About the best assignment `partners` (n,) on the table (cells, cells), all in float64."""

    table: np.ndarray
    a: Side
    b: Side
    partners: np.ndarray

    def proved(self, errors_a: np.ndarray, errors_b: np.ndarray) -> np.ndarray:
        """Whether each of a's points (n,) keeps its partner, while all move by up to their errors (n,) and
        (m,), in pixels."""
        if len(self.a.points) > len(self.b.points):
            return self._swapped.proved(errors_b, errors_a)[self.partners] & (self.partners != UNMATCHED)
        a, b = (
            Cover.of(side.points, errors[:, None] / side.extent, self._side)
            for side, errors in ((self.a, errors_a), (self.b, errors_b))
        )
        if len(a.owners) * len(b.owners) > MOST_CONTROL_PAIRS:  # hundreds of discs that overlap each other
            return np.zeros(len(self.partners), bool)
        return off_negative_cycles(self._steps(a, b) - ROUNDING)[: len(self.partners)]

    def radii(self) -> np.ndarray:
        """For each of a's points (n,), the largest error for all the points that was tried and proved."""
        cell = min(*self.a.extent, *self.b.extent) / self._side
        held, failed = np.zeros(len(self.partners)), np.where(self.partners == UNMATCHED, 0, np.inf)
        radius = FIRST_RADIUS * cell
        for _ in range(RADII_TRIED):
            proved = self.proved(np.full(len(self.a.points), radius), np.full(len(self.b.points), radius))
            held[proved] = np.maximum(held[proved], radius)
            failed[~proved] = np.minimum(failed[~proved], radius)
            if np.isinf(failed).any() and radius < LAST_RADIUS * cell:
                radius *= 2
                continue
            failed = np.minimum(failed, LAST_RADIUS * cell)
            # The next radius halves the interval in which the most is left to gain.
            gains = (failed - held) * (held[:, None] == held).sum(axis=1)
            radius = (held + failed)[gains.argmax()] / 2
        return held

    def _steps(self, a: Cover, b: Cover) -> np.ndarray:
        """Lower bounds between the pairs (n, n), with a last row and column for any spare points."""
        n, m = len(self.a.points), len(self.b.points)
        with_cells = np.ascontiguousarray((b.weights @ self._transposed).T)  # (a's cells, b's control points)
        unmoved = np.zeros((m, len(b.owners)))
        unmoved[self.partners] = self._unmoved_weights @ with_cells
        shared = unmoved[b.owners, np.arange(len(b.owners))]

        steps, starts = np.full((n, m), np.inf), b.starts
        at_once = max(CONTROL_PAIRS_AT_ONCE // len(b.owners), 1)
        for first in range(0, len(a.owners), at_once):
            owners = a.owners[first : first + at_once]
            scores = a.weights[first : first + at_once] @ with_cells - shared
            own = scores.min(axis=1, where=self.partners[owners, None] == b.owners, initial=np.inf)
            np.minimum.at(steps, owners, own[:, None] - np.maximum.reduceat(scores, starts, axis=1))
        if n == m:
            return steps[:, self.partners]
        to_a_spare = np.delete(steps, self.partners, axis=1).min(axis=1, keepdims=True)
        freed = np.minimum.reduceat(shared, starts)[self.partners]
        return np.block([[steps[:, self.partners], to_a_spare], [freed, 0]])

    @cached_property
    def _unmoved_weights(self) -> csr_array:
        return lookup_weights(self.a.points, self._side)

    @cached_property
    def _transposed(self) -> np.ndarray:
        return self.table.T.copy()

    @property
    def _side(self) -> int:
        return round(len(self.table) ** 0.5)

    @cached_property
    def _swapped(self) -> "Proof":
        matched = np.flatnonzero(self.partners != UNMATCHED)
        return Proof(self._transposed, self.b, self.a, matched[self.partners[matched].argsort()])
