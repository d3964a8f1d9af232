"""Selects the core and counts agreement with it, as `smoothing.certify` does, but range by range.

A job's samples are numbered through, selection first. A sample depends on its number alone, so ranges of
them can be taken in any order, and anywhere. They add up to the same evidence.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from certmatch_models.certify.noise import Stage
from certmatch_models.certify.smoothing import Counts, Evidence, Smoothing, Votes, core_match
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_worker.engine.resolve import Plan

OnBatch = Callable[[int], None]
"""Gets the number of the next sample. It may raise to stop the run."""


@dataclass(frozen=True)
class Piece:
    """What one range found."""

    found: Votes | Counts
    failed: int  # samples without a valid answer, which match nothing


@dataclass(frozen=True)
class Tally:
    """What the finished ranges add up to."""

    votes: Votes = field(default_factory=Votes)
    selected: int = 0
    failed_selecting: int = 0
    core: np.ndarray | None = None  # fixed once, so that every range counts against the same
    counts: Counts | None = None  # up to the last look that all its samples have reached
    failed: int = 0  # of those
    ahead: dict[int, tuple[Counts, int]] = field(default_factory=dict)  # likewise for each later look
    is_over: bool = False

    def evidence(self, smoothing: Smoothing) -> Evidence:
        assert self.core is not None and self.counts is not None
        return Evidence(smoothing, self.core, self.counts)

    def to_json(self) -> bytes:
        fields = asdict(replace(self, votes=Votes())) | {"votes": [*self.votes.by_pair.items()]}
        return json.dumps(fields, default=np.ndarray.tolist).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Tally":
        def counts(fields: dict[str, Any]) -> Counts:
            return Counts(np.array(fields["hits"], np.int64), np.array(fields["agreement"], np.int64))

        stored = json.loads(text)
        stored["votes"] = Votes(Counter(dict(stored["votes"])))
        stored["ahead"] = {
            int(look): (counts(one), failed) for look, (one, failed) in stored["ahead"].items()
        }
        if stored["core"] is not None:
            stored |= {"core": np.array(stored["core"], np.int64), "counts": counts(stored["counts"])}
        return cls(**stored)


def unwatched(done: int) -> None:
    pass


def first_tally(plan: Plan) -> Tally:
    if min(plan.sampler.n, plan.sampler.m) < 2 or plan.matches_nothing:
        return _with_core(plan, Tally(), np.full(plan.sampler.n, UNMATCHED))
    return Tally()


def open_range(plan: Plan, tally: Tally, start: int) -> range:
    """The most that one range from `start` may hold. It is empty until the core is known, and at the end."""
    selection = plan.smoothing.selection_samples
    if start < selection and tally.core is None:
        return range(start, selection)
    if tally.core is None or tally.is_over:
        return range(start, start)
    return range(start, selection + _look_after(plan, start - selection))


def take(plan: Plan, tally: Tally, samples: range, on_batch: OnBatch = unwatched) -> Piece:
    """Nothing is copied from the device until the range is over."""
    selection, failures = plan.smoothing.selection_samples, list[Tensor]()

    def batches(stage: Stage, first: int) -> Iterator[Tensor]:
        done, own = samples.start, range(samples.start - first, samples.stop - first)
        for partners in plan.sampler.batches(stage, own, plan.batch_size, failures):
            yield partners
            on_batch(done := done + len(partners))

    found: Votes | Counts
    if samples.start < selection:
        found = Votes.of(batches(Stage.SELECTION, 0), plan.sampler.m)
    else:
        assert tally.core is not None
        found = Counts.of(batches(Stage.COUNT, selection), tally.core)
    return Piece(found, int(sum(failures)))


def add(plan: Plan, tally: Tally, samples: range, piece: Piece) -> Tally:
    if tally.is_over:
        return tally
    if isinstance(piece.found, Votes):
        return _with_votes(plan, tally, len(samples), piece.found, piece.failed)
    look = _look_after(plan, samples.start - plan.smoothing.selection_samples)
    return _with_counts(plan, tally, look, piece.found, piece.failed)


def _with_votes(plan: Plan, tally: Tally, samples: int, votes: Votes, failed: int) -> Tally:
    tally = Tally(tally.votes + votes, tally.selected + samples, tally.failed_selecting + failed)
    if tally.selected < plan.smoothing.selection_samples:
        return tally
    table = tally.votes.table(plan.sampler.n, plan.sampler.m)
    return _with_core(plan, tally, core_match(table, tally.selected, plan.smoothing.partial))


def _with_core(plan: Plan, tally: Tally, core: np.ndarray) -> Tally:
    return _judged(plan, replace(tally, votes=Votes(), core=core, counts=Counts.of([], core)))


def _with_counts(plan: Plan, tally: Tally, look: int, counts: Counts, failed: int) -> Tally:
    """Looks are judged in order, so a range beyond the one that stops the job changes nothing."""
    ahead = dict(tally.ahead)
    ahead[look] = (ahead[look][0] + counts, ahead[look][1] + failed) if look in ahead else (counts, failed)
    while tally.counts and not tally.is_over:
        look = _look_after(plan, tally.counts.samples)
        if look not in ahead or tally.counts.samples + ahead[look][0].samples < look:
            break
        counts, failed = ahead.pop(look)
        tally = _judged(plan, replace(tally, counts=tally.counts + counts, failed=tally.failed + failed))
    return replace(tally, ahead=ahead)


def _judged(plan: Plan, tally: Tally) -> Tally:
    return replace(tally, is_over=tally.evidence(plan.smoothing).stopped_because is not None)


def _look_after(plan: Plan, counted: int) -> int:
    return next((look for look in plan.smoothing.looks() if look > counted), counted)
