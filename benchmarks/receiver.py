"""A receiver of webhooks, which checks them with Standard Webhooks' own library. The tests use it too.

`python -m benchmarks.receiver PORT FILE` appends what arrives to that file.
"""

import json
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from standardwebhooks import Webhook

SECRET = "whsec_" + "dGVzdHMgYW5kIGJlbmNobWFya3Mgb25seQ=="


def receiver(port: int, answer: Callable[[dict[str, Any]], int]) -> ThreadingHTTPServer:
    """`answer` gets each event whose signature is right, with its `path` and `id`, and gives the status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            event = Webhook(SECRET).verify(
                self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
            )
            self.send_response(answer(event | {"path": self.path, "id": self.headers["webhook-id"]}))
            self.send_header("Location", "/hooks/moved")
            self.end_headers()

        def log_message(self, *arguments: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def _append(event: dict[str, Any]) -> int:
    with Path(sys.argv[2]).open("a") as file:
        file.write(json.dumps(event) + "\n")
    return 204


if __name__ == "__main__":
    receiver(int(sys.argv[1]), _append).serve_forever()
