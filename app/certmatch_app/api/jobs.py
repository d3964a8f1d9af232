"""The routes for jobs that exist."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from certmatch.errors import CodedError
from certmatch.request import JobRequest
from certmatch.result import Job, JobPage, Result
from certmatch_app.api.context import Caller, TheCaller, Wait
from certmatch_app.api.problems import documented
from certmatch_app.sandbox.tasks import draw, warp
from certmatch_worker.jobs.records import Unreadable

router = APIRouter(
    prefix="/v1/jobs", tags=["jobs"], responses=documented(401, 403, 404, 409, 413, 422, 429, 503)
)
PNG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}


@router.get("")
async def list_jobs(
    caller: TheCaller,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{20}\.[0-9a-f]{32}$")] = None,
) -> JobPage:
    """The caller's jobs, newest first, without their results."""
    records = await caller.in_thread(caller.service.jobs.store.page, caller.owner, cursor, limit + 1)
    following = records[limit - 1].position if len(records) > limit else None
    return JobPage(jobs=[record.job for record in records[:limit]], next=following)


@router.get("/{job_id}")
async def get_job(job_id: str, caller: TheCaller, wait: Wait) -> Job:
    return await caller.job_after_waiting(job_id, wait)


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: str, caller: TheCaller) -> Job:
    """Stop the job. One that has already ended stays as it is."""

    def cancel() -> Job:
        caller.service.jobs.cancel(caller.record(job_id).job.id)
        return caller.job(caller.record(job_id))

    return await caller.in_thread(cancel)


@router.delete("/{job_id}", status_code=204)
async def delete_job(job_id: str, caller: TheCaller) -> None:
    """Remove the job with its images, stopping it if it runs."""
    with suppress(Unreadable):
        await caller.in_thread(caller.record, job_id)
    await caller.in_thread(caller.service.jobs.store.delete, job_id)


@router.get("/{job_id}/overlay.png", response_class=Response, responses=PNG)
async def get_overlay(job_id: str, caller: TheCaller) -> Response:
    """Both images, with the matches and their `per_point` radii."""
    return await _picture(draw, job_id, caller)


@router.get("/{job_id}/warped.png", response_class=Response, responses=PNG)
async def get_warped(job_id: str, caller: TheCaller) -> Response:
    """a in b's frame, by the job's transform. It is transparent where a has no data."""
    return await _picture(warp, job_id, caller)


async def _picture(task: Callable[[JobRequest, Result], bytes], job_id: str, caller: Caller) -> Response:
    def read() -> tuple[JobRequest, Result]:
        job = caller.job(record := caller.record(job_id))
        if job.result is None:
            raise CodedError("no_result", job_status=job.status)
        if task is warp and job.result.transform is None:
            raise CodedError("no_transform")
        return caller.request_of(record), job.result

    async with caller.service.drawing[caller.owner]:  # those that wait hold no images
        return Response(await caller.in_sandbox(task, *await caller.in_thread(read)), media_type="image/png")
