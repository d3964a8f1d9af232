"""The web page, and the one route that only it uses."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import FileResponse

from certmatch_app.api.context import TheCaller
from certmatch_app.sandbox import tasks

WEB = Path(__file__).parents[1] / "web"
POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"

router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> FileResponse:
    return FileResponse(WEB / "index.html", headers={"Content-Security-Policy": POLICY})


@router.post("/v1/page/points")
async def read_points(caller: TheCaller) -> dict[str, Any]:
    """The page shows a file's points before it submits, and has no readers of its own."""
    async with caller.body() as body:
        return await caller.in_sandbox(tasks.read_points, body, caller.service.settings)
