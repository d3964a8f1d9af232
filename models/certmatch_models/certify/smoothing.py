"""CR-OSRS: select a core match, count how often noisy matches agree with it, and bound that share.

The promise. With probability at least 1 - alpha over the sampling: at every input in the certified space,
more than half of the matcher's noisy answers share at least `required` pairs with this core.

These are its pure parts, in the order in which the engine's `steps.py` uses them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import ndtr
from torch import Tensor

from certmatch_models.certify.bounds import (
    clopper_pearson,
    confidence_sequence,
    mahalanobis_radius,
    required_matches,
)
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.matchers.pygm import assign_by_votes

FIRST_LOOK, LOOK_GROWTH = 32, 1.25


@dataclass(frozen=True)
class Smoothing:
    samples: int = 1000
    selection_samples: int = 100
    alpha: float = 0.001
    similarity: float = 0.9
    partial: bool = False  # the core is only the pairs with a majority
    target: float | None = None  # stop once this R is certified or out of reach; `samples` is then a cap
    most_rows: int | None = None  # of the table of subspaces

    @property
    def bound(self) -> Callable[[int, int, float], float]:
        return clopper_pearson if self.target is None else confidence_sequence


def votes_in(partners: Tensor, m: int) -> csr_array:
    """Partners (batch, n) among m points to the number of samples that hold each pair (n, m)."""
    chosen = partners.cpu().numpy()
    samples, rows = np.nonzero(chosen != UNMATCHED)
    return csr_array((np.ones_like(rows), (rows, chosen[samples, rows])), shape=(chosen.shape[1], m))


def core_match(votes: csr_array | np.ndarray, samples: int, partial: bool) -> np.ndarray:
    """Votes (n, m) to partners (n,): every pair with over half the votes, then Eq. 4 on the rest."""
    tally = coo_array(votes)
    core, won = np.full(tally.shape[0], UNMATCHED), 2 * tally.data > samples
    core[tally.row[won]] = tally.col[won]
    rows, columns = np.flatnonzero(core == UNMATCHED), np.setdiff1d(np.arange(tally.shape[1]), core)
    if not partial and len(rows) and len(columns):
        chosen_rows, chosen_columns = assign_by_votes(tally.toarray()[np.ix_(rows, columns)]).nonzero()
        core[rows[chosen_rows]] = columns[chosen_columns]
    return core


@dataclass(frozen=True)
class Counts:
    """How some samples agree with a core. The counts of disjoint ranges of samples add up."""

    hits: np.ndarray  # (n,) samples that hold each core pair
    agreement: np.ndarray  # (n + 1,) samples that share exactly that many pairs with the core

    @classmethod
    def zero(cls, n: int) -> "Counts":
        return cls(np.zeros(n, np.int64), np.zeros(n + 1, np.int64))

    @classmethod
    def of(cls, partners: Tensor, core: np.ndarray) -> "Counts":
        """Partners (batch, n) against the core (n,)."""
        shared = (partners == partners.new_tensor(core)) & (partners != UNMATCHED)
        agreement = shared.sum(dim=1).bincount(minlength=len(core) + 1)
        return cls(shared.sum(dim=0).cpu().numpy(), agreement.cpu().numpy())

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.hits + other.hits, self.agreement + other.agreement)


@dataclass(frozen=True)
class Claim:
    """That an event has probability at least `p_lower`. The claim is wrong with probability <= `alpha`."""

    count: int
    alpha: float
    p_lower: float

    @property
    def radius(self) -> float | None:
        return mahalanobis_radius(self.p_lower)


@dataclass(frozen=True)
class Evidence:
    """The counts from which every claim follows. Samples themselves are not kept."""

    smoothing: Smoothing
    core: np.ndarray  # (n,) partners
    counts: Counts
    stopped_because: str = "all_samples"

    @cached_property
    def samples(self) -> int:
        return int(self.counts.agreement.sum())

    @cached_property
    def matched(self) -> list[int]:
        return np.flatnonzero(self.core != UNMATCHED).tolist()

    @property
    def required(self) -> int:
        # Every sample shares none of an empty core's pairs, which must not count as agreement.
        return max(required_matches(self.smoothing.similarity, len(self.matched)), 1)

    @cached_property
    def rows(self) -> list[int]:
        """The table's required counts, descending. They follow from the core alone, never from the counts."""
        size = len(self.matched)
        rows = min(size, self.smoothing.most_rows or size)
        return [-(-row * size // rows) for row in range(rows, 0, -1)]

    def similarity_of(self, required: int) -> float:
        """Rounded down, so that typing it into a request asks for exactly `required` pairs."""
        return required * 10**6 // len(self.matched) / 10**6

    def headline(self) -> Claim:
        return self._claim(self.counts.agreement[self.required :].sum(), 1)

    def match(self, point: int) -> Claim:
        """For one core pair; all of them hold together."""
        return self._claim(self.counts.hits[point], len(self.matched))

    def subspace(self, required: int) -> Claim:
        """For one row of the table; all of them hold together."""
        return self._claim(self.counts.agreement[required:].sum(), len(self.rows))

    def _claim(self, count: int, claims: int) -> Claim:
        alpha = self.smoothing.alpha / claims
        return Claim(int(count), alpha, self.smoothing.bound(int(count), self.samples, alpha))


def looks(smoothing: Smoothing) -> Iterator[int]:
    """The sample counts at which to consider stopping. They do not depend on the batch size."""
    count = FIRST_LOOK
    while smoothing.target is not None and count < smoothing.samples:
        yield count
        count = ceil(count * LOOK_GROWTH)
    yield smoothing.samples


def early_verdict(evidence: Evidence) -> str | None:
    target = evidence.smoothing.target
    if target is None:
        return None
    claim = evidence.headline()
    if (claim.radius or 0) >= target:
        return "target_certified"
    p_upper = 1 - confidence_sequence(evidence.samples - claim.count, evidence.samples, claim.alpha)
    return "target_ruled_out" if p_upper < ndtr(target) else None
