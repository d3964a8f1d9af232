"""The web page, and the one route that only it uses."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse

from certmatch.errors import InputError
from certmatch.keypoints import read_keypoints
from certmatch.keypoints.objects import Keypoints
from certmatch.request import UploadSide
from certmatch.sides import side_from_file
from certmatch_app.api.context import TheService
from certmatch_app.api.submit import content_of

WEB = Path(__file__).parents[1] / "web"
POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"

router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> FileResponse:
    return FileResponse(WEB / "index.html", headers={"Content-Security-Policy": POLICY})


@router.post("/v1/page/points")
def read_points(
    file: UploadFile, service: TheService, object: Annotated[int | None, Form()] = None
) -> dict[str, Any]:
    """The page shows a file's points before it submits, and has no readers of its own."""
    found = read_keypoints(
        content_of(file, "points", service.settings.max_keypoint_file_bytes), object, "points"
    )
    if len(found.points) > service.settings.max_points:
        raise InputError(
            "points", f"{len(found.points)} points is over the limit of {service.settings.max_points}"
        )
    side = side_from_file(b"", Keypoints(found.points, found.labels, found.box), UploadSide(), "points")
    return side.model_dump(exclude={"image"})
