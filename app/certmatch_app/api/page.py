"""The web page, and the routes that only it uses."""

from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from certmatch.keypoints.formats import FORMATS
from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_app.api.context import TheCaller
from certmatch_app.sandbox import label_tasks, page_tasks

WEB = Path(__file__).parents[1] / "web"
POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
REVALIDATE = {"Cache-Control": "no-cache"}  # or a browser would run an old script against a new service

router = APIRouter(include_in_schema=False)


class Scripts(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(REVALIDATE)
        return response


@router.get("/")
def page() -> FileResponse:
    return FileResponse(WEB / "index.html", headers={"Content-Security-Policy": POLICY} | REVALIDATE)


@router.get("/v1/page/formats")
def list_formats() -> list[str]:
    return sorted(FORMATS)


@router.get("/v1/page/jobs/{job_id}")
async def show_sides(job_id: str, caller: TheCaller) -> dict[str, Any]:
    def read() -> tuple[JobRequest, Result | None]:
        record = caller.record(job_id)
        return caller.request_of(record), caller.job(record).result

    async with caller.service.drawing[caller.owner]:  # those that wait hold no images
        request, result = await caller.in_thread(read)
        return await caller.in_sandbox(page_tasks.show_sides, request, result, caller.service.settings)


@router.post("/v1/page/picture")
async def show_image(caller: TheCaller) -> dict[str, Any]:
    async with caller.body() as body:
        return await caller.in_sandbox(page_tasks.show_image, body, caller.service.settings)


@router.post("/v1/page/points")
async def read_points(caller: TheCaller) -> dict[str, Any]:
    async with caller.body() as body:
        return await caller.in_sandbox(page_tasks.read_points, body, caller.service.settings)


@router.post("/v1/page/named")
async def find_named(caller: TheCaller) -> list[bool]:
    async with caller.body() as body:
        return await caller.in_sandbox(page_tasks.find_named, body, caller.service.settings)


@router.post("/v1/page/size")
async def measure_image(caller: TheCaller) -> dict[str, Any]:
    async with caller.body() as body:
        return await caller.in_sandbox(page_tasks.measure_image, body, caller.service.settings)


@router.post("/v1/page/labels/{task}")
async def work_on_labels(task: Literal["add", "plan", "estimate", "write"], caller: TheCaller) -> Response:
    async with caller.body() as body:
        content = await caller.in_sandbox(label_tasks.answer, task, body, caller.service.settings)
    return Response(content, media_type="application/json")
