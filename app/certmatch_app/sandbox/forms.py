"""A multipart body's fields."""

import asyncio
import sys
from collections.abc import Collection
from dataclasses import dataclass

from starlette.formparsers import MultiPartParser
from starlette.requests import Request
from starlette.types import Message

from certmatch.errors import InputError, invalid


@dataclass(frozen=True)
class Body:
    content: bytes
    content_type: str


class Form:
    def __init__(self, body: Body, known: Collection[str], hint: str | None = None) -> None:
        try:
            parts = asyncio.run(_parts(body))
        except MemoryError:
            raise
        except Exception as error:
            raise InputError("malformed_form", "body", cause=str(error)[:200]) from error
        self._parts: dict[str, bytes | str] = {}
        self.file_names = {name: file_name for name, _, file_name in parts}
        for name, part, _ in parts:
            if name not in known:
                raise InputError("unknown_field", name[:100], hint=hint)
            if name in self._parts:
                raise invalid(name, "sent more than once")
            self._parts[name] = part

    def text(self, name: str) -> bytes:
        """Empty if it was left out."""
        part = self._parts.get(name, b"")
        return part.encode(errors="replace") if isinstance(part, str) else part

    def has(self, name: str) -> bool:
        return self._parts.get(name, "") != ""

    def file(self, name: str, limit: int) -> bytes:
        if not self.has(name):
            raise InputError("missing_field", name)
        if isinstance(part := self._parts[name], str):
            raise invalid(name, "text came where a file should; with curl, put @ before the file's name")
        if len(part) > limit:
            raise InputError("too_large", name, what="the file", limit=limit)
        return part


async def _parts(body: Body) -> list[tuple[str, bytes | str, str | None]]:
    async def receive() -> Message:
        return {"type": "http.request", "body": body.content}

    # Starlette would spool files to a disk, which may be full. The setting has had two names.
    MultiPartParser.spool_max_size = MultiPartParser.max_file_size = sys.maxsize  # type: ignore[attr-defined]
    scope = {"type": "http", "headers": [(b"content-type", body.content_type.encode("latin-1"))]}
    async with Request(scope, receive).form() as form:
        return [
            (name, one, None) if isinstance(one, str) else (name, await one.read(), one.filename)
            for name, one in form.multi_items()
        ]
