"""Wakes the requests that wait for a job, when it has ended. However many wait, the store is asked once."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from certmatch_worker.jobs.store import Store, StoreUnavailable

LOOK_SECONDS = 0.25


class JobWaiters:
    def __init__(self) -> None:
        self._wakers: dict[str, set[Callable[[], object]]] = {}
        self.is_stopping = False

    def note(self, job_id: str) -> None:
        """From any thread."""
        for wake in self._wakers.get(job_id, set()).copy():
            with suppress(RuntimeError):  # the server has stopped
                wake()

    async def watch(self, store: Store) -> None:
        """For ends of which no word comes: it may be lost, and a deletion sends none."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if awaited := {*self._wakers}:
                with suppress(StoreUnavailable):  # then each finds that out for itself
                    awaited -= set() if self.is_stopping else await asyncio.to_thread(store.unfinished_ids)
                for job_id in awaited:
                    self.note(job_id)

    @contextmanager
    def of(self, job_id: str) -> Iterator[asyncio.Event]:
        ended, wakers = asyncio.Event(), self._wakers.setdefault(job_id, set())
        wakers.add(wake := partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set))
        try:
            yield ended
        finally:
            wakers.remove(wake)
            if not wakers:
                del self._wakers[job_id]
