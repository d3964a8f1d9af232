"""The routes for images that are sent once, and named by many jobs."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from certmatch.errors import CodedError
from certmatch.result import StoredImage
from certmatch_app.api.context import Caller, TheCaller
from certmatch_app.api.problems import documented
from certmatch_app.sandbox.tasks import read_image
from certmatch_worker.jobs.records import UploadRecord

router = APIRouter(
    prefix="/v1/images", tags=["images"], responses=documented(400, 401, 403, 404, 408, 413, 422, 429, 503)
)
FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
Seconds = Annotated[
    int | None, Query(ge=1, description="Seconds; by default, and at most, the service's limit.")
]


@router.post("", status_code=201, openapi_extra={"requestBody": FILE_BODY})
async def store_image(response: Response, caller: TheCaller, expires_in: Seconds = None) -> StoredImage:
    """The body is the image file. Jobs under the same key can then give `image_id` in place of `image`."""
    settings, uploads = caller.service.settings, caller.service.jobs.uploads
    seconds = min(expires_in or settings.image_retention_seconds, settings.image_retention_seconds)
    async with caller.body() as body:
        size = await caller.in_sandbox(read_image, body, settings)
        record = await caller.in_thread(uploads.add, caller.owner, body.content, size, seconds)
    response.headers["Location"] = caller.location(f"/v1/images/{record.id}")
    return _described(record)


@router.get("/{image_id}")
async def get_image(image_id: str, caller: TheCaller) -> StoredImage:
    return _described(await _record(caller, image_id))


@router.delete("/{image_id}", status_code=204)
async def delete_image(image_id: str, caller: TheCaller) -> None:
    """Jobs that were accepted with it still run."""
    await caller.in_thread(caller.service.jobs.store.delete_upload, (await _record(caller, image_id)).id)


async def _record(caller: Caller, image_id: str) -> UploadRecord:
    if not (record := await caller.in_thread(caller.service.jobs.uploads.get, caller.owner, image_id)):
        raise CodedError("no_such_image")
    return record


def _described(record: UploadRecord) -> StoredImage:
    expiry = datetime.fromtimestamp(record.expires_at, UTC)
    return StoredImage(id=record.id, size=[*record.displayed_size], expires_at=expiry)
