"""Domain errors become RFC 9457 problem documents here, and nowhere else."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from certmatch.errors import CodedError, invalid
from certmatch.messages import STATUSES
from certmatch.notices import Notice, notice
from certmatch.result import Problem
from certmatch_worker.jobs.store import StoreFull, StoreUnavailable, UnsuitableStore
from certmatch_worker.logs import warn_now_and_then

MEDIA_TYPE = "application/problem+json"
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "2"},
}


def problem(cause: Notice, detail: str | None = None, headers: Any = None) -> Response:
    status = STATUSES[cause.code]
    body = Problem(
        type=f"urn:certmatch:{cause.code}",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail or cause.message,
        **cause.model_dump(),
    )
    return Response(body.model_dump_json(), status, headers or HEADERS.get(status), MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


async def _as_problem(request: Request, error: Exception) -> Response:
    match error:
        case CodedError():
            return problem(error.notice, str(error))
        case RequestValidationError():
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"][1:])) or "body"
            return await _as_problem(request, invalid(field, first["msg"]))
        case HTTPException(status_code=405):
            return problem(notice("wrong_method", method=request.method), headers=error.headers)
        case HTTPException():
            return problem(notice("no_such_route"))
        case ClientDisconnect():
            return problem(notice("incomplete_body"))
        case StoreFull():
            warn_now_and_then("store full", str(error))
            return problem(notice("store_full", cause=error))
        case UnsuitableStore():
            return problem(notice("store_unsuitable", cause=error))
        case StoreUnavailable():
            warn_now_and_then("store unavailable", str(error))
            return problem(notice("store_unavailable"))
    return problem(notice("internal_error"))


def install_problem_handlers(app: FastAPI) -> None:
    for kind in (
        CodedError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        StoreUnavailable,
        Exception,
    ):
        app.add_exception_handler(kind, _as_problem)
