"""What a worker does next. It runs the jobs that are queued, then one range of a long job, and looks again.

So a short job waits for at most one range, and a long one moves on however many short ones come.
"""

import signal
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from certmatch.result import Status
from certmatch_worker.queue.held_job import HeldJob, Read
from certmatch_worker.queue.jobs import Jobs, can_run
from certmatch_worker.queue.read_ahead import ReadAhead
from certmatch_worker.queue.records import JobRecord, Lane
from certmatch_worker.queue.stores.base import StoreUnavailable
from certmatch_worker.queue.work import Executor

MOST_LONG_JOBS = 4  # each keeps its images and features in memory; further ones wait in the queue
SHORTEST_PAUSE, LONGEST_PAUSE = 0.005, 0.1  # seconds, while others hold all the ranges that can be taken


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
    ) -> None:
        """`invite` wakes the other workers, when there is a long job to help with."""
        self.jobs, self.lane, self.executor, self.worker_id, self.invite = (
            jobs,
            lane,
            executor,
            worker_id,
            invite,
        )
        self._due: list[JobRecord] = []
        self._long: deque[HeldJob] = deque()
        self._to_help: list[JobRecord] = []
        self._tried: set[str | None] = set()  # the leases of the long jobs that we have met
        self._ahead, self._ours = ReadAhead(jobs, executor), set[str]()
        self._owes_turn, self._pause = False, SHORTEST_PAUSE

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
            if self._begin_next() or (self._owes_turn and self._take_turn()):
                return True
            self._look()
            if self._begin_next() or self._take_turn() or self._help():
                return True
        if self._long:
            time.sleep(self._pause)
            self._pause = min(self._pause * 1.2, LONGEST_PAUSE)
        return bool(self._long)

    def _look(self) -> None:
        footings, unfinished = self.executor.footings(), self.jobs.store.unfinished()
        ours = [one for one in unfinished if can_run(one, self.lane, footings)]
        self._due = [one for one in ours if one.job.status is Status.QUEUED]
        self._tried &= {one.lease for one in ours}
        self._to_help = [
            one
            for one in ours
            if one.is_shared and one.sharing and one.sharing.footing == footings[one.model_name]
        ]
        self._owes_turn = True
        if self._ahead.most:
            self._ours = self._share_of(self._due)

    def _share_of(self, queued: list[JobRecord]) -> set[str]:
        """Workers that read ahead deal the queue out among them, so that they read different jobs."""
        workers = self.jobs.store.workers() if len(queued) > 1 else []
        peers = sorted(
            {self.worker_id} | {one.id for one in workers if one.lane == self.lane and one.is_alive}
        )
        return {
            one.job.id for one in queued if int(one.job.id, 16) % len(peers) == peers.index(self.worker_id)
        }

    def _begin_next(self) -> bool:
        while self._due:
            record = next((one for one in self._due if one.job.id in self._ahead.begun), self._due[0])
            self._due.remove(record)
            read, is_full = self._ahead.take(record.job.id), len(self._long) >= MOST_LONG_JOBS
            if record.sharing and is_full:
                continue
            if claimed := self.jobs.claim(record.job.id, self.lane, self.executor.footings()):
                self._read_ahead()
                self._begin(HeldJob(self.jobs, self.executor, claimed), read)
                return True
        return False

    def _read_ahead(self) -> None:
        if self._ahead.most:
            if not (self._due or self._long):
                with suppress(StoreUnavailable):
                    self._look()
            self._ahead.cover([one for one in self._due if one.job.id in self._ours and not one.sharing])

    def _help(self) -> bool:
        record = next((one for one in self._to_help if one.lease not in self._tried), None)
        if record is None or len(self._long) >= MOST_LONG_JOBS:
            return False
        self._begin(HeldJob(self.jobs, self.executor, record, is_helping=True))
        return True

    def _begin(self, job: HeldJob, read: Future[Read] | None = None) -> None:
        self._tried.add(job.held.lease)
        job.begin(read, self.invite)
        if not job.is_open:
            return
        self._long.append(job)
        if len(self._long) > MOST_LONG_JOBS:
            self._long.pop().leave()
        elif job.held.sharing:
            # At once, lest another job that keeps killing this worker use up this one's tries.
            job.take_turn()
            if not job.is_open:
                self._long.pop()
        self._owes_turn = False

    def _take_turn(self) -> bool:
        """Of the long job that has waited longest, among those with a range to take."""
        for _ in range(len(self._long)):
            self._long.rotate(-1)
            has_worked = self._long[-1].take_turn()
            if not self._long[-1].is_open:
                self._long.pop()
            if has_worked:
                self._owes_turn, self._pause = False, SHORTEST_PAUSE
                return True
        return False
