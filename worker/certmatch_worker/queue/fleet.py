"""The workers as the API sees them: their models, their readiness, and the upkeep that they need."""

import threading
import time
from typing import Protocol

import structlog

from certmatch.result import ModelInfo, Status
from certmatch_worker.queue.celery_app import CeleryWorkers
from certmatch_worker.queue.embedded import EmbeddedWorkers
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.stores.base import LANES, Lane, StoreUnavailable, WorkerRecord
from certmatch_worker.queue.stores.redis import RedisStore

log = structlog.get_logger(__name__)
UPKEEP_SECONDS, FIRST_CATALOGUE_SECONDS, FORGET_WORKER_SECONDS = 1, 5, 600


class NoWorker(Exception):
    pass


class Workers(Protocol):
    def wake(self, lane: Lane) -> None:
        """A job was queued."""

    def keep_up(self, queued: dict[Lane, int]) -> None:
        """Replace what was lost, so that this many queued jobs will run."""

    def close(self) -> None: ...


class Fleet:
    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.store, self.settings = jobs, jobs.store, jobs.settings
        self.workers: Workers = (
            CeleryWorkers(self.settings, self.store)
            if isinstance(self.store, RedisStore)
            else EmbeddedWorkers(self.settings, self.store)
        )
        self._unserved_since: dict[str, float] = {}
        self._closed = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, daemon=True)
        self._upkeep.start()

    def close(self) -> None:
        self._closed.set()
        self._upkeep.join()
        self.workers.close()

    def alive(self) -> list[WorkerRecord]:
        return [worker for worker in self.store.workers() if worker.alive_until > time.time()]

    def require_ready(self) -> None:
        workers = [worker for worker in self.alive() if worker.lane == "keypoints"]
        if not any(worker.state == "ready" for worker in workers):
            raise NoWorker(
                workers[0].detail if workers else "no worker is running yet, so no model is loaded"
            )

    def models(self) -> dict[str, ModelInfo]:
        """What the workers have published. It outlives them, so jobs are accepted while one restarts."""
        give_up = time.monotonic() + FIRST_CATALOGUE_SECONDS
        while True:
            workers = sorted(self.store.workers(), key=lambda worker: worker.alive_until)
            if models := {model.name: model for worker in workers for model in worker.models}:
                break
            if time.monotonic() > give_up:
                raise NoWorker(workers[-1].detail if workers else "no worker has published its models yet")
            time.sleep(0.1)
        for model in models.values():
            model.default = model.name == self.settings.default_model
            model.limits.max_points = min(model.limits.max_points, self.settings.max_points)
        return models

    def queued(self) -> dict[Lane, int]:
        lanes = [record.lane for record in self.store.unfinished() if record.job.status is Status.QUEUED]
        return {lane: lanes.count(lane) for lane in LANES}

    def _keep_up(self) -> None:
        recover_from = 0.0
        while not self._closed.wait(UPKEEP_SECONDS):
            try:
                if time.monotonic() >= recover_from:
                    self.jobs.recover()
                self.workers.keep_up(self.queued())
                self._give_up_on_unserved()
                self.jobs.remove_expired()
                self._forget_dead_workers()
            except StoreUnavailable as error:
                log.warning("store unavailable", cause=str(error))
                # Live workers could not renew their leases either, and get a moment to do so.
                recover_from = time.monotonic() + self.settings.lease_seconds / 4 + UPKEEP_SECONDS
            except Exception:
                log.exception("upkeep failed")

    def _give_up_on_unserved(self) -> None:
        """A job whose model or queue was taken away would otherwise wait for ever."""
        served = {(worker.lane, model.name) for worker in self.alive() for model in worker.models}
        unserved = [one.job.id for one in self.store.unfinished() if (one.lane, one.model) not in served]
        now = time.monotonic()
        self._unserved_since = {job_id: self._unserved_since.get(job_id, now) for job_id in unserved}
        for job_id, since in self._unserved_since.items():
            if now - since > self.settings.deadline_seconds:
                self.jobs.give_up_on(job_id)

    def _forget_dead_workers(self) -> None:
        workers = self.store.workers()
        for worker in workers:
            if worker.alive_until < max(other.alive_until for other in workers) - FORGET_WORKER_SECONDS:
                self.store.drop_worker(worker.id)
