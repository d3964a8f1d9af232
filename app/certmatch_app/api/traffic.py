"""The requests that are open, and the bytes of their bodies and replies. Keys share both."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request

from certmatch_app.api.pacing import Pacing
from certmatch_app.sandbox.forms import Body
from certmatch_worker.queue.quota import Full
from certmatch_worker.settings import MEGABYTE, Settings
from certmatch_worker.shares import kept_for, room_for

BODIES_IN_FLIGHT, LEAST_IN_FLIGHT = 4, 256 * MEGABYTE
SMALL_BYTES = 256 * 1024  # so much of a body is read without waiting, since the server holds it anyway
SLOWEST_BYTES_A_SECOND = 4096
LOOK_SECONDS = 0.05
BUSY = "too many bytes are on their way to or from this service; try again"


class Traffic:
    """On the event loop alone."""

    def __init__(self, settings: Settings, most_requests: int) -> None:
        self.settings, self.owners, self.most_requests = settings, settings.owners, most_requests
        self.most_bytes = max(BODIES_IN_FLIGHT * settings.max_body_bytes, LEAST_IN_FLIGHT)
        self._requests, self._bytes = Counter[str](), Counter[str]()
        self.pacing = Pacing()

    def has_place(self, owner: str) -> bool:
        return room_for(owner, self._requests, self.most_requests, self.owners) > 0

    def has_room(self, owner: str, size: int) -> bool:
        """Beyond its own part, it must leave as much as it takes, so large bodies never stop small ones."""
        shares = owner, self._bytes, self.most_bytes, self.owners
        return size <= kept_for(*shares) or 2 * size <= room_for(*shares)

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

    @asynccontextmanager
    async def body(self, request: Request, owner: str) -> AsyncIterator[Body]:
        """It counts until the block ends. The rest of a large one waits, unread, for room for all of it."""
        expected = int(request.headers.get("content-length") or self.settings.max_body_bytes)
        with self.claim(owner) as claim:
            content = await self._read(request, claim, expected)
            claim.resize(len(content))
            yield Body(content, request.headers.get("content-type", ""))

    async def _read(self, request: Request, claim: "Claim", expected: int) -> bytes:
        content, silence, loop = bytearray(), self.settings.max_silence_seconds, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(silence) as timer:
                async for chunk in request.stream():
                    content += chunk
                    # Bytes buy time, so a trickle runs out as silence does.
                    due = (timer.when() or 0) + len(chunk) / SLOWEST_BYTES_A_SECOND
                    timer.reschedule(None)  # while it is we who keep the sender waiting
                    paused = loop.time()
                    if len(content) > claim.size:
                        await self._grow(claim, len(content), expected)
                    await self.pacing.bytes(claim.owner, len(chunk))
                    timer.reschedule(loop.time() + min(due - paused, silence))
        except TimeoutError:
            detail = f"the body stopped for {silence:g} s, or came at under {SLOWEST_BYTES_A_SECOND} B/s"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        return bytes(content)

    async def _grow(self, claim: "Claim", size: int, expected: int) -> None:
        started = time.monotonic()
        if not self.has_room(claim.owner, size - claim.size):
            raise Full(BUSY)
        claim.resize(size)
        if SMALL_BYTES < size < expected:
            while not self.has_room(claim.owner, expected - size):
                if time.monotonic() - started > 2 * self.settings.max_silence_seconds:
                    raise Full(BUSY)
                await asyncio.sleep(LOOK_SECONDS)
            claim.resize(expected)


class Claim:
    def __init__(self, held: Counter[str], owner: str) -> None:
        self.held, self.owner, self.size = held, owner, 0

    def resize(self, size: int) -> None:
        self.held[self.owner] += size - self.size
        self.size = size
