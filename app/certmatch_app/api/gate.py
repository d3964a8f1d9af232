"""What a request must pass before its body is read: the API key and the size limit."""

import hashlib
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from certmatch_app.api.problems import problem
from certmatch_worker.settings import Settings

PROTECTED = ("/v1/", "/metrics")


class Gate:
    """Sets `request.state.owner`, under which a caller's jobs are kept. Keys themselves are never stored."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.limit = app, settings.max_body_bytes
        self.owners = [_digest(key.encode()) for key in settings.api_keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, too_large = Headers(scope=scope), f"the body is over the limit of {self.limit} bytes"
        declared = int(headers.get("content-length", 0))
        if declared > self.limit or "transfer-encoding" in headers:
            send = _hanging_up(send)
        if not scope["path"].removeprefix(scope.get("root_path", "")).startswith(PROTECTED):
            return await self.app(scope, receive, send)
        if (owner := self._owner(headers)) is None:
            detail = "send a valid API key as `Authorization: Bearer <key>`"
            return await problem(401, detail, headers={"WWW-Authenticate": "Bearer"})(scope, receive, send)
        if declared > self.limit:
            return await problem(413, too_large)(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.limit:
                raise HTTPException(413, too_large)
            return message

        scope.setdefault("state", {})["owner"] = owner
        return await self.app(scope, receive_within_limit, send)

    def _owner(self, headers: Headers) -> str | None:
        if not self.owners:
            return "anonymous"
        scheme, _, key = headers.get("authorization", "").partition(" ")
        digest = _digest(key.strip().encode("latin-1"))
        known = any(secrets.compare_digest(digest, owner) for owner in self.owners)
        return digest if known and scheme.lower() == "bearer" else None


def _hanging_up(send: Send) -> Send:
    """To keep a connection open, the server would read and drop the rest of a refused body, however long."""

    async def send_and_close(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)["Connection"] = "close"
        await send(message)

    return send_and_close


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()
