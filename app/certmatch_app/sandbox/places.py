"""Which key's call may run in the sandbox next, and at what priority."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

FOR_ONE_KEY, FOR_ALL_KEYS, FOR_HEAVY_KEYS = 2, 4, 2
HEAVY_SECONDS, HALF_LIFE_SECONDS = 0.6, 1.2  # a key is heavy when it keeps a third of a process busy


class Places:
    """A key gets a second place only while no other has any. In company, a heavy one gets a low priority."""

    def __init__(self) -> None:
        self._lines = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._running: list[tuple[str, bool]] = []
        self._freed = asyncio.Event()
        self._used: dict[str, tuple[float, float]] = {}  # seconds, and when they stood at that

    @asynccontextmanager
    async def taken(self, owner: str, has_company: bool) -> AsyncIterator[bool]:
        """Gives whether the call is to run at a low priority."""
        async with self._lines[owner]:
            while not self._is_free(
                owner, is_humble := has_company and self._used_lately(owner) > HEAVY_SECONDS
            ):
                await self._freed.wait()
        self._running.append((owner, is_humble))
        started = time.monotonic()
        try:
            yield is_humble
        finally:
            self._used[owner] = self._used_lately(owner) + time.monotonic() - started, time.monotonic()
            self._running.remove((owner, is_humble))
            self._freed.set()
            self._freed = asyncio.Event()

    def _is_free(self, owner: str, is_humble: bool) -> bool:
        if any(other == owner for other, _ in self._running):
            return not is_humble and len(self._running) < FOR_ONE_KEY
        humble = sum(is_humble and one for _, one in self._running)
        return len(self._running) < FOR_ALL_KEYS and humble < FOR_HEAVY_KEYS

    def _used_lately(self, owner: str) -> float:
        seconds, when = self._used.get(owner, (0, 0))
        return seconds * 0.5 ** ((time.monotonic() - when) / HALF_LIFE_SECONDS)
