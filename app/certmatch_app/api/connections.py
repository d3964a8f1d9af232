"""Uvicorn's connections, with what it lacks: an end for those that say nothing or read nothing."""

import asyncio
import resource
import time
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from certmatch_worker.settings import MEGABYTE, Settings

OTHER_FILES = 256  # the store's, the pipes, and those that are being served
LARGEST_BACKLOG = 2048
BACKLOGS_UNSEEN = 4  # asyncio accepts so many before we hear of the first, and can close any
DISCARDED_BYTES_A_SECOND = 16 * MEGABYTE  # of all bodies that go on after they were refused


def connection_limits(settings: Settings) -> tuple[int, int]:
    """The most connections, and the backlog, for which this process has files. It takes more if it may."""
    wanted = settings.max_connections + OTHER_FILES + BACKLOGS_UNSEEN * LARGEST_BACKLOG
    soft, hard = (
        wanted if one < 0 else min(one, wanted) for one in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    if soft < hard:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            soft = hard
    files = max(soft - OTHER_FILES, soft // 2)
    backlog = min(max(files // (4 * BACKLOGS_UNSEEN), 1), LARGEST_BACKLOG)
    return min(settings.max_connections, files - BACKLOGS_UNSEEN * backlog), backlog


def watched_connections(most: int, silence: float) -> type[asyncio.Protocol]:
    """Past `most`, a new connection takes the place of the one that has kept us waiting longest."""
    oldest_first: dict[Any, None] = {}
    discarding_until = 0.0

    class Connection(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._unsent = 0
            self._note_progress()
            self._timer = self.loop.call_later(silence, self._look)
            if len(oldest_first) > most:
                next(one for one in oldest_first if one._is_waited_for())._drop()

        def connection_lost(self, error: Exception | None) -> None:
            oldest_first.pop(self, None)
            self._timer.cancel()
            super().connection_lost(error)

        def data_received(self, data: bytes) -> None:
            """The rest of a refused body is read, so that its sender gets to read the refusal."""
            nonlocal discarding_until
            super().data_received(data)
            if self.cycle and self.cycle.response_complete:
                now = time.monotonic()
                discarding_until = max(discarding_until, now) + len(data) / DISCARDED_BYTES_A_SECOND
                self.flow.pause_reading()
                self.loop.call_later(discarding_until - now, self.flow.resume_reading)

        def on_response_complete(self) -> None:
            self.cycle.body = self.cycle.body[:0]  # what was never read
            self._note_progress()
            super().on_response_complete()

        def pause_writing(self) -> None:
            self._note_progress()
            super().pause_writing()

        def _note_progress(self) -> None:
            self._since = time.monotonic()
            oldest_first.pop(self, None)
            oldest_first[self] = None

        def _is_waited_for(self) -> bool:
            """To send a request's head, or to read a reply. A body that is being read has its own timer."""
            return self.cycle is None or self.cycle.response_complete or self.flow.write_paused

        def _look(self) -> None:
            if 0 < (unsent := self.transport.get_write_buffer_size()) < self._unsent:
                self._note_progress()
            left, self._unsent = self._since + silence - time.monotonic(), unsent
            if left <= 0 and self._is_waited_for():
                self._drop()
            else:
                self._timer = self.loop.call_later(left if left > 0 else silence, self._look)

        def _drop(self) -> None:
            oldest_first.pop(self, None)
            self.transport.abort()

    return Connection
