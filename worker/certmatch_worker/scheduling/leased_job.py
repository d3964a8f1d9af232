"""A job in a worker's hands. A short one runs through in memory, and a long one by ranges in the store."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial

import structlog

from certmatch.errors import failure_of
from certmatch.notices import Notice, notice
from certmatch_models.features.owners import working_for
from certmatch_models.yielding import result_of, yield_point
from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.records import JobRecord, RuntimeSignature, Unreadable
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.jobs.workers import disagreements
from certmatch_worker.scheduling.coroutine import Coroutine
from certmatch_worker.scheduling.executor import Decoded, Executor, Sampling, Tally, Work
from certmatch_worker.scheduling.fair_share import TURN_SECONDS
from certmatch_worker.scheduling.heartbeat import Heartbeat
from certmatch_worker.scheduling.ranges import LeaseLost, Ranges

log = structlog.get_logger(__name__)


class LeasedJob:
    """`is_helping` is whether another worker claimed it. After each turn, `is_open` says if more is to do."""

    def __init__(self, jobs: Jobs, executor: Executor, record: JobRecord, is_helping: bool = False) -> None:
        self.jobs, self.executor, self.record, self.is_helping = jobs, executor, record, is_helping
        self.signature = executor.signatures()[record.model]
        self.ranges = Ranges(jobs, record, self.signature)
        self.is_open, self.has_joined, self._done = True, False, 0
        self._work: Work
        self._heartbeat = Heartbeat(record.job.id, self._renew, jobs.settings.patience_seconds)
        # A plug-in's code may keep state. And a job on a second try may be the one that kills workers, or
        # have been beside it, so it runs alone.
        runs_alone = bool(self.signature.get("the plug-in")) or record.attempts > 1
        self._coroutine, self.seconds_run = Coroutine(record.owner, not runs_alone), 0.0

    @property
    def is_paused(self) -> bool:
        return self._coroutine.is_paused

    def begin(self, decoded: Future[Decoded], invite: Callable[[], None], seconds: float) -> None:
        """To its end if it is short, until it has joined if it is long, or else to a pause after so many
        seconds. `invite` wakes the other workers."""
        self._coroutine.load(partial(self._begin, decoded, invite))
        self.go_on(seconds)

    def take_range(self) -> bool:
        """One range, or a turn at the report. False if there was nothing to take."""
        if not self.is_paused:
            with self._guarded():
                sampling = self._work.sampling
                assert sampling
                if (acquired := self.jobs.patiently(partial(self.ranges.acquire, sampling))) is None:
                    return False
                self._coroutine.load(partial(self._take, sampling, *acquired))
        if self.is_open:
            self.go_on()
        return True

    def go_on(self, seconds: float = TURN_SECONDS) -> None:
        started = time.monotonic()
        with self._guarded():
            while True:
                if self.is_paused:
                    self._require_lease()
                self._coroutine.run(seconds)
                if self._coroutine.lets_others_run or not self.is_paused:
                    break
        self.seconds_run += time.monotonic() - started

    def _begin(self, decoded: Future[Decoded], invite: Callable[[], None]) -> None:
        images, is_known = result_of(decoded), self.record.sharing is not None  # to be long
        if is_announced := not is_known and self.executor.is_plainly_long(self.record.sure_samples):
            self.jobs.patiently(self.ranges.announce)
            invite()
        self._work = self.executor.start(images)
        if (sampling := self._work.sampling) is None:
            self._finish(None)
            return
        tally = sampling.first_tally()
        while not (is_known or is_announced or sampling.is_over(tally)):
            yield_point()
            samples = sampling.next_range(tally, self._done)
            tally = sampling.add(tally, samples, sampling.take(tally, samples, self._on_batch))
            is_known = sampling.is_long(self._done)
        if sampling.is_over(tally):
            self._finish(tally)
            return
        join = partial(self.ranges.join, self._work.fingerprint(), sampling.to_json(tally), self._done)
        if not self.jobs.patiently(join):
            raise LeaseLost
        self.has_joined = True
        log.info("long job joined", job_id=self.record.job.id)
        if not (is_announced or self.is_helping):
            invite()

    def _take(self, sampling: Sampling, tally: Tally, samples: range) -> None:
        if not samples:
            self._finish(tally)
            return
        started, piece = time.monotonic(), sampling.take(tally, samples, self._on_batch)
        self.jobs.patiently(
            partial(self.ranges.deliver, sampling, samples, piece, time.monotonic() - started)
        )

    def leave(self) -> None:
        """Hand back whatever is unfinished."""
        if self.is_open and (self.has_joined or not self.is_helping):
            with suppress(StoreUnavailable):
                self.ranges.leave()
        self._close()

    def _finish(self, tally: Tally) -> None:
        if self.is_helping and not self.has_joined:  # we found nothing to sample, and the others did
            raise LeaseLost
        result = self._work.result(tally, self._notices)
        self.jobs.patiently(partial(self.jobs.succeed, self.record, result))
        self._close()

    def _notices(self, model: str) -> list[Notice]:
        disagreement = None
        with suppress(StoreUnavailable):
            disagreement = disagreements(self.jobs.store.workers(), self.record.lane).get(model)
        changes = _changes(self.record.first_signature or self.signature, self.signature)
        return [disagreement, *changes] if disagreement else changes

    def _close(self) -> None:
        self.is_open = False
        self._heartbeat.stop()
        self._coroutine.stop()
        # We and the heartbeat hold each other, so its images would stay until the next full collection.
        vars(self).pop("_work", None)

    def _renew(self) -> bool:
        if self.has_joined:
            return self.ranges.renew()
        # Helpers that die as they prepare must not keep such a job alive.
        return (
            self.jobs.still_holds(self.record)
            if self.is_helping
            else self.jobs.renew(self.record, self._done)
        )

    def _on_batch(self, done: int) -> None:
        self._done = done
        self._require_lease()

    def _require_lease(self) -> None:
        with suppress(StoreUnavailable):
            if not self.jobs.still_holds(self.record):
                raise LeaseLost

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Whatever goes wrong ends our part in the job."""
        job_id = self.record.job.id
        try:
            with self._heartbeat.at_work():
                yield
            return
        except KeyboardInterrupt:
            self.leave()
            raise
        except LeaseLost:
            log.info("job left", job_id=job_id)
        except Unreadable as error:
            self.jobs.patiently(partial(self.jobs.fail, self.record, error.notice))
        except BaseException as error:  # a plug-in may call sys.exit
            log.exception("job raised", job_id=job_id)
            if self.has_joined or not self.is_helping:
                self.jobs.patiently(partial(self.jobs.fail, self.record, failure_of(error)))
            if not self.executor.device_works():
                os._exit(1)  # only a new process recovers from a CUDA fault
        self._close()


def decode_job(jobs: Jobs, executor: Executor, record: JobRecord) -> Decoded:
    if (request := jobs.patiently(partial(jobs.request, record))) is None:
        raise LeaseLost
    with working_for(record.owner):
        return executor.decode(request.model_copy(update={"model": record.model}))


def _changes(first: RuntimeSignature, now: RuntimeSignature) -> list[Notice]:
    changed = [name for name in now if first.get(name, now[name]) != now[name]]
    return [notice("job_restarted", changed=changed)] if changed else []
