"""The requests that are open, and the bytes of their bodies and replies. Keys share both."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from starlette.requests import Request

from certmatch.errors import CodedError
from certmatch_app.sandbox.forms import Body
from certmatch_worker.jobs.quota import capacity_for, reserved_for
from certmatch_worker.scheduling.fair_share import RateLimit
from certmatch_worker.settings import MEGABYTE, Settings

BODIES_IN_FLIGHT, LEAST_IN_FLIGHT = 3, 240 * MEGABYTE
MOST_PASSES = 3
SMALL_BYTES = 256 * 1024  # so much of a body never waits, since the server holds it anyway
SLOWEST_BYTES_A_SECOND = 4096
LOOK_SECONDS = 0.05
# A key's rate limit, since the API has one event loop and may share its cores with a worker.
CORES = min(max(os.cpu_count() or 1, 2), 8)
REQUESTS_A_SECOND, BYTES_A_SECOND, BURST_SECONDS = 20 * CORES, 10 * MEGABYTE * CORES, 0.5


class Traffic:
    """On the event loop alone."""

    def __init__(self, settings: Settings, most_requests: int) -> None:
        self.settings, self.owners, self.most_requests = settings, settings.owners, most_requests
        self.most_bytes = max(BODIES_IN_FLIGHT * settings.max_body_bytes, LEAST_IN_FLIGHT)
        self._requests, self._bytes = Counter[str](), Counter[str]()
        self._passes: dict[str, Claim] = {}  # a key's one body that may come whole, beyond the limit
        self._last_received: dict[str, float] = {}
        self.rate_limit = RateLimit(BURST_SECONDS)

    async def throttle(self, owner: str, requests: int = 0, size: int = 0) -> None:
        self.rate_limit.charge(owner, requests / REQUESTS_A_SECOND + size / BYTES_A_SECOND)
        if delay := self.rate_limit.excess(owner):
            await asyncio.sleep(delay)

    def has_slot(self, owner: str) -> bool:
        return capacity_for(owner, self._requests, self.most_requests, self.owners) > 0

    def has_capacity(self, claim: "Claim", size: int) -> bool:
        """Beyond its key's own part, it must leave as much as it has, so large ones never stop small ones."""
        shares, more = (claim.owner, self._bytes, self.most_bytes, self.owners), size - claim.size
        return more <= reserved_for(*shares) or more + size <= capacity_for(*shares)

    @contextmanager
    def request(self, owner: str) -> Iterator[None]:
        self._requests[owner] += 1
        try:
            yield
        finally:
            self._requests[owner] -= 1

    @contextmanager
    def claim(self, owner: str) -> Iterator["Claim"]:
        claim = Claim(self._bytes, owner)
        try:
            yield claim
        finally:
            claim.resize(0)
            if self._passes.get(owner) is claim:
                del self._passes[owner]

    @asynccontextmanager
    async def body(self, request: Request, owner: str) -> AsyncIterator[Body]:
        """It counts until the block ends. While no more of it fits, the rest waits unread."""
        with self.claim(owner) as claim:
            yield Body(await self._read(request, claim), request.headers.get("content-type", ""))

    async def _read(self, request: Request, claim: "Claim") -> bytes:
        content, silence, loop = bytearray(), self.settings.max_silence_seconds, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(silence) as timer:
                async for chunk in request.stream():
                    content += chunk
                    # Bytes buy time, so a trickle runs out as silence does.
                    due = (timer.when() or 0) + len(chunk) / SLOWEST_BYTES_A_SECOND
                    timer.reschedule(None)  # while it is we who keep the sender waiting
                    paused = loop.time()
                    await self._grow(claim, len(content))
                    await self.throttle(claim.owner, size=len(chunk))
                    timer.reschedule(loop.time() + min(due - paused, silence))
        except TimeoutError:
            raise CodedError("body_stalled", seconds=silence, least_rate=SLOWEST_BYTES_A_SECOND) from None
        return bytes(content)

    async def _grow(self, claim: "Claim", size: int) -> None:
        """Bodies that each hold a part could wait for one another for ever, so one gets a pass."""
        started = self._last_received[claim.owner] = time.monotonic()
        while self._passes.get(claim.owner) is not claim:
            if self.has_capacity(claim, size):
                return claim.resize(size)
            if claim.owner not in self._passes and len(self._passes) < MOST_PASSES:
                self._passes[claim.owner] = claim
                return claim.resize(0)
            if size <= SMALL_BYTES or self._waits_in_vain(claim.owner, time.monotonic() - started):
                raise CodedError("too_much_traffic")
            await asyncio.sleep(LOOK_SECONDS)
        return None

    def _waits_in_vain(self, owner: str, waited: float) -> bool:
        """It may wait far longer behind bodies of its own key's that are still coming."""
        silence = self.settings.max_silence_seconds
        is_moving = time.monotonic() - self._last_received[owner] < silence / 3
        return waited > (40 if is_moving else 2) * silence


class Claim:
    def __init__(self, held: Counter[str], owner: str) -> None:
        self.held, self.owner, self.size = held, owner, 0

    def resize(self, size: int) -> None:
        self.held[self.owner] += size - self.size
        self.size = size
