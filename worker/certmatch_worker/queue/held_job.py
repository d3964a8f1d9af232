"""A job in a worker's hands. A short one runs through in memory, and a long one by ranges in the store."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import structlog

from certmatch_models.features.owners import working_for
from certmatch_worker.logs import warn_now_and_then
from certmatch_worker.queue.disagreements import disagreements
from certmatch_worker.queue.heartbeat import BEAT_SECONDS, Heartbeat
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.ranges import LeaseLost, Ranges
from certmatch_worker.queue.records import Footing, JobRecord, Unreadable
from certmatch_worker.queue.stores.base import StoreUnavailable
from certmatch_worker.queue.work import Executor, Tally, Work

log = structlog.get_logger(__name__)
T = TypeVar("T")
Read = Any
"""What the executor decoded of a request."""


class GaveUp(KeyboardInterrupt):
    """The worker must stop, and the store is away. Its jobs come back when their leases run out."""


class HeldJob:
    """`is_helping` is whether another worker claimed it. After each call, `is_open` says if more is to do."""

    def __init__(self, jobs: Jobs, executor: Executor, held: JobRecord, is_helping: bool = False) -> None:
        self.jobs, self.executor, self.held, self.is_helping = jobs, executor, held, is_helping
        self.footing = executor.footings()[held.model_name]
        self.ranges = Ranges(jobs, held, self.footing)
        self.is_open, self._has_joined, self._done = True, False, 0
        self._work: Work
        self._heartbeat = Heartbeat(held.job.id, self._renew, jobs.settings.patience_seconds)

    def begin(self, read: Future[Read] | None, invite: Callable[[], None]) -> None:
        """To its end if it is short. `invite` wakes the other workers."""
        with self._guarded():
            decoded = read.result() if read else read_job(self.jobs, self.executor, self.held)
            is_known = self.held.sharing is not None  # to be long
            if is_announced := not is_known and self.executor.is_plainly_long(self.held.sure_samples):
                patiently(self.jobs, self.ranges.announce)
                invite()
            self._work = self.executor.start(decoded)
            if (sampling := self._work.sampling) is None:
                self._finish(None)
                return
            tally = sampling.first_tally()
            while not (is_known or is_announced or sampling.is_over(tally)):
                samples = sampling.next_range(tally, self._done)
                tally = sampling.add(tally, samples, sampling.take(tally, samples, self._on_batch))
                is_known = sampling.is_long(self._done)
            if sampling.is_over(tally):
                self._finish(tally)
                return
            if not patiently(
                self.jobs, partial(self.ranges.join, self._work.fingerprint(), tally, self._done)
            ):
                raise LeaseLost
            self._has_joined = True
            log.info("long job joined", job_id=self.held.job.id)
            if not (is_announced or self.is_helping):
                invite()

    def take_turn(self) -> bool:
        """One range, or the report. False if there was nothing to take."""
        with self._guarded():
            sampling = self._work.sampling
            assert sampling
            if (borrowed := patiently(self.jobs, partial(self.ranges.borrow, sampling))) is None:
                return False
            tally, samples = borrowed
            if samples:
                started, piece = time.monotonic(), sampling.take(tally, samples, self._on_batch)
                patiently(
                    self.jobs,
                    partial(self.ranges.deliver, sampling, samples, piece, time.monotonic() - started),
                )
            else:
                self._finish(tally)
        return True

    def leave(self) -> None:
        """Hand back whatever is unfinished."""
        if self.is_open and (self._has_joined or not self.is_helping):
            with suppress(StoreUnavailable):
                self.ranges.leave()
        self._close()

    def _finish(self, tally: Tally) -> None:
        if self.is_helping and not self._has_joined:  # we found nothing to sample, and the others did
            raise LeaseLost
        result = self._work.result(tally)
        with suppress(StoreUnavailable):
            if doubt := disagreements(self.jobs.store.workers(), self.held.lane).get(result.provenance.model):
                result.warnings.append(doubt)
        result.warnings += _changes(self.held.first_footing or self.footing, self.footing)
        patiently(self.jobs, partial(self.jobs.succeed, self.held, result))
        self._close()

    def _close(self) -> None:
        self.is_open = False
        self._heartbeat.stop()
        # We and the heartbeat hold each other, so its images would stay until the next full collection.
        vars(self).pop("_work", None)

    def _renew(self) -> bool:
        if self._has_joined:
            return self.ranges.renew()
        # Helpers that die as they prepare must not keep such a job alive.
        return self.jobs.still_holds(self.held) if self.is_helping else self.jobs.renew(self.held, self._done)

    def _on_batch(self, done: int) -> None:
        self._done = done
        with suppress(StoreUnavailable):
            if not self.jobs.still_holds(self.held):
                raise LeaseLost

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Whatever goes wrong ends our part in the job."""
        job_id = self.held.job.id
        try:
            with self._heartbeat.at_work(), working_for(self.held.owner):
                yield
            return
        except KeyboardInterrupt:
            self.leave()
            raise
        except LeaseLost:
            log.info("job left", job_id=job_id)
        except Unreadable as error:
            if needs := patiently(self.jobs, partial(self.jobs.unmet_needs, job_id)):
                patiently(self.jobs, partial(self.jobs.hand_back, self.held, needs))
            else:
                patiently(self.jobs, partial(self.jobs.fail, self.held, str(error)))
        except BaseException as error:  # a plug-in may call sys.exit
            log.exception("job raised", job_id=job_id)
            if self._has_joined or not self.is_helping:
                patiently(
                    self.jobs, partial(self.jobs.fail, self.held, f"{type(error).__name__}: {error}"[:500])
                )
            if not self.executor.device_works():
                os._exit(1)  # only a new process recovers from a CUDA fault
        self._close()


def read_job(jobs: Jobs, executor: Executor, record: JobRecord) -> Read:
    if (request := patiently(jobs, partial(jobs.request, record))) is None:
        raise LeaseLost
    with working_for(record.owner):
        return executor.decode(request.model_copy(update={"model": record.model_name}))


def patiently(jobs: Jobs, action: Callable[[], T]) -> T:
    """Wait out an outage of the store rather than lose the work."""
    while True:
        try:
            return action()
        except StoreUnavailable as error:
            warn_now_and_then("store unavailable", str(error))
        if jobs.is_stopping():
            raise GaveUp
        time.sleep(BEAT_SECONDS)


def _changes(first: Footing, now: Footing) -> list[str]:
    """A warning, if this run does not repeat the job's first."""
    if changed := [name for name in now if first.get(name, now[name]) != now[name]]:
        return [
            f"This job was started again after an interruption, and these had changed: {', '.join(changed)}. "
            "The result holds for what `provenance` and `noise` name."
        ]
    return []
