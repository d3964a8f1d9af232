"""How many calls run in the sandbox at once, and which of them at a low priority."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from certmatch_worker.scheduling.fair_share import RateLimit

FOR_ONE_KEY, FOR_ALL_KEYS, AT_LOW_PRIORITY = 2, 4, 2
SHARE_OF_A_PROCESS, BURST_SECONDS = 1 / 3, 1.5  # a key's rate limit
MOST_EXCESS_SECONDS = 5  # so that a key gets its priority back soon after it calms down


class Slots:
    """A key gets a second slot only while no other has one. Over its rate limit, it has a low priority."""

    def __init__(self) -> None:
        self._lines = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._running: list[tuple[str, bool]] = []
        self._freed, self._limit = asyncio.Event(), RateLimit(BURST_SECONDS)

    @asynccontextmanager
    async def taken(self, owner: str) -> AsyncIterator[bool]:
        """Gives whether the call is to run at a low priority."""
        async with self._lines[owner]:
            while not self._is_free(owner, is_low := self._limit.excess(owner) > 0):
                await self._freed.wait()
        self._running.append((owner, is_low))
        started = time.monotonic()
        try:
            yield is_low
        finally:
            cost = (time.monotonic() - started) / SHARE_OF_A_PROCESS
            self._limit.charge(owner, min(cost, MOST_EXCESS_SECONDS - self._limit.excess(owner)))
            self._running.remove((owner, is_low))
            self._freed.set()
            self._freed = asyncio.Event()

    def _is_free(self, owner: str, is_low: bool) -> bool:
        if any(other == owner for other, _ in self._running):
            return not is_low and len(self._running) < FOR_ONE_KEY
        low = sum(is_low and one for _, one in self._running)
        return len(self._running) < FOR_ALL_KEYS and low < AT_LOW_PRIORITY
