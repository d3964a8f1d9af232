"""The second and third steps: select a core, and count how often fresh samples agree with it.

A job's samples are numbered through, selection first. A sample depends on its number alone, so ranges of
them can be taken in any order, and anywhere. Their tallies add up to the same evidence.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypedDict

import numpy as np
from scipy.sparse import coo_array
from torch import Tensor

from certmatch_models.certify.noise import Stage
from certmatch_models.certify.smoothing import Counts, Evidence, core_match, early_verdict, looks, votes_in
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_worker.engine.plan import Plan

OnBatch = Callable[[int], None]
"""Gets the number of the next sample. It may raise to stop the run."""

Piece = list[list[int]]
"""Of one range. In selection: pairs, as i * m + j, and their votes. Later: `Counts`' hits and agreement.
In both, a third list holds the number of samples that failed."""


class Tally(TypedDict):
    """Of all finished ranges, as plain JSON."""

    selected: int
    failed_selecting: int
    votes: Piece
    core: list[int] | None  # fixed once, so that every range counts against the same
    counts: Piece  # up to the last look that all its samples have reached
    ahead: dict[str, Piece]  # for each later look, of the samples since the one before it
    stopped_because: str | None


def unwatched(done: int) -> None:
    pass


def first_tally(plan: Plan) -> Tally:
    """With no samples it holds the plain match, and is over."""
    sampler = plan.sampler
    tally = Tally(
        selected=0, failed_selecting=0, votes=[[], []], core=None, counts=[], ahead={}, stopped_because=None
    )
    if min(sampler.n, sampler.m) < 2 or (plan.prepared and plan.prepared.matches_nothing):
        return _with_core(tally, [UNMATCHED] * sampler.n)
    if not plan.smoothing.samples:
        failures: list[Tensor] = []
        plain = _with_core(tally, next(sampler.batches(Stage.SELECTION, range(1), 1, failures))[0].tolist())
        plain["selected"], plain["failed_selecting"] = 1, int(failures[0])
        return {**plain, "stopped_because": plain["stopped_because"] or "all_samples"}
    return tally


def open_range(plan: Plan, tally: Tally, start: int) -> range:
    """The most that one range from `start` may hold. It is empty until the core is known, and at the end."""
    selection = plan.smoothing.selection_samples
    if start < selection and tally["core"] is None:
        return range(start, selection)
    if tally["core"] is None or tally["stopped_because"]:
        return range(start, start)
    return range(start, selection + _look_after(plan, start - selection))


def take(plan: Plan, tally: Tally, samples: range, on_batch: OnBatch = unwatched) -> Piece:
    """Nothing is copied from the device until the range is over."""
    is_selection = samples.start < plan.smoothing.selection_samples
    stage, first = (Stage.SELECTION, 0) if is_selection else (Stage.COUNT, plan.smoothing.selection_samples)
    failures: list[Tensor] = []

    def batches() -> Iterator[Tensor]:
        done = samples.start
        for partners in plan.sampler.batches(
            stage, range(done - first, samples.stop - first), plan.batch_size, failures
        ):
            yield partners
            on_batch(done := done + len(partners))

    if is_selection:
        piece = [one.tolist() for one in votes_in(batches(), plan.sampler.m)]
    else:
        counts = Counts.of(batches(), np.array(tally["core"]))
        piece = [counts.hits.tolist(), counts.agreement.tolist()]
    return [*piece, [int(sum(failures))]]


def add(plan: Plan, tally: Tally, samples: range, piece: Piece) -> Tally:
    """Looks are judged in order, so a range beyond the one that stops the job changes nothing."""
    smoothing = plan.smoothing
    if tally["stopped_because"]:
        return tally
    if samples.start < smoothing.selection_samples:
        return _with_votes(plan, tally, len(samples), piece)
    look, ahead = str(_look_after(plan, samples.start - smoothing.selection_samples)), dict(tally["ahead"])
    ahead[look] = _summed(ahead[look], piece) if look in ahead else piece
    tally = {**tally, "ahead": ahead}
    while not tally["stopped_because"]:
        settled = sum(tally["counts"][1])
        look = str(_look_after(plan, settled))
        if look not in ahead or settled + sum(ahead[look][1]) < int(look):
            break
        tally["counts"] = _summed(tally["counts"], ahead.pop(look))
        is_last = int(look) == smoothing.samples
        tally["stopped_because"] = early_verdict(evidence_of(plan, tally)) or (
            "all_samples" if is_last else None
        )
    return tally


def evidence_of(plan: Plan, tally: Tally) -> Evidence:
    hits, agreement, (failed,) = (np.array(one, np.int64) for one in tally["counts"])
    evidence = Evidence(
        plan.smoothing, np.array(tally["core"], np.int64), Counts(hits, agreement), failed=int(failed)
    )
    return replace(evidence, stopped_because=tally["stopped_because"] or evidence.stopped_because)


def _look_after(plan: Plan, counted: int) -> int:
    return next((look for look in looks(plan.smoothing) if look > counted), counted)


def _summed(first: Piece, second: Piece) -> Piece:
    return [np.add(*both).tolist() for both in zip(first, second, strict=True)]


def _with_votes(plan: Plan, tally: Tally, samples: int, piece: Piece) -> Tally:
    votes = Counter(dict(zip(*tally["votes"], strict=True)))
    votes.update(dict(zip(*piece[:2], strict=True)))
    tally = {**tally, "selected": tally["selected"] + samples, "votes": [[*votes], [*votes.values()]]}
    tally["failed_selecting"] += piece[2][0]
    if tally["selected"] < plan.smoothing.selection_samples:
        return tally
    (pairs, counts), n, m = np.array(tally["votes"], np.int64), plan.sampler.n, plan.sampler.m
    table = coo_array((counts, np.divmod(pairs, m)), shape=(n, m))
    return _with_core(tally, core_match(table, tally["selected"], plan.smoothing.partial).tolist())


def _with_core(tally: Tally, core: list[int]) -> Tally:
    is_empty, none_yet = all(one == UNMATCHED for one in core), [[0] * len(core), [0] * (len(core) + 1), [0]]
    stopped = "empty_core" if is_empty else None
    return {**tally, "votes": [[], []], "core": core, "counts": none_yet, "stopped_because": stopped}
