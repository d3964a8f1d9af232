import os
import threading
from contextlib import suppress

import structlog

from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import JobRecord
from certmatch_worker.queue.stores.base import StoreUnavailable

log = structlog.get_logger(__name__)
BEAT_SECONDS, STUCK_SECONDS = 0.5, 120


class LeaseLost(Exception):
    """The job was canceled, deleted, failed at its deadline, or given to another worker."""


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
