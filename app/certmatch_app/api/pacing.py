"""The API has one event loop, and may share its cores with a worker. So while several keys use it, each
is held to a pace."""

import asyncio
import os
import time

CORES = min(max(os.cpu_count() or 1, 2), 8)
SECONDS_A_REQUEST, SECONDS_A_BYTE = 1 / (20 * CORES), 1 / (10 * 2**20 * CORES)
BURST_SECONDS, ACTIVE_SECONDS = 0.5, 10


class Pacing:
    def __init__(self) -> None:
        self._seen: dict[str, float] = {}
        self._due: dict[str, float] = {}

    def has_company(self, owner: str) -> bool:
        since = time.monotonic() - ACTIVE_SECONDS
        return any(seen > since for other, seen in self._seen.items() if other != owner)

    async def request(self, owner: str) -> None:
        self._seen[owner] = time.monotonic()
        await self._spend(owner, SECONDS_A_REQUEST)

    async def bytes(self, owner: str, size: int) -> None:
        await self._spend(owner, size * SECONDS_A_BYTE)

    async def _spend(self, owner: str, seconds: float) -> None:
        if self.has_company(owner):
            now = time.monotonic()
            self._due[owner] = due = max(self._due.get(owner, 0), now - BURST_SECONDS) + seconds
            if due > now:
                await asyncio.sleep(due - now)
