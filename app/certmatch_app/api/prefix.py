"""A proxy may serve us under a path prefix, which it names in `X-Forwarded-Prefix`."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# It is written into the docs page, and must not lead to another host.
PLAIN_PATH = re.compile(r"(/[\w~-][\w.~-]*)+", re.ASCII)


class Prefix:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if PLAIN_PATH.fullmatch(prefix := Headers(scope=scope).get("x-forwarded-prefix", "").rstrip("/")):
            scope = {**scope, "root_path": prefix, "path": prefix + scope["path"]}

        async def send_without_host(message: Message) -> None:
            """Only the caller knows by which scheme, host and port it came."""
            if message["type"] == "http.response.start" and message["status"] == 307:
                headers = MutableHeaders(scope=message)
                target = urlsplit(headers["location"])
                headers["location"] = target._replace(
                    scheme="", netloc="", path="/" + target.path.lstrip("/")
                ).geturl()
            await send(message)

        return await self.app(scope, receive, send_without_host)
