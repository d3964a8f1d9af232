"""Wakes the requests that wait for a job, when a worker says that it has ended."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial


class Endings:
    def __init__(self) -> None:
        self._wakers: dict[str, set[Callable[[], object]]] = {}

    def note(self, job_id: str) -> None:
        """From any thread."""
        for wake in self._wakers.get(job_id, set()).copy():
            with suppress(RuntimeError):  # the server has stopped
                wake()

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
