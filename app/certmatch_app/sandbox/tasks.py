"""All that the API does with a caller's files."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from certmatch.errors import InputError
from certmatch.keypoints import read_keypoints
from certmatch.keypoints.objects import Keypoints
from certmatch.request import JobRequest, UploadOptions, UploadSide
from certmatch.result import ModelList, Result
from certmatch.sides import side_from_file
from certmatch_app.sandbox.forms import Body, Form
from certmatch_app.sandbox.json_body import parse_json
from certmatch_worker.engine.admission import check_labels, check_request
from certmatch_worker.settings import Settings

UPLOAD_FIELDS = ("image_a", "image_b", "keypoints_a", "keypoints_b", "options")
OWN_PREVIEW_BYTES = 100_000  # a file that is smaller, and no larger in pixels than a preview, needs none
Parse = Callable[[Body, Settings], JobRequest]


@dataclass(frozen=True)
class Submission:
    request: JobRequest
    fingerprint: str | None
    model: str = ""
    previews: dict[str, bytes] = field(default_factory=dict)  # JPEG, by side


def read_submission(
    parse: Parse, body: Body, settings: Settings, models: ModelList | None, has_key: bool
) -> Submission:
    """Without `models` it is a repeat, which is only compared with the first."""
    request = parse(body, settings)
    fingerprint = (
        hashlib.sha256(request.model_dump_json(exclude_defaults=True).encode()).hexdigest()
        if has_key
        else None
    )
    if models is None:
        return Submission(request, fingerprint)
    model, pictures = check_request(request, models, settings)
    previews = {
        key: _jpeg(small)
        for key, (small, size) in pictures.items()
        if small.size != size or len(getattr(request, key).image) > OWN_PREVIEW_BYTES
    }
    return Submission(request, fingerprint, model, previews)


def from_json(body: Body, settings: Settings) -> JobRequest:
    return parse_json(JobRequest, body.content, "body", settings)


def from_upload(body: Body, settings: Settings) -> JobRequest:
    form, sides = Form(body, UPLOAD_FIELDS, "; settings go in `options`, as JSON"), {}
    chosen = parse_json(UploadOptions, form.text("options") or b"{}", "options", settings)
    for key, extra in (("a", chosen.a), ("b", chosen.b)):
        image, name, found = form.file(f"image_{key}", settings.max_image_bytes), f"keypoints_{key}", None
        if form.has(name):
            found = read_keypoints(form.file(name, settings.max_keypoint_file_bytes), extra.object, name)
        sides[key] = side_from_file(image, found, extra, key)
    return JobRequest(**dict(chosen) | sides)


def read_points(body: Body, settings: Settings) -> dict[str, Any]:
    form = Form(body, ("file", "object"))
    try:
        choice = int(form.text("object")) if form.has("object") else None
    except ValueError:
        raise InputError("object", "it must be a whole number") from None
    found = read_keypoints(form.file("file", settings.max_keypoint_file_bytes), choice, "points")
    if len(found.points) > settings.max_points:
        raise InputError("points", f"{len(found.points)} points is over the limit of {settings.max_points}")
    side = side_from_file(b"", Keypoints(found.points, found.labels, found.box), UploadSide(), "points")
    check_labels(side, "points", settings)
    return side.model_dump(exclude={"image"})


def draw(request: JobRequest, result: Result) -> bytes:
    from certmatch_app.overlay import draw_overlay  # matplotlib takes longer to import than all the rest

    return draw_overlay(request, result)


def _jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=75)
    return buffer.getvalue()
