"""One certificate by randomized smoothing (CR-OSRS), from the noise to the radius, in the paper's order.

The guarantee: with probability at least 1 - alpha over the sampling, at every input within the radius, more
than half of the matcher's noisy answers share at least `required` pairs with the core match.

`certify` runs the five steps in one go. A job runs the same steps by ranges of samples, so that workers can
share it, and gets the same counts. docs/method.md has the proofs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import ceil, sqrt

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.special import betaincinv, ndtr, ndtri
from torch import Tensor

from certmatch_models.certify.confidence_sequence import confidence_sequence
from certmatch_models.certify.noise import NoisePair, Stage, Stream
from certmatch_models.certify.samplers import Sampler
from certmatch_models.matchers.protocol import UNMATCHED, MatchPoints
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

    def looks(self) -> Iterator[int]:
        """The sample counts at which to consider stopping. They do not depend on the batch size."""
        count = FIRST_LOOK
        while self.target is not None and count < self.samples:
            yield count
            count = ceil(count * LOOK_GROWTH)
        yield self.samples


def certify(sampler: Sampler, smoothing: Smoothing, batch_size: int) -> "Evidence":
    selection = sampler.batches(Stage.SELECTION, range(smoothing.selection_samples), batch_size)
    votes = Votes.of(selection, sampler.m).table(sampler.n, sampler.m)
    core = core_match(votes, smoothing.selection_samples, smoothing.partial)
    evidence = Evidence(smoothing, core, Counts.of([], core))
    for start, stop in pairwise([0, *smoothing.looks()]):
        if evidence.stopped_because:
            break
        # Fresh samples, since those that chose the core would flatter it.
        fresh = sampler.batches(Stage.COUNT, range(start, stop), batch_size)
        evidence = Evidence(smoothing, core, evidence.counts + Counts.of(fresh, core))
    return evidence


# 1. Add noise to the points, and match them.


def keypoint_sampler(
    match: MatchPoints, points: tuple[Tensor, Tensor], noises: NoisePair, seed: int
) -> Sampler:
    """Points are (n, 2) and (m, 2) in the caller's pixels, and so is the noise. The matcher never sees the
    clean points."""

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (
            clean.double()
            + noise.colour(Stream(seed, stage, side, clean.shape, clean.device).take(start, stop))
            for side, (clean, noise) in enumerate(zip(points, noises, strict=True))
        )
        return match(a, b)

    return Sampler(draw, len(points[0]), len(points[1]), points[0].is_cuda)


# 2. Select the core match, by the votes of a few samples.


@dataclass(frozen=True)
class Votes:
    """In how many samples each pair occurs. The pair (i, j) among m points of b has the key i * m + j."""

    by_pair: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, batches: Iterable[Tensor], m: int) -> "Votes":
        """Partners (batch, n) among m points."""
        partners = torch.cat(list(batches))
        keys = partners + m * torch.arange(partners.shape[1], device=partners.device)
        pairs, votes = keys[partners != UNMATCHED].unique(return_counts=True)
        return cls(Counter(dict(zip(pairs.tolist(), votes.tolist(), strict=True))))

    def __add__(self, other: "Votes") -> "Votes":
        return Votes(self.by_pair + other.by_pair)

    def table(self, n: int, m: int) -> coo_array:
        pairs, votes = np.array([[*self.by_pair], [*self.by_pair.values()]], np.int64)
        return coo_array((votes, np.divmod(pairs, m)), shape=(n, m))


def core_match(votes: coo_array | np.ndarray, samples: int, partial: bool) -> np.ndarray:
    """Votes (n, m) to partners (n,): every pair with over half the votes, then Eq. 4 on the rest."""
    table = coo_array(votes)
    core, won = np.full(table.shape[0], UNMATCHED), 2 * table.data > samples
    core[table.row[won]] = table.col[won]
    rows, columns = np.flatnonzero(core == UNMATCHED), np.setdiff1d(np.arange(table.shape[1]), core)
    if not partial and len(rows) and len(columns):
        chosen_rows, chosen_columns = assign_by_votes(table.toarray()[np.ix_(rows, columns)]).nonzero()
        core[rows[chosen_rows]] = columns[chosen_columns]
    return core


# 3. Count how often fresh samples agree with the core.


@dataclass(frozen=True)
class Counts:
    hits: np.ndarray  # (n,) samples that hold each core pair
    agreement: np.ndarray  # (n + 1,) samples that share exactly that many pairs with the core

    @classmethod
    def of(cls, batches: Iterable[Tensor], core: np.ndarray) -> "Counts":
        """Partners (batch, n) against the core (n,). The host waits for the device only at the end."""
        wanted = torch.tensor(core)
        hits, agreement = (torch.zeros(size, dtype=torch.int64) for size in (len(core), len(core) + 1))
        for partners in batches:
            wanted, hits, agreement = (one.to(partners.device) for one in (wanted, hits, agreement))
            shared = (partners == wanted) & (partners != UNMATCHED)
            hits += shared.sum(dim=0)
            agreement.index_add_(0, shared.sum(dim=1), torch.ones_like(partners[:, 0]))
        return cls(hits.cpu().numpy(), agreement.cpu().numpy())

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.hits + other.hits, self.agreement + other.agreement)

    @property
    def samples(self) -> int:
        return int(self.agreement.sum())


def required_matches(similarity: float, core_size: int) -> int:
    """ceil(s * |core|), with s as the decimal that was typed: in floats, 0.56 * 25 is over 14."""
    return ceil(Fraction(str(similarity)) * core_size)


# 4. Bound the probability of agreement from below.


def clopper_pearson(count: int, samples: int, alpha: float) -> float:
    """One-sided lower bound. Valid only if `samples` was fixed beforehand."""
    return float(betaincinv(count, samples - count + 1, alpha)) if count else 0.0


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

    @property
    def samples(self) -> int:
        return self.counts.samples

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

    @cached_property
    def stopped_because(self) -> str | None:
        """None while more samples are needed."""
        if not self.matched:
            return "empty_core"
        if (target := self.smoothing.target) is not None and self.samples:
            claim = self.headline()
            if (claim.radius or 0) >= target:
                return "target_certified"
            if 1 - confidence_sequence(self.samples - claim.count, self.samples, claim.alpha) < ndtr(target):
                return "target_ruled_out"
        return "all_samples" if self.samples == self.smoothing.samples else None

    def _claim(self, count: int, claims: int) -> Claim:
        alpha = self.smoothing.alpha / claims
        return Claim(int(count), alpha, self.smoothing.bound(int(count), self.samples, alpha))


# 5. Turn the bound into a radius.


def mahalanobis_radius(p_lower: float) -> float | None:
    """R, or None for an abstention. With B as each image's noise has it, the claim holds for all shifts with
    |Ba^-1 da|^2 + |Bb^-1 db|^2 < R^2. The paper's Eq. 9 adds the two shifts first, which is unsound."""
    return float(ndtri(p_lower)) if p_lower > 0.5 else None


def joint_radius(radius: float, noises: NoisePair) -> float:
    """One L2 budget in pixels for all points of both images."""
    return radius * min(float(noise.scales.min()) for noise in noises)


def per_point_radius(radius: float, noises: NoisePair) -> float:
    """How far, in pixels, every point of both images may move at once."""
    return radius / sqrt(sum(noise.points / float(noise.scales.min()) ** 2 for noise in noises))
