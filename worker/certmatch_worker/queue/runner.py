"""A worker's side of the queue: claim a job, have it computed under a heartbeat, and store how it ended."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

import structlog

from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_worker.queue.heartbeat import BEAT_SECONDS, Heartbeat, LeaseLost
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import Footing, JobRecord, Lane, Unreadable
from certmatch_worker.queue.stores.base import StoreUnavailable

log = structlog.get_logger(__name__)
T = TypeVar("T")


class Executor(Protocol):
    """All that the queue knows of what a job computes."""

    def footings(self) -> dict[str, Footing]:
        """Of each model that is ready, by name."""

    def run_job(self, request: JobRequest, on_batch: Callable[[int], None]) -> Result: ...

    def device_works(self) -> bool: ...


StartExecutor = Callable[[Jobs, str, Lane], Executor]
"""Gets a worker's id and lane, in the process that will run the jobs. Returns once a model is loaded."""


class Stopping(KeyboardInterrupt):
    """The process was asked to stop. Anything else that a plug-in raises, SystemExit too, is its fault."""


def stop_on_sigterm() -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not interrupt the handing back
        raise Stopping

    signal.signal(signal.SIGTERM, stop)


class Runner:
    def __init__(self, jobs: Jobs, lane: Lane, executor: Executor) -> None:
        self.jobs, self.lane, self.executor = jobs, lane, executor

    def run_next(self) -> bool:
        """Run the lane's oldest queued job. False if there was none."""
        footings = self.executor.footings()
        try:
            claimed = self.jobs.claim_next(self.lane, footings)
        except StoreUnavailable:
            return False
        if claimed is None:
            return False
        with Heartbeat(self.jobs, claimed) as heartbeat:
            try:
                self._run(claimed, footings[claimed.model_name], heartbeat)
            except KeyboardInterrupt:
                with suppress(StoreUnavailable):
                    self.jobs.hand_back(claimed)
                raise
        return True

    def _run(self, claimed: JobRecord, footing: Footing, heartbeat: Heartbeat) -> None:
        try:
            if request := _patiently(partial(self.jobs.request, claimed.job.id)):
                result = self.executor.run_job(
                    request.model_copy(update={"model": claimed.model_name}), heartbeat.on_batch
                )
                result.warnings += _changes(claimed.first_footing or footing, footing)
                _patiently(partial(self.jobs.succeed, claimed, result))
        except LeaseLost:
            log.info("run abandoned", job_id=claimed.job.id, done=heartbeat.done)
        except Unreadable as error:
            if needs := _patiently(partial(self.jobs.unmet_needs, claimed.job.id)):
                _patiently(partial(self.jobs.hand_back, claimed, needs))
            else:
                _patiently(partial(self.jobs.fail, claimed, str(error)))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a plug-in may call sys.exit
            log.exception("job raised", job_id=claimed.job.id)
            _patiently(partial(self.jobs.fail, claimed, f"{type(error).__name__}: {error}"[:500]))
            if not self.executor.device_works():
                os._exit(1)  # only a new process recovers from a CUDA fault


def _changes(first: Footing, now: Footing) -> list[str]:
    """A warning, if this run does not repeat the job's first."""
    if changed := [name for name in now if first.get(name, now[name]) != now[name]]:
        return [
            f"This job was started again after an interruption, and these had changed: {', '.join(changed)}. "
            "The result holds for what `provenance` and `noise` name."
        ]
    return []


def _patiently(action: Callable[[], T]) -> T:
    """Wait out an outage of the store rather than lose the work."""
    while True:
        with suppress(StoreUnavailable):
            return action()
        time.sleep(BEAT_SECONDS)
