"""What a worker does next. fair_share.py says whose work that is."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

from certmatch.result import Status
from certmatch_worker.jobs.lifecycle import Jobs, can_run
from certmatch_worker.jobs.records import JobRecord, Lane
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.scheduling.executor import Executor
from certmatch_worker.scheduling.fair_share import FIRST_TURN_SECONDS, TURN_SECONDS, RoundRobin
from certmatch_worker.scheduling.leased_job import LeasedJob
from certmatch_worker.scheduling.read_ahead import ReadAhead

MOST_LONG_JOBS = 4  # each keeps its images and features in memory; further ones wait in the queue
MOST_PAUSED_JOBS = 8  # likewise
OVERTAKE_SECONDS = 2  # once a paused job has run for so long, its key's next job need not wait for it
SHORTEST_PAUSE, LONGEST_PAUSE = 0.005, 0.1  # seconds, while others hold all the ranges that can be taken
STALE_SECONDS = 0.1  # reading a long queue can cost as much as a quick job
SWAP_SECONDS = 10  # for which a key's only long job keeps its slot, since preparing it again is costly


class Runner:
    def __init__(
        self,
        jobs: Jobs,
        lane: Lane,
        executor: Executor,
        worker_id: str = "",
        invite: Callable[[], None] = lambda: None,
        after_slice: Callable[[str, int], None] = lambda model, long_jobs: None,
    ) -> None:
        """`invite` wakes the other workers, when there is a long job to help with."""
        self.jobs, self.lane, self.executor = jobs, lane, executor
        self.invite, self.after_slice = invite, after_slice
        self._queued: dict[str, JobRecord] = {}
        self._shared: list[JobRecord] = []  # the long jobs that we could help with
        self._long: dict[LeasedJob, float] = {}  # those that we hold, and since when; the next comes first
        self._paused: list[LeasedJob] = []  # while they begin; the next comes first
        self._tried: set[str | None] = set()  # the leases of the long jobs that we have met
        self._keys = RoundRobin()
        self._kinds = defaultdict[str, RoundRobin](RoundRobin)  # a key's kinds of work take turns too
        self._ahead = ReadAhead(jobs, executor, lane, worker_id, MOST_PAUSED_JOBS)
        self._looked, self._pause = 0.0, SHORTEST_PAUSE

    def run_until_idle(self, is_stopping: Callable[[], bool] = lambda: False) -> None:
        """Whatever ends it, no job stays in our hands."""
        try:
            while not is_stopping() and self.run_next():
                pass
        finally:
            while self._paused:
                self._paused.pop().leave()
            while self._long:
                self._long.popitem()[0].leave()

    def run_next(self) -> bool:
        """One turn. False if there is nothing to do, and nothing to wait for."""
        with suppress(StoreUnavailable):
            if self._queued and time.monotonic() < self._looked + STALE_SECONDS and self._run_a_slice():
                return True
            self._look()
            if self._run_a_slice():
                return True
        if self._paused:  # the store is down, and they need none until they end
            self._go_on(self._paused[0].record.owner)
        elif self._long:
            time.sleep(self._pause)
            self._pause = min(self._pause * 1.2, LONGEST_PAUSE)
        return bool(self._long or self._paused)

    def _look(self) -> None:
        signatures = self.executor.signatures()
        ours = [one for one in self.jobs.store.unfinished() if can_run(one, self.lane, signatures)]
        self._queued = {one.job.id: one for one in ours if one.job.status is Status.QUEUED}
        self._shared = [
            one
            for one in ours
            if one.is_shared and one.sharing and one.sharing.signature == signatures[one.model]
        ]
        self._tried &= {one.lease for one in ours}
        self._looked = time.monotonic()
        self._ahead.deal([*self._queued])

    def _run_a_slice(self) -> bool:
        records = *self._queued.values(), *(job.record for job in (*self._paused, *self._long)), *self._shared
        kinds = {"short": self._begin_queued, "paused": self._go_on, "long": self._take_range}
        for owner in self._keys.order(one.owner for one in records):
            for kind in self._kinds[owner].order(kinds):
                started = time.monotonic()
                if job := kinds[kind](owner):
                    seconds, self._pause = time.monotonic() - started, SHORTEST_PAUSE
                    self._keys.charge(owner, seconds)
                    self._kinds[owner].charge("long" if job.has_joined else kind, seconds)
                    if not job.is_paused:
                        self.after_slice(job.record.model, len(self._long) + len(self._paused))
                    return True
        return False

    def _begin_queued(self, owner: str) -> LeasedJob | None:
        theirs = [one for one in self._queued.values() if one.owner == owner] * self._may_begin(owner)
        for record in sorted(theirs, key=lambda one: one.job.id not in self._ahead.begun):
            del self._queued[record.job.id]
            is_long = record.sharing or self.executor.is_plainly_long(record.sure_samples)
            if is_long and not self._has_slot_for(owner):
                continue
            if claimed := self.jobs.claim(record.job.id, self.lane, self.executor.signatures()):
                return self._begin(LeasedJob(self.jobs, self.executor, claimed))
        return None

    def _may_begin(self, owner: str) -> bool:
        own = [job.seconds_run for job in self._paused if job.record.owner == owner]
        return (
            len(self._paused) < MOST_PAUSED_JOBS
            and len(own) < 2
            and all(one > OVERTAKE_SECONDS for one in own)
        )

    def _read_ahead(self) -> None:
        if self._ahead.most:
            if not (self._queued or self._long or self._paused):
                with suppress(StoreUnavailable):
                    self._look()
            owners = self._keys.order(one.owner for one in self._queued.values())
            self._ahead.cover(sorted(self._queued.values(), key=lambda one: owners.index(one.owner)))

    def _help(self, owner: str) -> LeasedJob | None:
        record = next(
            (one for one in self._shared if one.owner == owner and one.lease not in self._tried), None
        )
        if record is None or not (self._has_slot_for(owner) and self._may_begin(owner)):
            return None
        return self._begin(LeasedJob(self.jobs, self.executor, record, is_helping=True))

    def _begin(self, job: LeasedJob) -> LeasedJob:
        self._tried.add(job.record.lease)
        decoded = self._ahead.take(job.record)
        self._read_ahead()
        job.begin(decoded, self.invite, FIRST_TURN_SECONDS if self._paused or self._long else TURN_SECONDS)
        return self._kept(job)

    def _go_on(self, owner: str) -> LeasedJob | None:
        if (job := next((one for one in self._paused if one.record.owner == owner), None)) is None:
            return None
        self._paused.remove(job)
        job.go_on()
        return self._kept(job)

    def _kept(self, job: LeasedJob) -> LeasedJob:
        """After a turn at its beginning."""
        if job.is_paused:
            self._paused.append(job)
            return job
        if not job.is_open:
            return job
        leaving = (self._to_evict(job.record.owner) or job) if len(self._long) >= MOST_LONG_JOBS else None
        self._long[job] = time.monotonic()
        if leaving:
            del self._long[leaving]
            leaving.leave()
            self._tried.discard(leaving.record.lease)
        if job.is_open and job.record.sharing:
            # At once, lest another job that keeps killing this worker use up this one's tries.
            self._one_range_of(job)
        return job

    def _take_range(self, owner: str) -> LeasedJob | None:
        """Of the key's long job that has waited longest, among those with a range to take, or a new one."""
        held = [job for job in self._long if job.record.owner == owner]
        return next(filter(self._one_range_of, held), None) or self._help(owner)

    def _one_range_of(self, job: LeasedJob) -> bool:
        self._long[job] = self._long.pop(job)
        has_worked = job.take_range()
        if not job.is_open:
            del self._long[job]
        return has_worked

    def _has_slot_for(self, owner: str) -> bool:
        return len(self._long) < MOST_LONG_JOBS or self._to_evict(owner) is not None

    def _to_evict(self, owner: str) -> LeasedJob | None:
        """A key that has no slot takes one from a key with several, or else the one held longest."""
        slots = Counter(job.record.owner for job in self._long)
        job = max(self._long, key=lambda one: (slots[one.record.owner], -self._long[one]))
        is_spare = slots[job.record.owner] > 1 or time.monotonic() > self._long[job] + SWAP_SECONDS
        return job if is_spare and owner not in slots and not job.is_paused else None
