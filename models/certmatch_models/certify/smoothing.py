"""CR-OSRS: select a core match, count how often noisy matches agree with it, and bound that share.

The promise. With probability at least 1 - alpha over the sampling: at every input in the certified space,
more than half of the matcher's noisy answers share at least `required` pairs with this core.

These are its pure parts, in the order in which the engine's `steps.py` uses them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import torch
from scipy.sparse import coo_array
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


def votes_in(batches: Iterable[Tensor], m: int) -> tuple[Tensor, Tensor]:
    """Partners (batch, n) among m points to the pairs that occur, as i * m + j, and each one's samples."""
    partners = torch.cat(list(batches))
    pairs = partners + m * torch.arange(partners.shape[1], device=partners.device)
    return pairs[partners != UNMATCHED].unique(return_counts=True)


def core_match(votes: coo_array | np.ndarray, samples: int, partial: bool) -> np.ndarray:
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
    def of(cls, batches: Iterable[Tensor], core: np.ndarray) -> "Counts":
        """Partners (batch, n) against the core (n,). The host waits for the device only at the end."""
        wanted, hits, agreement = (
            torch.tensor(core),
            torch.zeros(len(core), dtype=torch.int64),
            torch.zeros(len(core) + 1, dtype=torch.int64),
        )
        for partners in batches:
            wanted, hits, agreement = (one.to(partners.device) for one in (wanted, hits, agreement))
            shared = (partners == wanted) & (partners != UNMATCHED)
            hits += shared.sum(dim=0)
            agreement.index_add_(0, shared.sum(dim=1), torch.ones_like(partners[:, 0]))
        return cls(hits.cpu().numpy(), agreement.cpu().numpy())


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
    failed: int = 0  # samples without a valid answer, which are in the counts as sharing no pair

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
