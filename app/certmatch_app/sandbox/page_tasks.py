"""What the page asks of a user's files before there is a job. It decodes and reads nothing itself."""

import base64
import hashlib
import io
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from certmatch.checks import check_side
from certmatch.errors import InputError
from certmatch.images import decode_small, displayed_size
from certmatch.keypoints import read_objects
from certmatch.keypoints.choosing import choose, names_image, on_offer
from certmatch.keypoints.objects import Keypoints
from certmatch.keypoints.placing import placed
from certmatch.labels.files import LabelFile
from certmatch.labels.model import Image, Landmark
from certmatch.request import JobRequest, SideOptions, Strict
from certmatch.result import InputRecord, Result
from certmatch.sides import side_from_file
from certmatch_app.sandbox.forms import Body, Form
from certmatch_app.sandbox.json_body import parse_json
from certmatch_app.sandbox.tasks import picture_name
from certmatch_worker.engine.admission import check_image_bytes, check_labels
from certmatch_worker.settings import Settings

SHOWN_SIZE = (4096, 4096)
LOSSLESS_PIXELS = 1_000_000  # a small picture is looked at pixel by pixel
LISTED_OBJECTS = 1000
MARKING_FORMATS = ("coco", "certmatch", "json")
POINTS = {"keypoints", "labels", "box"}
Length = Annotated[int, Field(ge=1, le=10**6)]


class PointsOptions(SideOptions):
    size: tuple[Length, Length]
    """Of the image, as displayed."""
    sent_as: str | None = None
    """The image file's name."""


class ImageNames(Strict):
    image_names: tuple[str, str]


def measure_image(body: Body, settings: Settings) -> dict[str, Any]:
    """Its size and its hash, by which a label set knows it."""
    check_image_bytes(body.content, "image", settings)
    return {"size": displayed_size(body.content), "sha256": hashlib.sha256(body.content).hexdigest()}


def show_image(body: Body, settings: Settings) -> dict[str, Any]:
    """The picture as a job would see it, its full size and its hash."""
    check_image_bytes(body.content, "image", settings)
    return _shown(body.content, settings)


def show_sides(request: JobRequest, result: Result | None, settings: Settings) -> dict[str, Any]:
    """The input of a job that was sent from elsewhere. With a result, its images may be only previews."""
    options = request.model_dump(mode="json", exclude_defaults=True, exclude={"a", "b", "templates"})
    if isinstance(request.a.max_error, float) and request.a.max_error == request.b.max_error:
        options["max_error"] = request.a.max_error
    else:
        errors = {f"{key}.max_error": side.max_error for key, side in request.sides.items()}
        options |= {name: error for name, error in errors.items() if error is not None}
    return {"options": options} | {
        key: _shown(side.image, settings)
        | side.model_dump(include=POINTS)
        | (_original(getattr(result.provenance, key)) if result else {})
        for key, side in request.sides.items()
    }


def _original(side: InputRecord) -> dict[str, Any]:
    return {"size": side.size, "sha256": side.image_sha256}


def _shown(content: bytes, settings: Settings) -> dict[str, Any]:
    image, size = decode_small(content, SHOWN_SIZE, "image", settings.max_image_pixels)
    kind = "png" if image.width * image.height <= LOSSLESS_PIXELS else "jpeg"
    image.save(buffer := io.BytesIO(), kind, quality=90, compress_level=1)
    url = f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return {"size": size, "url": url, "sha256": hashlib.sha256(content).hexdigest()}


def find_named(body: Body, settings: Settings) -> list[bool]:
    """For each of two images, whether the file has objects under its name."""
    form = Form(body, ("file", "options"))
    options = parse_json(ImageNames, form.text("options"), "options", settings)
    objects = read_objects(form.file("file", settings.max_keypoint_file_bytes), "points", None)
    return [names_image(objects, name) for name in options.image_names]


def read_points(body: Body, settings: Settings) -> dict[str, Any]:
    """The file's `objects` on this image and, where one is meant, its points in pixels."""
    form = Form(body, ("file", "options"))
    options = parse_json(PointsOptions, form.text("options"), "options", settings)
    content = form.file("file", settings.max_keypoint_file_bytes)
    objects = read_objects(content, "points", options.format)
    names = options.image_name or picture_name(options.sent_as), form.file_names["file"]
    offered = on_offer(objects, *names)
    listed = [
        {"number": key, "name": one.description} for key, one in islice(offered.items(), LISTED_OBJECTS)
    ]
    if options.object is None and len(offered) > 1:
        return {"objects": listed}
    chosen = choose(objects, options.object, "points", *names)
    found = placed(chosen, options.size, options.frame, "points")
    if len(found.points) > settings.max_points:
        raise InputError("too_many_points", "points", points=len(found.points), limit=settings.max_points)
    side, reading = side_from_file(b"", found, options, "points")
    check_labels(side, "points", settings)
    check_side(side, options.size, "points")
    category = (found.category or {}).get("name")
    estimates = _estimates(content, chosen, options, category) if found.format in MARKING_FORMATS else None
    read = {"objects": listed, "reading": reading, "estimates": estimates, "category": category}
    return read | side.model_dump(include=POINTS)


def _estimates(
    content: bytes, found: Keypoints, options: PointsOptions, category: str | None
) -> list[Landmark | None] | None:
    """In a file of ours, the points that are no person's."""
    file = LabelFile(content, "points", options.format, category)
    (one,) = file.on_one_image(found, Image("", options.size), options).objects
    return [None if point.state == "label" else point for point in one.points] if one.has_estimates else None
