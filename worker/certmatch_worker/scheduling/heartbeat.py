import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from certmatch_worker.jobs.store import StoreUnavailable

log = structlog.get_logger(__name__)
BEAT_SECONDS = 0.5


class Heartbeat:
    """Calls `renew` from a thread until that says the job is lost, so that a long batch costs no lease."""

    def __init__(self, job_id: str, renew: Callable[[], bool], patience: float) -> None:
        self.job_id, self.renew, self.patience = job_id, renew, patience
        self._over, self._resting = threading.Event(), threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def stop(self) -> None:
        self._over.set()

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self._resting.clear()
        try:
            yield
        finally:
            self._resting.set()

    def _beat(self) -> None:
        held = True
        while held and not self._over.wait(BEAT_SECONDS):
            with suppress(StoreUnavailable):
                held = self.renew()
        if not self._resting.wait(self.patience):
            # Only a new process frees a worker from a matcher that never returns.
            log.error("worker stuck in a job that has ended", job_id=self.job_id)
            os._exit(1)
