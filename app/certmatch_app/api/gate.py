"""What a request must pass before its body is read: its origin or its key, and the limits on its size."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from certmatch.errors import CodedError
from certmatch.notices import Notice, notice
from certmatch_app.api.origins import Origins
from certmatch_app.api.problems import problem
from certmatch_app.api.traffic import SMALL_BYTES, Claim, Traffic
from certmatch_worker.settings import ANONYMOUS, Settings, owner_of

PROTECTED = ("/v1/", "/metrics")
OPERATOR = "operator"  # who holds the metrics key
PIECE_BYTES = 2**16


class Gate:
    """Sets `request.state.owner`, under which a caller's jobs are kept."""

    def __init__(self, app: ASGIApp, settings: Settings, origins: Origins, traffic: Traffic) -> None:
        self.app, self.origins, self.traffic = app, origins, traffic
        self.limit, self.owners = settings.max_body_bytes, settings.owners_by_hash
        self.scrapers = {owner_of(settings.metrics_key.encode()): OPERATOR} if settings.metrics_key else {}
        self.has_keys = bool(settings.api_keys)
        self.too_large = notice("too_large", what="the body", limit=self.limit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
        declared = int(headers.get("content-length", 0))
        if declared > self.limit or "transfer-encoding" in headers:
            send = _hanging_up(send)
        # No page can use a key that it does not know, so with keys its origin says nothing.
        if (
            not self.has_keys
            and path != "/healthz"
            and (cause := self.origins.refusal(scope["method"], headers))
        ):
            return await problem(cause)(scope, receive, send)
        if not path.startswith(PROTECTED):
            return await self.app(scope, receive, send)
        owner = self._owner(headers, self.owners | self.scrapers if path == "/metrics" else self.owners)
        if refusal := self._refusal(owner, declared):
            return await problem(refusal)(scope, receive, send)
        assert owner
        scope.setdefault("state", {})["owner"] = owner
        with self.traffic.request(owner), self.traffic.claim(owner) as claim:
            if path != "/metrics":  # a scrape is no company
                await self.traffic.throttle(owner, requests=1)
            return await self.app(
                scope, self._within_limit(receive), self._counted(scope, receive, send, claim)
            )

    def _owner(self, headers: Headers, owners: dict[str, str]) -> str | None:
        if not self.has_keys:
            return ANONYMOUS
        scheme, _, key = headers.get("authorization", "").partition(" ")
        digest = owner_of(key.strip().encode("latin-1"))
        known = [owner for one, owner in owners.items() if secrets.compare_digest(digest, one)]
        return known[0] if known and scheme.lower() == "bearer" else None

    def _refusal(self, owner: str | None, declared: int) -> Notice | None:
        if owner is None:
            return notice("bad_api_key")
        if declared > self.limit:
            return self.too_large
        return None if self.traffic.has_slot(owner) else notice("too_many_requests")

    def _within_limit(self, receive: Receive) -> Receive:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.limit:
                raise CodedError(self.too_large)
            return message

        return receive_within_limit

    def _counted(self, scope: Scope, receive: Receive, send: Send, claim: Claim) -> Send:
        """A reply goes out in pieces, so that it counts for as long as its reader keeps it waiting."""
        is_refused = False

        async def send_counted(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start":
                size = int(Headers(scope=message).get("content-length", 0))
                # A reply to anything else tells of a change, and must not be lost.
                if (
                    size > SMALL_BYTES
                    and scope["method"] == "GET"
                    and not self.traffic.has_capacity(claim, size)
                ):
                    is_refused = True
                    await problem(notice("too_much_traffic"))(scope, receive, send)
                else:
                    claim.resize(size)
                    await send(message)
            elif not is_refused:
                body = message.get("body", b"")
                claim.resize(max(claim.size, len(body)))  # a held reply states no length
                *starts, last = range(0, len(body) or 1, PIECE_BYTES)
                for start in starts:
                    await send({**message, "body": body[start : start + PIECE_BYTES], "more_body": True})
                await send({**message, "body": body[last:]})

        return send_counted


def _hanging_up(send: Send) -> Send:
    """To keep a connection open, the server would read and drop the rest of a refused body, however long."""

    async def send_and_close(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)["Connection"] = "close"
        await send(message)

    return send_and_close
