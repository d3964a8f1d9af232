"""The two routes that make a job."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Header, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool

from certmatch.errors import InputError, TooLarge
from certmatch.keypoints import read_keypoints
from certmatch.request import JobRequest, UploadOptions
from certmatch.result import Job, ModelList
from certmatch.sides import side_from_file
from certmatch_app.api.context import Caller, TheCaller, Wait
from certmatch_app.api.json_body import parse_json
from certmatch_app.api.problems import documented
from certmatch_worker.engine.admission import check_request
from certmatch_worker.queue.jobs import lane_of
from certmatch_worker.queue.records import JobRecord
from certmatch_worker.queue.stores.base import StoreUnavailable

router = APIRouter(
    prefix="/v1/jobs", tags=["jobs"], responses=documented(400, 401, 404, 409, 413, 422, 429, 503)
)
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A repeat under this key returns the same job."),
]


@router.post("", status_code=202)
async def submit(
    http: Request, response: Response, caller: TheCaller, wait: Wait, idempotency_key: IdempotencyKey = None
) -> Job:
    """Match two images' keypoints, and certify the match."""
    body = await http.body()

    def parse() -> JobRequest:
        return parse_json(JobRequest, body, "body", caller.service.settings)

    return await _accept(parse, caller, idempotency_key, response, wait)


@router.post("/upload", status_code=202)
async def upload(
    image_a: UploadFile,
    image_b: UploadFile,
    http: Request,
    response: Response,
    caller: TheCaller,
    wait: Wait,
    keypoints_a: UploadFile | None = None,
    keypoints_b: UploadFile | None = None,
    options: Annotated[
        str, Form(description="JSON: the other fields; `a` and `b` take box, labels, object.")
    ] = "{}",
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """The same, from files. Leave out `keypoints_b` to carry a's points over, or both to have them found."""
    settings, form = caller.service.settings, await http.form()
    for name in form:
        if name not in ("image_a", "image_b", "keypoints_a", "keypoints_b", "options"):
            raise InputError(name[:100], "unknown form field; settings go in `options`, as JSON")
        if len(form.getlist(name)) > 1:
            raise InputError(name, "sent more than once")

    def parse() -> JobRequest:
        chosen, sides = parse_json(UploadOptions, options.encode(), "options", settings), {}
        for key, image, keypoints, extra in (
            ("a", image_a, keypoints_a, chosen.a),
            ("b", image_b, keypoints_b, chosen.b),
        ):
            field, limit = f"keypoints_{key}", settings.max_keypoint_file_bytes
            found = (
                read_keypoints(content_of(keypoints, field, limit), extra.object, field)
                if keypoints
                else None
            )
            sides[key] = side_from_file(
                content_of(image, f"image_{key}", settings.max_image_bytes), found, extra, key
            )
        return JobRequest(**dict(chosen) | sides)

    return await _accept(parse, caller, idempotency_key, response, wait)


def content_of(file: UploadFile, field: str, limit: int) -> bytes:
    if (file.size or 0) > limit:
        raise TooLarge(field, f"the file is over the limit of {limit} bytes")
    return file.file.read()


async def _accept(
    parse: Callable[[], JobRequest], caller: Caller, key: str | None, response: Response, wait: float
) -> Job:
    # The store is asked before the line for decoding, so that an outage is refused at once.
    earlier, models = await run_in_threadpool(_before_decoding, caller, key)
    async with caller.service.decoding:
        record = await run_in_threadpool(_queue, parse, caller, key, earlier, models)
    response.headers["Location"] = f"/v1/jobs/{record.job.id}"
    # The job is accepted, and the caller must learn its id even if the store fails while we wait.
    with suppress(StoreUnavailable):
        return await caller.job_after_waiting(record.job.id, wait)
    return record.job


def _before_decoding(caller: Caller, key: str | None) -> tuple[JobRecord | None, ModelList]:
    jobs = caller.service.jobs
    if key and (earlier := jobs.store.by_idempotency_key(caller.owner, key)):
        return earlier, ModelList(models=[])
    jobs.require_room(*jobs.store.usage())
    return None, caller.service.fleet.models()


def _queue(
    parse: Callable[[], JobRequest],
    caller: Caller,
    key: str | None,
    record: JobRecord | None,
    models: ModelList,
) -> JobRecord:
    service, request = caller.service, parse()
    fingerprint = (
        hashlib.sha256(request.model_dump_json(exclude_defaults=True).encode()).hexdigest() if key else None
    )
    if record is None:
        model = check_request(request, models, service.settings)
        record = service.jobs.submit(request, caller.owner, key, fingerprint, model)
        service.fleet.workers.wake(lane_of(request))
    if record.fingerprint != fingerprint:
        raise InputError("Idempotency-Key", "this key was already used for a different request")
    return record
