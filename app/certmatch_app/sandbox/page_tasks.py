"""What the page asks of a user's files before there is a job. It decodes and reads nothing itself."""

import base64
import hashlib
import io
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from certmatch.checks import check_side
from certmatch.cli.coco_labels import Annotation, annotations_in, is_untouched, key_of, still_doubtful
from certmatch.cli.label_files import writer_for
from certmatch.cli.labelled import Kind, Labelled, Landmark
from certmatch.cli.targets import Target
from certmatch.errors import InputError
from certmatch.images import decode_small
from certmatch.keypoints import read_objects
from certmatch.keypoints.choosing import choose, on_offer
from certmatch.keypoints.placing import placed
from certmatch.request import Box, JobRequest, Label, Labels, SideOptions, Strict
from certmatch.result import Result
from certmatch.sides import side_from_file
from certmatch_app.sandbox.forms import Body, Form
from certmatch_app.sandbox.json_body import parse_json
from certmatch_app.sandbox.tasks import picture_name
from certmatch_worker.engine.admission import check_image_bytes, check_labels
from certmatch_worker.settings import Settings

SHOWN_SIZE = (4096, 4096)
LOSSLESS_PIXELS = 1_000_000  # a small picture is looked at pixel by pixel
LISTED_OBJECTS = 1000
POINTS = {"keypoints", "labels", "box"}
Length = Annotated[int, Field(ge=1, le=10**6)]


class PointsOptions(SideOptions):
    size: tuple[Length, Length]
    """Of the image, as displayed."""
    sent_as: str | None = None
    """The image file's name."""


class LabelledImage(Strict):
    name: Label
    size: tuple[Length, Length]
    sha256: Label | None = None
    box: Box | None = None
    landmarks: list[Landmark]
    tolerance: float | None = None
    """Null once a person has corrected or checked it."""


class LabelSet(Strict):
    file_name: str
    """Which says the format."""
    names: Labels
    images: list[LabelledImage] = Field(min_length=1)


def write_labels(body: Body, settings: Settings) -> bytes:
    """The very file that `certmatch transfer` would write."""
    asked = parse_json(LabelSet, body.content, "body", settings)
    if not asked.names or any(len(one.landmarks) != len(asked.names) for one in asked.images):
        raise InputError("images", "each needs one landmark for each name")
    try:
        writer = writer_for(Path(asked.file_name), None)
    except ValueError:
        raise InputError("file_name", "it must end in .json, .csv or .tps") from None
    objects = [
        Labelled(
            Target(Path(one.name), one.name, one.box, sha256=one.sha256),
            one.size,
            one.landmarks,
            one.tolerance,
        )
        for one in asked.images
    ]
    writer(file := io.StringIO(newline=""), objects, Kind.named(asked.names, {}))
    return file.getvalue().encode()


def show_image(body: Body, settings: Settings) -> dict[str, Any]:
    """The picture as a job would see it, its full size and its hash."""
    check_image_bytes(body.content, "image", settings)
    return _shown(body.content, settings) | {"sha256": hashlib.sha256(body.content).hexdigest()}


def show_sides(request: JobRequest, result: Result | None, settings: Settings) -> dict[str, Any]:
    """The input of a job that was sent from elsewhere. With a result, its images may be only previews."""
    options = request.model_dump(mode="json", exclude_defaults=True, exclude={"a", "b", "templates"})
    if isinstance(request.a.max_error, float) and request.a.max_error == request.b.max_error:
        options["max_error"] = request.a.max_error
    return {"options": options} | {
        key: _shown(side.image, settings)
        | side.model_dump(include=POINTS)
        | ({"size": getattr(result.provenance, key).size} if result else {})
        for key, side in request.sides.items()
    }


def _shown(content: bytes, settings: Settings) -> dict[str, Any]:
    image, size = decode_small(content, SHOWN_SIZE, "image", settings.max_image_pixels)
    kind = "png" if image.width * image.height <= LOSSLESS_PIXELS else "jpeg"
    image.save(buffer := io.BytesIO(), kind, quality=90, compress_level=1)
    return {"size": size, "url": f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"}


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
    found = placed(choose(objects, options.object, "points", *names), options.size, options.frame, "points")
    if len(found.points) > settings.max_points:
        raise InputError("points", f"{len(found.points)} points is over the limit of {settings.max_points}")
    side, reading = side_from_file(b"", found, options, "points")
    check_labels(side, "points", settings)
    check_side(side, options.size, "points", fewest=1)
    annotation = annotations_in(content).get(key_of(found.points), {}) if found.format == "coco" else {}
    estimates = _estimates(annotation, found.labels or [])
    return {"objects": listed, "reading": reading, "estimates": estimates, **side.model_dump(include=POINTS)}


def _estimates(annotation: Annotation, names: list[str | None]) -> list[dict[str, Any] | None] | None:
    """In our own COCO file, the points that no person has set or checked."""
    doubtful = still_doubtful(annotation)
    if not is_untouched(annotation):
        return [{"trusted": False} if one in doubtful else None for one in names] if doubtful else None
    figures = (annotation.get(name) for name in ("confidence", "error_radius"))
    padded = (chain(one if isinstance(one, list) else [], repeat(None)) for one in figures)
    return [
        {
            "confidence": confidence,
            "radius": radius,
            "trusted": name not in doubtful,
            "tolerance": annotation.get("tolerance"),
        }
        for name, confidence, radius in zip(names, *padded, strict=False)
    ]
