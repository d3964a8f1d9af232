"""What a worker does next. It serves the key that has had the least of its time: first the jobs that the
key has queued, then one range of a long job of the key's, and so on.

So a short job waits for about one range, and a long one moves on however many short ones come.
"""

import os
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import structlog

from certmatch.result import Status
from certmatch_worker.queue.growth import Growth
from certmatch_worker.queue.held_job import HeldJob, Read
from certmatch_worker.queue.jobs import Jobs, can_run
from certmatch_worker.queue.read_ahead import ReadAhead
from certmatch_worker.queue.records import JobRecord, Lane
from certmatch_worker.queue.stores.base import StoreUnavailable
from certmatch_worker.queue.turns import Turns
from certmatch_worker.queue.work import Executor

log = structlog.get_logger(__name__)
MOST_LONG_JOBS = 4  # each keeps its images and features in memory; further ones wait in the queue
SHORTEST_PAUSE, LONGEST_PAUSE = 0.005, 0.1  # seconds, while others hold all the ranges that can be taken
STALE_SECONDS = 0.1  # reading a long queue can cost as much as a quick job
SWAP_SECONDS = 10  # by which a key must be ahead to lose its only long job's place, which is dear to regain


class Stopping(KeyboardInterrupt):
    """The process was asked to stop. Anything else that a plug-in raises, SystemExit too, is its fault."""


def stop_on_sigterm() -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not interrupt the handing back
        raise Stopping

    signal.signal(signal.SIGTERM, stop)


