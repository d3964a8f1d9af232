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
from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.records import JobRecord, RuntimeSignature, Unreadable
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.jobs.workers import disagreements
from certmatch_worker.scheduling.executor import Decoded, Executor, Tally, Work
from certmatch_worker.scheduling.heartbeat import Heartbeat
from certmatch_worker.scheduling.ranges import LeaseLost, Ranges

log = structlog.get_logger(__name__)


class LeasedJob:
    """`is_helping` is whether another worker claimed it. After each call, `is_open` says if more is to do."""

    def __init__(self, jobs: Jobs, executor: Executor, record: JobRecord, is_helping: bool = False) -> None:
        self.jobs, self.executor, self.record, self.is_helping = jobs, executor, record, is_helping
        self.signature = executor.signatures()[record.model]
        self.ranges = Ranges(jobs, record, self.signature)
        self.is_open, self.has_joined, self._done = True, False, 0
        self._work: Work
        self._heartbeat = Heartbeat(record.job.id, self._renew, jobs.settings.patience_seconds)

    def begin(self, ahead: Future[Decoded] | None, invite: Callable[[], None]) -> None:
        """To its end if it is short. `invite` wakes the other workers."""
        with self._guarded():
            decoded = ahead.result() if ahead else decode_job(self.jobs, self.executor, self.record)
            is_known = self.record.sharing is not None  # to be long
            if is_announced := not is_known and self.executor.is_plainly_long(self.record.sure_samples):
                self.jobs.patiently(self.ranges.announce)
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
            if not self.jobs.patiently(
                partial(self.ranges.join, self._work.fingerprint(), sampling.to_json(tally), self._done)
            ):
                raise LeaseLost
            self.has_joined = True
            log.info("long job joined", job_id=self.record.job.id)
            if not (is_announced or self.is_helping):
                invite()

    def take_range(self) -> bool:
        """One range, or the report. False if there was nothing to take."""
        with self._guarded():
            sampling = self._work.sampling
            assert sampling
            if (acquired := self.jobs.patiently(partial(self.ranges.acquire, sampling))) is None:
                return False
            tally, samples = acquired
            if samples:
                started, piece = time.monotonic(), sampling.take(tally, samples, self._on_batch)
                self.jobs.patiently(
                    partial(self.ranges.deliver, sampling, samples, piece, time.monotonic() - started),
                )
            else:
                self._finish(tally)
        return True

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
        with suppress(StoreUnavailable):
            if not self.jobs.still_holds(self.record):
                raise LeaseLost

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Whatever goes wrong ends our part in the job."""
        job_id = self.record.job.id
        try:
            with self._heartbeat.at_work(), working_for(self.record.owner):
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
