"""One worker process: announce its models, load them, then run claimed jobs under a heartbeat."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from certmatch_models.catalogue.entries import catalogue
from certmatch_worker.engine.model_info import describe
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.stores.base import JobRecord, Lane, StoreUnavailable, WorkerRecord
from certmatch_worker.settings import Settings

log = structlog.get_logger(__name__)
BEAT_SECONDS, RELOAD_SECONDS, STUCK_SECONDS = 0.5, 15, 120
T = TypeVar("T")


class LeaseLost(Exception):
    """The job was canceled, deleted, failed at its deadline, or given to another worker."""


class Stopping(SystemExit):
    """The process was asked to stop, so its job goes back to the queue."""


def stop_on_sigterm() -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not interrupt the handing back
        raise Stopping

    signal.signal(signal.SIGTERM, stop)


class Runner:
    def __init__(self, settings: Settings, worker_id: str, lane: Lane) -> None:
        self.settings, self.jobs = settings, Jobs(settings)
        self.status = WorkerRecord(id=worker_id, lane=lane, models=[])

    def load(self) -> None:
        """Blocks until the models are loaded. A failure shows in /readyz, and is tried again."""
        threading.Thread(target=self._keep_announcing, daemon=True).start()
        while True:
            try:
                models = catalogue(self.settings.models, self.settings.matchers)
                self.status.models = [describe(model, self.settings) for model in models.values()]
                self._announce()
                from certmatch_worker.engine.run_job import Engine  # torch, and so CUDA, only after any fork

                self.engine = Engine(models, self.settings)
                break
            except Exception as error:
                log.exception("models failed to load")
                self.status.state, self.status.detail = "failed", f"the models failed to load: {error}"
                time.sleep(RELOAD_SECONDS)
        self.status.state, self.status.detail = "ready", f"models loaded on {self.engine.device}"
        self._announce()
        log.info("worker ready", worker=self.status.id, device=str(self.engine.device))

    def run_next(self) -> bool:
        """Run the lane's oldest queued job. False if there was none."""
        try:
            claimed = self.jobs.claim_next(self.status.lane, self.engine.models)
        except StoreUnavailable:
            return False
        if claimed is None:
            return False
        with Heartbeat(self.jobs, claimed) as heartbeat:
            try:
                self._run(claimed, heartbeat)
            except (Stopping, KeyboardInterrupt):
                with suppress(StoreUnavailable):
                    self.jobs.hand_back(claimed)
                raise
        return True

    def _run(self, claimed: JobRecord, heartbeat: "Heartbeat") -> None:
        try:
            if request := _patiently(partial(self.jobs.request, claimed.job.id)):
                result = self.engine.run_job(
                    request.model_copy(update={"model": claimed.model}), heartbeat.on_batch
                )
                _patiently(partial(self.jobs.succeed, claimed, result))
        except LeaseLost:
            log.info("run abandoned", job_id=claimed.job.id, done=heartbeat.done)
        except Stopping:
            raise
        except (Exception, SystemExit) as error:  # a plug-in may call sys.exit
            log.exception("job raised", job_id=claimed.job.id)
            _patiently(partial(self.jobs.fail, claimed, f"{type(error).__name__}: {error}"[:500]))
            if not self.engine.device_works():
                os._exit(1)  # only a new process recovers from a CUDA fault

    def _keep_announcing(self) -> None:
        while True:
            time.sleep(min(self.settings.lease_seconds / 4, 2))
            self._announce()

    def _announce(self) -> None:
        self.status.alive_until = time.time() + self.settings.lease_seconds
        with suppress(StoreUnavailable):
            self.jobs.store.put_worker(self.status)


class Heartbeat:
    """Renews a job's lease and writes its progress, from a thread, so that a long batch loses neither."""

    def __init__(self, jobs: Jobs, claimed: JobRecord) -> None:
        self.jobs, self.claimed = jobs, claimed
        self.done = 0
        self._over = threading.Event()

    def __enter__(self) -> "Heartbeat":
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._over.set()

    def on_batch(self, done: int) -> None:
        self.done = done
        with suppress(StoreUnavailable):
            if not self.jobs.still_holds(self.claimed):
                raise LeaseLost

    def _beat(self) -> None:
        held = True
        while held and not self._over.wait(BEAT_SECONDS):
            with suppress(StoreUnavailable):
                held = self.jobs.renew(self.claimed, self.done)
        if not self._over.wait(STUCK_SECONDS):
            # Only a new process frees a worker from a matcher that never returns.
            log.error("worker stuck in a job that has ended", job_id=self.claimed.job.id)
            os._exit(1)


def _patiently(action: Callable[[], T]) -> T:
    """Wait out an outage of the store rather than lose the work."""
    while True:
        with suppress(StoreUnavailable):
            return action()
        time.sleep(BEAT_SECONDS)
