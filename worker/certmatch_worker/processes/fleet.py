"""The workers as the API sees them: their models, their readiness, and the upkeep that they need."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import structlog

from certmatch.errors import CodedError
from certmatch.notices import notice
from certmatch.result import FailedModel, ModelList, Status
from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.records import LANES, Lane
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.jobs.workers import WorkerRecord, current, disagreements, summary
from certmatch_worker.logs import warn_now_and_then
from certmatch_worker.processes.celery_calls import CeleryWorkers
from certmatch_worker.processes.embedded import EmbeddedWorkers
from certmatch_worker.stores.redis import RedisStore

log = structlog.get_logger(__name__)
UPKEEP_SECONDS, FIRST_CATALOGUE_SECONDS, FORGET_WORKER_SECONDS = 1, 5, 600
# How long a job waits in case its model loads at another try, if the fault is the model's or the machine's.
GRACE_LEASES, MACHINE_GRACE_LEASES = 3, 15


class Workers(Protocol):
    def wake(self, lane: Lane) -> None:
        """A job was queued."""

    def keep_up(self, wanted: dict[Lane, int]) -> None:
        """Replace what was lost, so that this many workers, or one so often, will look for work."""

    def announce_end(self, job_id: str) -> None: ...

    def listen(self, on_end: Callable[[str], None]) -> None:
        """From now on it gets, on another thread, the ids of jobs that end. Some may be lost."""

    def close(self) -> None: ...


class Fleet:
    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.store, self.settings = jobs, jobs.store, jobs.settings
        self.workers: Workers = (
            CeleryWorkers(self.store, self.settings)
            if isinstance(self.store, RedisStore)
            else EmbeddedWorkers(self.settings, self.store)
        )
        jobs.on_end = self.workers.announce_end
        self._unserved_since: dict[str, float] = {}
        self._closed = threading.Event()
        with suppress(StoreUnavailable):
            self.store.tidy()
        self._upkeep = threading.Thread(target=self._keep_up, daemon=True)
        self._upkeep.start()

    def close(self) -> None:
        self._closed.set()
        self._upkeep.join()
        self.workers.close()
        with suppress(StoreUnavailable):
            self.store.tidy()

    def alive(self) -> list[WorkerRecord]:
        return [worker for worker in self.store.workers() if worker.is_alive]

    def require_ready(self) -> list[str]:
        """Raises unless a worker has a model loaded. Returns what is wrong with any others."""
        workers = [worker for worker in self.alive() if worker.lane == "keypoints"]
        if not any(worker.state == "ready" for worker in workers):
            raise CodedError(
                "no_worker",
                cause=workers[0].detail if workers else "no worker is running yet, so no model is loaded",
            )
        faults = dict.fromkeys([summary(_failures(workers)), *(one.device_fault for one in workers)])
        return [*filter(None, faults), *map(str, disagreements(self.alive()).values())]

    def models(self) -> ModelList:
        """What the workers have published. It outlives them, so jobs are accepted while one restarts."""
        give_up = time.monotonic() + FIRST_CATALOGUE_SECONDS
        while True:
            workers = sorted(self.store.workers(), key=lambda worker: worker.alive_until)
            models = {model.name: model for worker in workers for model in worker.models}
            failed = _failures(current(workers))
            if models or failed:
                break
            if time.monotonic() > give_up:
                raise CodedError(
                    "no_worker",
                    cause=workers[-1].detail if workers else "no worker has published its models yet",
                )
            time.sleep(0.1)
        for model in models.values():
            model.default = model.name == self.settings.default_model
            model.limits.max_points = min(model.limits.max_points, self.settings.max_points)
        return ModelList(
            models=list(models.values()), failed=failed, notices=[*disagreements(workers).values()]
        )

    def queued(self, owner: str | None = None) -> dict[Lane, int]:
        """Of one owner, or of all."""
        records = [one for one in self.store.unfinished() if owner in (None, one.owner)]
        lanes = [record.lane for record in records if record.job.status is Status.QUEUED]
        return {lane: lanes.count(lane) for lane in LANES}

    def _wanted(self) -> dict[Lane, int]:
        """One for each queued job, and every worker where there is a long job to help with."""
        shared, workers = {one.lane for one in self.store.unfinished() if one.is_shared}, self.alive()
        helpers = {lane: max(sum(one.lane == lane for one in workers), 1) for lane in shared}
        return {lane: jobs + helpers.get(lane, 0) for lane, jobs in self.queued().items()}

    def _keep_up(self) -> None:
        recover_from = 0.0
        while not self._closed.wait(UPKEEP_SECONDS):
            try:
                self.jobs.remove_expired()  # first, since the rest may fail for want of space
                self.store.tidy()
                self.workers.keep_up(self._wanted())
                if time.monotonic() >= recover_from:
                    self.jobs.recover()
                self._give_up_on_unserved()
                self._forget_dead_workers()
                for cause in disagreements(self.store.workers()).values():
                    warn_now_and_then("workers disagree", cause.message)
            except StoreUnavailable as error:
                warn_now_and_then("store unavailable", str(error))
                # Live workers could not renew their leases either, and get a moment to do so.
                recover_from = time.monotonic() + self.settings.lease_seconds / 4 + UPKEEP_SECONDS
            except Exception:
                log.exception("upkeep failed")

    def _give_up_on_unserved(self) -> None:
        """A job whose model failed to load, or was taken away, would otherwise wait for ever."""
        known, now = self.store.workers(), time.monotonic()
        alive = [worker for worker in known if worker.is_alive]
        unserved = [job for job in self.store.unfinished() if not any(one.can_serve(job) for one in alive)]
        self._unserved_since = {one.job.id: self._unserved_since.get(one.job.id, now) for one in unserved}
        for record in unserved:
            failures = _failures([one for one in alive if one.lane == record.lane] or alive)
            failure = next((one for one in failures if one.name == record.model), None)
            waited = now - self._unserved_since[record.job.id]
            # A worker that has the model may only be restarting.
            hopeless = not any(one.offers(record) or one.state == "loading" for one in known)
            grace = (GRACE_LEASES if hopeless else MACHINE_GRACE_LEASES) * self.settings.lease_seconds
            if failure and waited > min(grace, self.settings.deadline_seconds):
                self.jobs.give_up_on(record.job.id, failure.as_notice())
            elif waited > self.settings.deadline_seconds:
                cause = notice("model_not_offered", "model", model=record.model, noise=record.lane)
                self.jobs.give_up_on(record.job.id, cause)

    def _forget_dead_workers(self) -> None:
        workers = self.store.workers()
        for worker in workers:
            if worker.alive_until < max(other.alive_until for other in workers) - FORGET_WORKER_SECONDS:
                self.store.drop_worker(worker.id)


def _failures(workers: list[WorkerRecord]) -> list[FailedModel]:
    return list({failure.name: failure for worker in workers for failure in worker.failed}.values())
