"""The proof that the best assignment on a table keeps a pair, wherever the points lie in their discs.

Number b's points so that i's partner is i, and let s(i, k) be the score of a's i with b's k.

1. If the best match moved i, then i would lie on a cycle in which each point takes the next one's partner,
   and the sum of s(i, i) - s(i, k) over its steps would be at most 0. Where b has spare points, one node
   stands for them all: a step to it takes a spare point, and a step from it frees a partner.
2. Subtract from each s(i, k) the score that b's k, where it now lies, has with its own partner, unmoved. That
   changes no cycle's sum, and it cancels the change that all of a point's scores share.
3. Bound each step from below over all the moves of its three points, by their covers. A quick bound lets k
   take its best place for each of a's cells apart. Only the steps that it finds cheapest get the tight one.
4. A pair stays if no cycle through it has a negative sum of those bounds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from certmatch_models.features.lookup import neighbouring_cells
from certmatch_models.matchers.dense.cover import GROUP, Cover
from certmatch_models.matchers.dense.cycles import off_negative_cycles
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.yielding import yield_point

ROUNDING = 1e-3  # off each step: far more than float32 moves the table's scores, and it rules out ties
# A step is four lookups in float32, each of two sums of eight terms. So it errs by under this share of the
# table's greatest score.
PRECISION = 100 * 2**-24
# Pairs of a's and b's groups of places: in all, with the tight bound, and at once.
MOST_PAIRS, TIGHT_PAIRS, PAIRS_AT_ONCE = 2**22, 2**14, 2**16
FEWEST_TIGHT = 16  # for each of a's groups
FIRST_RADIUS, LAST_RADIUS = 1 / 4, 4  # in the smallest side of a cell
RADII_TRIED = 12


@dataclass(frozen=True)
class Side:
    points: np.ndarray  # (n, 2) in the unit box
    extent: np.ndarray  # (2,) of the box, in pixels


@dataclass(frozen=True)
class Proof:
    """About the best assignment `partners` (n,) on the table (cells, cells)."""

    table: Tensor
    a: Side
    b: Side
    partners: np.ndarray

    def proved(self, errors_a: np.ndarray, errors_b: np.ndarray) -> np.ndarray:
        """Whether each of a's points (n,) keeps its partner, while all move by up to their errors (n,) and
        (m,), in pixels."""
        if len(self.a.points) > len(self.b.points):
            return self._swapped.proved(errors_b, errors_a)[self.partners] & (self.partners != UNMATCHED)
        yield_point()
        a, b = (
            Cover.of(side.points, errors[:, None] / side.extent, self._side, self.table.device)
            for side, errors in ((self.a, errors_a), (self.b, errors_b))
        )
        if len(a.owners) * len(b.owners) > MOST_PAIRS:  # hundreds of discs that overlap each other
            return np.zeros(len(self.partners), bool)
        return off_negative_cycles(self._steps(a, b) - self._margin, self.table.device)[: len(self.partners)]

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
        n, m, cells = len(self.a.points), len(self.b.points), len(self.table)
        partners, (near, shares) = torch.from_numpy(self.partners).to(a.owners.device), self._unmoved
        with_cells = b.look_up(self._transposed)  # (b's groups, GROUP, a's cells)
        shared = (with_cells.gather(2, near[b.owners].expand(-1, GROUP, -1)) * shares[b.owners]).sum(dim=2)
        with_cells -= shared[..., None]
        rows = with_cells.mT.flatten(0, 1)

        def scores(ours: Tensor, theirs: Tensor) -> Tensor:
            """Of pairs of groups (pairs,), as (pairs, a's places, b's places)."""
            return a.look_up(rows, ours, theirs[:, None, None] * cells)

        ours, theirs = (partners[a.owners, None] == b.owners).nonzero().T
        own = _least(scores(ours, theirs).amin(dim=2), ours, len(a.owners))
        at_best, steps = with_cells.amax(dim=1).T.contiguous(), []
        tight = min(max(TIGHT_PAIRS // len(a.owners), FEWEST_TIGHT), len(b.owners))
        for some in torch.arange(len(own), device=own.device).split(max(PAIRS_AT_ONCE // len(b.owners), 1)):
            quick = (own[some, :, None] - a.look_up(at_best, some)).amin(dim=1)
            cheapest = quick.topk(tight, largest=False, sorted=False).indices
            rivals = scores(some.repeat_interleave(tight), cheapest.flatten()).amax(dim=2)
            steps.append(
                quick.scatter_(
                    1, cheapest, (own[some, None] - rivals.unflatten(0, cheapest.shape)).amin(dim=2)
                )
            )
        found = _least(_least(torch.cat(steps), a.owners, n).T, b.owners, m).T.double().cpu().numpy()
        if n == m:
            return found[:, self.partners]
        to_a_spare = np.delete(found, self.partners, axis=1).min(axis=1, keepdims=True)
        freed = _least(shared, b.owners, m).amin(dim=1).cpu().numpy()[self.partners]
        return np.block([[found[:, self.partners], to_a_spare], [freed, 0]])

    @cached_property
    def _unmoved(self) -> tuple[Tensor, Tensor]:
        """For each of b's points, the cells (m, 1, 4) and weights of its partner. A spare one's weigh 0."""
        points, is_matched = np.zeros((len(self.b.points), 1, 2)), np.zeros((len(self.b.points), 1, 1))
        points[self.partners, 0], is_matched[self.partners] = self.a.points, 1
        cells, weights = neighbouring_cells(
            torch.from_numpy(points).to(self.table.device), self._side, self._side
        )
        return cells, weights.float() * self.table.new_tensor(is_matched)

    @cached_property
    def _margin(self) -> float:
        return ROUNDING + PRECISION * float(self.table.abs().amax())

    @cached_property
    def _transposed(self) -> Tensor:
        return self.table.T.contiguous()

    @property
    def _side(self) -> int:
        return round(len(self.table) ** 0.5)

    @cached_property
    def _swapped(self) -> "Proof":
        matched = np.flatnonzero(self.partners != UNMATCHED)
        return Proof(self._transposed, self.b, self.a, matched[self.partners[matched].argsort()])


def _least(values: Tensor, owners: Tensor, count: int) -> Tensor:
    """Of the rows (k, width) of each owner (k,), as (count, width)."""
    least = values.new_full((count, values.shape[1]), torch.inf)
    return least.scatter_reduce_(0, owners[:, None].expand_as(values), values, "amin")
