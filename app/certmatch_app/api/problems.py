"""Domain errors become RFC 9457 problem documents here, and nowhere else."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from certmatch.errors import InputError, TooLarge
from certmatch.result import Problem
from certmatch_app.sandbox.forms import Malformed
from certmatch_app.sandbox.pool import Interrupted
from certmatch_worker.jobs.quota import Full
from certmatch_worker.jobs.records import Unreadable
from certmatch_worker.jobs.store import StoreFull, StoreUnavailable, UnsuitableStore
from certmatch_worker.logs import warn_now_and_then
from certmatch_worker.processes.fleet import NoWorker

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER = {"Retry-After": "2"}


def problem(status: int, detail: str, field: str | None = None, headers: Any = None) -> Response:
    # A lone surrogate in echoed input could not be encoded.
    detail = detail.encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, field=field)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


async def _as_problem(request: Request, error: Exception) -> Response:
    match error:
        case Malformed():
            return problem(400, str(error), error.field)
        case InputError():
            return problem(413 if isinstance(error, TooLarge) else 422, str(error), error.field)
        case RequestValidationError():
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"][1:])) or "body"
            return problem(422, f"{field}: {first['msg']}", field)
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return problem(400, "the request ended before its body did")
        case Unreadable():
            return problem(409, str(error))
        case Full():
            return problem(429, str(error), headers=RETRY_AFTER)
        case NoWorker() | Interrupted():
            return problem(503, str(error), headers=RETRY_AFTER)
        case StoreFull():
            warn_now_and_then("store full", str(error))
            return problem(503, f"{error}; delete finished jobs, or give it more space", headers=RETRY_AFTER)
        case UnsuitableStore():
            return problem(503, str(error))
        case StoreUnavailable():
            warn_now_and_then("store unavailable", str(error))
            return problem(503, "the job store cannot be reached", headers=RETRY_AFTER)
    return problem(500, "an unexpected error; the service's log has the cause")


def install_problem_handlers(app: FastAPI) -> None:
    known = (
        InputError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        Unreadable,
        Full,
        NoWorker,
        Interrupted,
        StoreUnavailable,
    )
    for kind in (*known, Exception):
        app.add_exception_handler(kind, _as_problem)
