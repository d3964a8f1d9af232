"""A worker's record in the store, which tells the API what it offers and that it is alive."""

import threading
import time
from contextlib import suppress
from typing import Any

from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.records import Lane
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.jobs.workers import WorkerRecord


class Presence:
    """A process that replaces a dead one has its id, and goes on from its record."""

    def __init__(self, jobs: Jobs, worker_id: str, lane: Lane) -> None:
        self.store, self.lease_seconds = jobs.store, jobs.settings.lease_seconds
        self.record = WorkerRecord(id=worker_id, lane=lane, models=[])
        with suppress(StoreUnavailable):
            for dead in self.store.workers():
                if dead.id == worker_id:
                    self.record.models, self.record.loads_begun = dead.models, dead.loads_begun
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_announcing, daemon=True).start()

    def announce(self, **changes: Any) -> None:
        with self._lock, suppress(StoreUnavailable):
            changes["alive_until"] = time.time() + self.lease_seconds
            self.record = self.record.model_copy(update=changes)
            self.store.put_worker(self.record)

    def _keep_announcing(self) -> None:
        while True:
            time.sleep(min(self.lease_seconds / 4, 2))
            self.announce()
