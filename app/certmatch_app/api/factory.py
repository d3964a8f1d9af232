"""The app factory, and the server around it."""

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
from fastapi.staticfiles import StaticFiles
from pydantic.json_schema import models_json_schema

from certmatch.request import JobRequest
from certmatch.result import Problem
from certmatch_app.api import jobs, page, service, submit
from certmatch_app.api.context import Service
from certmatch_app.api.endings import Endings
from certmatch_app.api.gate import PROTECTED, Gate
from certmatch_app.api.page import WEB
from certmatch_app.api.problems import install_problem_handlers
from certmatch_worker.queue.fleet import Fleet
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        store, endings = Jobs(settings), Endings()
        app.state.service = Service(settings, store, Fleet(store), endings=endings)
        app.state.service.fleet.workers.listen(endings.note)
        yield
        app.state.service.fleet.close()

    summary = "Matches keypoints between two images, and certifies the match."
    app = FastAPI(title="certmatch", summary=summary, version=version("certmatch-service"), lifespan=lifespan)
    app.add_middleware(Gate, settings=settings)
    install_problem_handlers(app)
    for router in (submit.router, jobs.router, service.router, page.router):
        app.include_router(router)
    app.mount("/web", StaticFiles(directory=WEB, follow_symlink=True))

    app.openapi = cache(partial(_completed, app.openapi))  # type: ignore[method-assign]
    return app


def _completed(generate: Any) -> dict[str, Any]:
    """Add what FastAPI cannot see: the body that `submit` parses itself, problems, and the API key."""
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
    document["paths"]["/v1/jobs"]["post"]["requestBody"] = {
        "required": True,
        "content": {"application/json": body},
    }
    return document


def serve(settings: Settings, host: str, port: int) -> None:
    app = create_app(settings)

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            # Held replies go out now, with the job as it stands, rather than being cut off.
            if hasattr(app.state, "service"):
                app.state.service.stopping.set()
            super().handle_exit(sig, frame)

    Server(
        uvicorn.Config(app, host, port, log_config=None, access_log=False, timeout_graceful_shutdown=5)
    ).run()