class Runner:
    def __init__(
        self,
        jobs: Jobs,
        lane: Lane,
        executor: Executor,
        worker_id: str = "",
        invite: Callable[[], None] = lambda: None,
        is_replaceable: bool = False,
    ) -> None:
        """`invite` wakes the other workers, when there is a long job to help with. A process that
        `is_replaceable` ends when it has grown too much."""
        self.jobs, self.lane, self.executor, self.worker_id, self.invite = (
            jobs,
            lane,
            executor,
            worker_id,
            invite,
        )
        self._waiting: dict[str, JobRecord] = {}
        self._round: dict[str, set[str]] = defaultdict(set)  # a key's jobs that go before its next range
        self._owed: set[str] = set()  # the keys whose range is due when their round is over
        self._long: list[HeldJob] = []  # the one that has waited longest comes first
        self._to_help: list[JobRecord] = []
        self._tried: set[str | None] = set()  # the leases of the long jobs that we have met
        self._ahead, self._ours = ReadAhead(jobs, executor), set[str]()
        self._turns, self._looked, self._pause = Turns(), 0.0, SHORTEST_PAUSE
        self._growth = Growth(jobs.settings.max_worker_growth_bytes) if is_replaceable else None

    def run_until_idle(self, is_stopping: Callable[[], bool] = lambda: False) -> None:
        """Whatever ends it, no job stays in our hands."""
        try:
            while not is_stopping() and self.run_next():
                pass
        finally:
            while self._long:
                self._long.pop().leave()

    def run_next(self) -> bool:
        """One short job or one range. False if there is nothing to do, and nothing to wait for."""
        with suppress(StoreUnavailable):
            if self._waiting and time.monotonic() < self._looked + STALE_SECONDS and self._serve_next():
                return True
            self._look()
            if self._serve_next():
                return True
        if self._long:
            time.sleep(self._pause)
            self._pause = min(self._pause * 1.2, LONGEST_PAUSE)
        return bool(self._long)

    def _look(self) -> None:
        footings, unfinished = self.executor.footings(), self.jobs.store.unfinished()
        ours = [one for one in unfinished if can_run(one, self.lane, footings)]
        self._waiting = {one.job.id: one for one in ours if one.job.status is Status.QUEUED}
        self._tried &= {one.lease for one in ours}
        self._to_help = [
            one
            for one in ours
            if one.is_shared and one.sharing and one.sharing.footing == footings[one.model_name]
        ]
        self._looked = time.monotonic()
        if self._ahead.most:
            self._ours = self._share_of([*self._waiting.values()])

    def _share_of(self, queued: list[JobRecord]) -> set[str]:
        """Workers that read ahead deal the queue out among them, so that they read different jobs."""
        workers = self.jobs.store.workers() if len(queued) > 1 else []
        peers = sorted(
            {self.worker_id} | {one.id for one in workers if one.lane == self.lane and one.is_alive}
        )
        return {
            one.job.id for one in queued if int(one.job.id, 16) % len(peers) == peers.index(self.worker_id)
        }

    def _serve_next(self) -> bool:
        records = *self._waiting.values(), *(job.held for job in self._long), *self._to_help
        for owner in self._turns.order(one.owner for one in records):
            started = time.monotonic()
            if job := self._serve(owner):
                self._turns.charge(owner, time.monotonic() - started)
                self._leave_if_grown(job.held.model_name)
                return True
        return False

    def _serve(self, owner: str) -> HeldJob | None:
        if job := self._begin_next(owner) or (self._take_turn(owner) if owner in self._owed else None):
            return job
        self._round[owner] = {one.job.id for one in self._waiting.values() if one.owner == owner}
        self._owed.add(owner)
        return self._begin_next(owner) or self._take_turn(owner) or self._help(owner)

    def _begin_next(self, owner: str) -> HeldJob | None:
        due = [one for one in self._waiting.values() if one.job.id in self._round[owner]]
        for record in sorted(due, key=lambda one: one.job.id not in self._ahead.begun):
            self._round[owner].remove(record.job.id)
            del self._waiting[record.job.id]
            read = self._ahead.take(record.job.id)
            is_long = record.sharing or self.executor.is_plainly_long(record.sure_samples)
            if is_long and not self._has_place_for(owner):
                continue
            if claimed := self.jobs.claim(record.job.id, self.lane, self.executor.footings()):
                self._read_ahead()
                return self._begin(HeldJob(self.jobs, self.executor, claimed), read)
        return None

    def _read_ahead(self) -> None:
        if self._ahead.most:
            if not (self._waiting or self._long):
                with suppress(StoreUnavailable):
                    self._look()
            coming = [one for one in self._waiting.values() if one.job.id in self._ours and not one.sharing]
            self._ahead.cover(sorted(coming, key=lambda one: self._turns.spent(one.owner)))

    def _help(self, owner: str) -> HeldJob | None:
        record = next(
            (one for one in self._to_help if one.owner == owner and one.lease not in self._tried), None
        )
        if record is None or not self._has_place_for(owner):
            return None
        return self._begin(HeldJob(self.jobs, self.executor, record, is_helping=True))

    def _begin(self, job: HeldJob, read: Future[Read] | None = None) -> HeldJob:
        self._tried.add(job.held.lease)
        job.begin(read, self.invite)
        if not job.is_open:
            return job
        leaving = (self._to_displace(job.held.owner) or job) if len(self._long) >= MOST_LONG_JOBS else None
        self._long.append(job)
        if leaving:
            self._long.remove(leaving)
            leaving.leave()
            self._tried.discard(leaving.held.lease)
        if job.is_open and job.held.sharing:
            # At once, lest another job that keeps killing this worker use up this one's tries.
            job.take_turn()
            if not job.is_open:
                self._long.remove(job)
        self._owed.discard(job.held.owner)
        return job

    def _has_place_for(self, owner: str) -> bool:
        return len(self._long) < MOST_LONG_JOBS or self._to_displace(owner) is not None

    def _to_displace(self, owner: str) -> HeldJob | None:
        """A long job that must give its place to a key which holds none."""
        held, spent = Counter(job.held.owner for job in self._long), self._turns.spent
        if owner in held:
            return None
        richest = max(held, key=lambda one: (held[one], spent(one)))
        if held[richest] == 1 and spent(richest) < spent(owner) + SWAP_SECONDS:
            return None
        return max(
            (job for job in self._long if job.held.owner == richest), key=lambda job: job.held.position
        )

    def _take_turn(self, owner: str) -> HeldJob | None:
        """Of the key's long job that has waited longest, among those with a range to take."""
        for job in [one for one in self._long if one.held.owner == owner]:
            self._long.sort(key=lambda one: one is job)
            has_worked = job.take_turn()
            if not job.is_open:
                self._long.remove(job)
            if has_worked:
                self._owed.discard(owner)
                self._pause = SHORTEST_PAUSE
                return job
        return None

    def _leave_if_grown(self, model: str) -> None:
        if self._growth and self._growth.is_excessive(model, len(self._long)):
            log.warning("worker replaced", cause="its memory keeps growing", model=model)
            self.run_until_idle(lambda: True)
            os._exit(1)
