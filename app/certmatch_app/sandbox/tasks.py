"""All that the API does with a caller's files."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from PIL import Image

from certmatch.carrying.views import warped
from certmatch.errors import InputError, invalid
from certmatch.images import PICTURE_NAME, PREVIEW_SIZE, decode_small
from certmatch.keypoints import read_objects
from certmatch.keypoints.choosing import choose
from certmatch.keypoints.objects import Keypoints
from certmatch.request import MOST_TEMPLATES, JobRequest, Side, UploadOptions, UploadSide, template_field
from certmatch.result import ModelList, Result
from certmatch.sides import ReadSide, side_from_file
from certmatch_app.sandbox.forms import Body, Form
from certmatch_app.sandbox.json_body import parse_json
from certmatch_worker.engine.admission import Pictures, Preview, check_image_bytes, check_request
from certmatch_worker.settings import Settings

UPLOAD_FIELDS = ("image_a", "image_b", "keypoints_a", "keypoints_b", "options")
TEMPLATE_FIELDS = tuple(f"image_{template_field(index)}" for index in range(MOST_TEMPLATES))
OWN_PREVIEW_BYTES = 100_000  # a file that is smaller, and no larger in pixels than a preview, needs none
# By image id, so that an image which many jobs name is not decoded for each one's preview.
_latest_previews: dict[str, Preview] = {}


@dataclass(frozen=True)
class Submission:
    request: JobRequest
    # By side, the points that wait for a stored image, whose size may convert them.
    unplaced: dict[str, tuple[Keypoints, UploadSide]] = field(default_factory=dict)
    fingerprint: str | None = None
    model: str = ""  # once it is checked
    previews: dict[str, bytes] = field(default_factory=dict)  # JPEG, by side

    @property
    def image_ids(self) -> dict[str, str]:
        return {key: one.image_id for key, one in self.request.pictures.items() if one.image_id}


Parse = Callable[[Body, Settings], Submission]


def read_submission(
    parse: Parse, body: Body, settings: Settings, models: ModelList | None, has_key: bool
) -> Submission:
    """Without `models` it is a repeat, which is only compared with the first. One that names stored images
    is left unchecked too, since the sandbox cannot reach the store."""
    found = parse(body, settings)
    for key in found.image_ids:
        if found.request.pictures[key].image:
            raise InputError("conflicting_fields", f"{key}.image_id", other=f"{key}.image")
    if has_key:
        text = found.request.model_dump_json(exclude_defaults=True, exclude={"readings"})
        text += "".join(extra.frame or one.frame or "" for one, extra in found.unplaced.values())
        found = replace(found, fingerprint=hashlib.sha256(text.encode()).hexdigest())
    return found if models is None or found.image_ids else check_submission(found, {}, {}, settings, models)


def check_submission(
    found: Submission,
    stored: dict[str, bytes],
    sizes: dict[str, tuple[int, int]],
    settings: Settings,
    models: ModelList,
) -> Submission:
    """A stored image was checked when it was stored. So all have their `sizes`, and only a and b are sent."""
    request = found.request.with_images(stored)
    for key, (points, extra) in found.unplaced.items():
        request = _with_side(request, key, side_from_file(stored[key], points, extra, key))
    previewed = ["b"] if request.transform else ["a", "b"]  # the warped image needs all of a
    named = {key: one for key, one in found.image_ids.items() if key in previewed}
    known: Pictures = {key: (None, size) for key, size in sizes.items() if key not in previewed}
    known |= {key: _latest_previews[one] for key, one in named.items() if one in _latest_previews}
    model, pictures = check_request(request, models, settings, known, previewed)
    if named:
        _latest_previews.clear()
        _latest_previews.update({one: pictures[key] for key, one in named.items()})
    previews = {
        key: _jpeg(small)
        for key, (small, size) in pictures.items()
        if small
        and key in previewed
        and (small.size != size or len(request.sides[key].image) > OWN_PREVIEW_BYTES)
    }
    return replace(found, request=request, model=model, previews=previews)


def from_json(body: Body, settings: Settings) -> Submission:
    return Submission(parse_json(JobRequest, body.content, "body", settings))


def from_upload(body: Body, settings: Settings) -> Submission:
    form, unplaced = Form(body, UPLOAD_FIELDS + TEMPLATE_FIELDS, "settings go in `options`, as JSON"), {}
    chosen = parse_json(UploadOptions, form.text("options") or b"{}", "options", settings)
    request = JobRequest(**dict(chosen) | {"a": Side(), "b": Side()})
    for key, extra in (("a", chosen.a), ("b", chosen.b)):
        is_sent = form.has(f"image_{key}") or not extra.image_id
        image = form.file(f"image_{key}", settings.max_image_bytes) if is_sent else b""
        found = _uploaded_points(form, extra, key, settings)
        side, reading = side_from_file(image, found, extra, key)
        request = _with_side(request, key, (side.model_copy(update={"image_id": extra.image_id}), reading))
        if found and extra.image_id:
            unplaced[key] = found, extra
    return Submission(request.with_images(_template_files(form, request, settings)), unplaced)


def _template_files(form: Form, request: JobRequest, settings: Settings) -> dict[str, bytes]:
    files = {}
    for name in filter(form.has, TEMPLATE_FIELDS):
        template = request.pictures.get(key := name.removeprefix("image_"))
        if template is None or template.image or template.image_id:
            raise invalid(name, f"it needs `{key}` in `options`, with keypoints and no image of its own")
        files[key] = form.file(name, settings.max_image_bytes)
    return files


def _with_side(request: JobRequest, key: str, read: ReadSide) -> JobRequest:
    side, reading = read
    return request.model_copy(
        update={key: side, "readings": request.readings | ({key: reading} if reading else {})}
    )


def _uploaded_points(form: Form, extra: UploadSide, key: str, settings: Settings) -> Keypoints | None:
    if not form.has(name := f"keypoints_{key}"):
        return None if extra.keypoints is None else Keypoints(extra.keypoints)
    if extra.keypoints is not None:
        raise InputError("conflicting_fields", name, other=f"options.{key}.keypoints")
    objects = read_objects(form.file(name, settings.max_keypoint_file_bytes), name, extra.format)
    image_name = extra.image_name or picture_name(form.file_names.get(f"image_{key}"))
    return choose(objects, extra.object, name, image_name, form.file_names[name])


def picture_name(sent_as: str | None) -> str | None:
    """An upload's name may be only "blob" or "upload"."""
    return sent_as[-1024:] if sent_as and PICTURE_NAME.search(sent_as) else None


def read_image(body: Body, settings: Settings) -> tuple[int, int]:
    """Its size as displayed. It is refused now for whatever a job would refuse it for."""
    if body.content_type.startswith("multipart/"):
        raise invalid("body", "send the file itself as the body, not a form; with curl, --data-binary @file")
    check_image_bytes(body.content, "body", settings)
    return decode_small(body.content, PREVIEW_SIZE, "body", settings.max_image_pixels)[1]


def draw(request: JobRequest, result: Result) -> bytes:
    from certmatch_app.overlay import draw_overlay  # matplotlib takes longer to import than all the rest

    return draw_overlay(request, result)


def warp(request: JobRequest, result: Result) -> bytes:
    warped(request.a.image, result).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def _jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=75)
    return buffer.getvalue()
