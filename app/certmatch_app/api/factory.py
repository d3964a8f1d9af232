"""The app factory, and the server around it."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from types import FrameType
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic.json_schema import models_json_schema

from certmatch.request import JobRequest
from certmatch.result import Problem
from certmatch_app.api import images, jobs, page, service, submit
from certmatch_app.api.connections import connection_limits, watched_connections
from certmatch_app.api.context import Service
from certmatch_app.api.gate import PROTECTED, Gate
from certmatch_app.api.origins import Origins
from certmatch_app.api.page import WEB
from certmatch_app.api.prefix import Prefix
from certmatch_app.api.problems import install_problem_handlers
from certmatch_app.api.traffic import Traffic
from certmatch_app.sandbox.slots import FOR_ONE_KEY
from certmatch_worker.jobs.webhooks import Webhooks
from certmatch_worker.processes.fleet import Fleet
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs

REQUEST_SHARE = 0.75  # of the connections; the rest are for probes, and for telling callers that we are busy
FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
OPTIONS = (
    "JSON: the other fields; `a` and `b` take box, max_error, labels, object, format, frame, image_name, "
    "image_id and keypoints."
)
UPLOAD_SCHEMA = {
    "type": "object",
    "properties": dict.fromkeys(("image_a", "image_b", "keypoints_a", "keypoints_b"), FILE)
    | {"options": {"type": "string", "default": "{}", "description": OPTIONS}},
}


def create_app(settings: Settings, loopback: tuple[str, int] | None = None) -> FastAPI:
    """`loopback` is the host and port of a service that listens on nothing else."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        store = open_jobs(settings)
        service = app.state.service = Service(settings, store, Fleet(store))
        service.fleet.workers.listen(service.waiters.note)
        for _ in range(1 if len(settings.owners) == 1 else FOR_ONE_KEY + 1):
            service.sandbox.warm_up()
        watching = asyncio.create_task(service.waiters.watch(store.store))
        sending = asyncio.create_task(Webhooks(store.store, settings).send_for_ever())
        yield
        watching.cancel()
        sending.cancel()
        service.sandbox.close()
        service.fleet.close()

    summary = "Matches keypoints between two images, and certifies the match."
    app = FastAPIOffline(
        title="certmatch",
        summary=summary,
        version=version("certmatch-service"),
        lifespan=lifespan,
        redoc_url=None,
    )
    app.state.traffic = Traffic(settings, max(int(REQUEST_SHARE * connection_limits(settings)[0]), 1))
    app.add_middleware(
        Gate, settings=settings, origins=Origins(settings.allowed_hosts, loopback), traffic=app.state.traffic
    )
    app.add_middleware(Prefix)
    install_problem_handlers(app)
    for router in (submit.router, jobs.router, images.router, service.router, page.router):
        app.include_router(router)
    app.mount("/web", page.Scripts(directory=WEB, follow_symlink=True))

    app.openapi = cache(partial(_completed, app.openapi))  # type: ignore[method-assign]
    return app


def _completed(generate: Any) -> dict[str, Any]:
    """Add what FastAPI cannot see: the bodies, which the sandbox parses, problems, and the API key."""
    document = generate()
    described = [(JobRequest, "validation"), (Problem, "serialization")]
    _, schemas = models_json_schema(described, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    document["components"]["schemas"] |= schemas["$defs"]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith(PROTECTED):
                operation["security"] = [{"key": []}, {}]
    example = {
        side: {
            "keypoints": json.loads((WEB / f"example/{name}.json").read_bytes()),
            "image": base64.b64encode((WEB / f"example/{name}.jpg").read_bytes()).decode(),
        }
        for side, name in (("a", "left"), ("b", "right"))
    }
    body = {"schema": {"$ref": "#/components/schemas/JobRequest"}, "example": example}
    for path, content in (
        ("/v1/jobs", {"application/json": body}),
        ("/v1/jobs/upload", {"multipart/form-data": {"schema": UPLOAD_SCHEMA}}),
    ):
        document["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
    return document


def serve(settings: Settings, host: str, port: int, is_loopback: bool) -> None:
    app, (most, backlog) = (
        create_app(settings, (host, port) if is_loopback else None),
        connection_limits(settings),
    )

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            # Held replies go out now, with the job as it stands, rather than being cut off.
            if hasattr(app.state, "service"):
                app.state.service.waiters.is_stopping = True
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        app,
        host,
        port,
        http=watched_connections(most, settings.max_silence_seconds),
        ws="none",
        backlog=backlog,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
    )
    Server(config).run()
