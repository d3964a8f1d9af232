"""The second and third steps: select a core, and count how often fresh samples agree with it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from certmatch_models.certify.noise import Stage
from certmatch_models.certify.smoothing import Counts, Evidence, core_match, early_verdict, looks, votes_in
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_worker.engine.plan import Plan

OnBatch = Callable[[int], None]
"""Gets the position reached among the job's samples, selection included. It may raise to stop the run."""


def unwatched(done: int) -> None:
    pass


def select(plan: Plan, on_batch: OnBatch = unwatched) -> np.ndarray:
    """The core, as partners (n,). With no samples it is the plain match."""
    sampler, smoothing = plan.sampler, plan.smoothing
    if min(sampler.n, sampler.m) < 2 or (plan.prepared and plan.prepared.matches_nothing):
        return np.full(sampler.n, UNMATCHED)
    if not smoothing.samples:
        return next(sampler.batches(Stage.SELECTION, range(1), 1))[0].cpu().numpy()
    votes, done = csr_array((sampler.n, sampler.m), dtype=np.int64), 0
    for partners in sampler.batches(Stage.SELECTION, range(smoothing.selection_samples), plan.batch_size):
        votes += votes_in(partners, sampler.m)
        on_batch(done := done + len(partners))
    return core_match(votes, smoothing.selection_samples, smoothing.partial)


def count(plan: Plan, core: np.ndarray, samples: range, on_batch: OnBatch = unwatched) -> Counts:
    """A sample depends on its index alone, so ranges can be counted in any order, and anywhere."""
    counts, done = Counts.zero(len(core)), plan.smoothing.selection_samples + samples.start
    for partners in plan.sampler.batches(Stage.COUNT, samples, plan.batch_size):
        counts += Counts.of(partners, core)
        on_batch(done := done + len(partners))
    return counts


def gather_evidence(plan: Plan, on_batch: OnBatch = unwatched) -> Evidence:
    """Select, then count range after range until the plan's stopping rule is met."""
    core = select(plan, on_batch)
    evidence = Evidence(plan.smoothing, core, Counts.zero(len(core)))
    if not evidence.matched:
        return replace(evidence, stopped_because="empty_core")
    for look in looks(plan.smoothing):
        counts = count(plan, core, range(evidence.samples, look), on_batch)
        evidence = replace(evidence, counts=evidence.counts + counts)
        if verdict := early_verdict(evidence):
            return replace(evidence, stopped_because=verdict)
    return evidence
