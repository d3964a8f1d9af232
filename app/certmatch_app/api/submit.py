"""The two routes that make a job."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Header, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from certmatch.errors import CodedError, InputError
from certmatch.result import Job, ModelList
from certmatch_app.api.context import Caller, TheCaller, Wait
from certmatch_app.api.problems import documented
from certmatch_app.sandbox.tasks import (
    Parse,
    Submission,
    check_submission,
    from_json,
    from_upload,
    read_submission,
)
from certmatch_worker.jobs.forecast import require_time
from certmatch_worker.jobs.lifecycle import lane_of
from certmatch_worker.jobs.records import JobRecord
from certmatch_worker.jobs.store import StoreUnavailable

SILENT_SECONDS = 5

router = APIRouter(
    prefix="/v1/jobs", tags=["jobs"], responses=documented(400, 401, 403, 404, 408, 409, 413, 422, 429, 503)
)
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A repeat under this key returns the same job."),
]


@router.post("", status_code=202, response_model=Job)
async def submit(
    response: Response, caller: TheCaller, wait: Wait, idempotency_key: IdempotencyKey = None
) -> Job | Response:
    """Match two images' keypoints, and certify the match."""
    return await _answer(await _accept(from_json, caller, idempotency_key), caller, response, wait)


@router.post("/upload", status_code=202, response_model=Job)
async def upload(
    response: Response, caller: TheCaller, wait: Wait, idempotency_key: IdempotencyKey = None
) -> Job | Response:
    """The same, from files. Leave out `keypoints_b` to transfer a's points, or both to have them found."""
    return await _answer(await _accept(from_upload, caller, idempotency_key), caller, response, wait)


async def _accept(parse: Parse, caller: Caller, key: str | None) -> JobRecord:
    async with caller.body() as body:
        # The store is asked before the line for the sandbox, so that an outage is refused at once.
        record, models = await caller.in_thread(_before_reading, caller, key)
        found = await caller.in_sandbox(
            read_submission, parse, body, caller.service.settings, models, bool(key)
        )
        if models and found.image_ids:
            found = await _with_stored_images(found, caller, models)
        record = record or await caller.in_thread(_queue, found, caller, key)
    if record.fingerprint != found.fingerprint:
        raise InputError("idempotency_key_reused", "Idempotency-Key")
    return record


async def _answer(record: JobRecord, caller: Caller, response: Response, wait: float) -> Job | Response:
    location = response.headers["Location"] = caller.location(f"/v1/jobs/{record.job.id}")
    if not (wait or record.job.status.is_final):
        return record.job
    until = time.monotonic() + min(wait, caller.service.settings.max_wait_seconds)
    job, is_over = await _held(record.job, caller, until)
    if is_over:
        return job

    async def keeping_alive() -> AsyncIterator[str]:
        """A proxy would cut a silent reply off, and the id with it. JSON allows the spaces."""
        yield f'{{"id":"{job.id}",'
        with suppress(ClientDisconnect):
            while not (latest := await _held(job, caller, until))[1]:
                yield " "
            yield await caller.in_thread(lambda: latest[0].model_dump_json(exclude={"id"})[1:])

    headers = {"Location": location, "X-Accel-Buffering": "no"}
    return StreamingResponse(keeping_alive(), 202, headers, "application/json")


async def _held(job: Job, caller: Caller, until: float) -> tuple[Job, bool]:
    """The job after some seconds at most, and whether the wait is over."""
    # It is accepted, and the caller must learn its id even if the store fails while we wait.
    with suppress(StoreUnavailable, CodedError):
        job = await caller.job_after_waiting(job.id, min(until - time.monotonic(), SILENT_SECONDS))
        return job, job.status.is_final or time.monotonic() >= until or caller.service.waiters.is_stopping
    return job, True


def _before_reading(caller: Caller, key: str | None) -> tuple[JobRecord | None, ModelList | None]:
    jobs = caller.service.jobs
    if key and (earlier := jobs.store.by_idempotency_key(caller.owner, key)):
        return earlier, None
    jobs.quota.require(caller.owner, jobs.store.usage())
    return None, caller.service.fleet.models()


async def _with_stored_images(found: Submission, caller: Caller, models: ModelList) -> Submission:
    uploads, ids = caller.service.jobs.uploads, found.image_ids
    stored = await caller.in_thread(
        lambda: {key: uploads.read(caller.owner, one, f"{key}.image_id") for key, one in ids.items()}
    )
    contents = {key: content for key, (content, _) in stored.items()}
    sizes = {key: size for key, (_, size) in stored.items()}
    of_sides = {key: contents.pop(key) for key in found.request.sides if key in contents}
    found = await caller.in_sandbox(check_submission, found, of_sides, sizes, caller.service.settings, models)
    return replace(found, request=found.request.with_images(contents))


def _queue(found: Submission, caller: Caller, key: str | None) -> JobRecord:
    service, lane = caller.service, lane_of(found.request)
    require_time(
        found.request, found.model, lane, service.jobs.store.workers(), service.settings.deadline_seconds
    )
    record = service.jobs.submit(
        found.request, caller.owner, key, found.fingerprint, found.model, found.previews
    )
    service.fleet.workers.wake(lane)
    return record
