"""One side of a request, from whatever a caller has at hand."""

import io
import json
from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import ValidationError

from certmatch.carrying.raster_files import one_channel
from certmatch.errors import InputError, invalid
from certmatch.frames import PIXELS
from certmatch.images import as_displayed, displayed_size
from certmatch.in_memory import SupportsArray, array_to_image, as_csv, as_numpy
from certmatch.keypoints import as_input_errors, read_objects
from certmatch.keypoints.choosing import check_no_namesake, choose
from certmatch.keypoints.objects import Keypoints, Objects
from certmatch.keypoints.placing import placed
from certmatch.keypoints.readers.arrays import from_array
from certmatch.keypoints.readers.plain_json import objects_in
from certmatch.request import (
    MOST_TEMPLATES,
    CallOptions,
    CallSide,
    JobRequest,
    Side,
    SideOptions,
    Template,
    first_input_error,
    template_field,
)
from certmatch.result import LONGEST_REMARK, MOST_REMARKS, Reading

ImageSource = str | PathLike[str] | bytes | Image.Image | SupportsArray
KeypointSource = str | PathLike[str] | bytes | SupportsArray | list[Any] | tuple[Any, ...] | dict[str, Any]
ReadSide = tuple[Side, Reading | None]
REMEMBERED_FILES = 4


class RequestBuilder:
    """It remembers the latest keypoint files, since one large file may serve a whole batch."""

    def __init__(self) -> None:
        self._read_objects = lru_cache(REMEMBERED_FILES)(read_objects)
        self._latest_templates: tuple[object, list[Template]] = None, []

    def build(
        self,
        image_a: ImageSource,
        keypoints_a: KeypointSource | ImageSource | None = None,
        image_b: ImageSource | None = None,
        keypoints_b: KeypointSource | None = None,
        **options: Any,
    ) -> JobRequest:
        """Keypoints may be None, and two inputs alone are two images."""
        points_a: Any = keypoints_a
        if image_b is None and keypoints_b is None:
            points_a, image_b = None, points_a
        if image_b is None or isinstance(image_b, list | tuple | dict):
            hint = "give two images alone, or a's image and points and then b's image"
            raise InputError("missing_field", "b.image", hint=hint)
        templates, chosen = self._templates(options.pop("templates", None)), checked_options(options)
        a, b = self._side(image_a, points_a, chosen.a, "a"), self._side(image_b, keypoints_b, chosen.b, "b")
        readings = {key: reading for key, (_, reading) in (("a", a), ("b", b)) if reading}
        return JobRequest(
            **dict(chosen) | {"a": a[0], "b": b[0], "templates": templates, "readings": readings}
        )

    def keypoints(
        self, source: KeypointSource, image: ImageSource, extra: SideOptions, key: str
    ) -> Keypoints:
        field = f"{key}.keypoints"
        if isinstance(source, str | PathLike | bytes):
            objects = self._read_objects(_content(source, field), field, extra.format)
        else:
            objects = _objects_in_memory(source, field, extra.format)
            if len(objects) == 1 and not isinstance(source, dict):
                return next(iter(objects.values()))
        found = choose(objects, extra.object, field, extra.image_name or name_of(image), name_of(source))
        if found.image_name and not extra.image_name and (path := name_of(image)):
            check_no_namesake(found.image_name, Path(path), name_of(source), field)
        return found

    def _templates(self, sources: Any) -> list[Template]:
        """A batch brings the very same list with each pair, and it is read once."""
        if sources is not None and not isinstance(sources, list | tuple):
            raise invalid("templates", "give a list, with (image, keypoints) or a dict for each")
        if sources and len(sources) > MOST_TEMPLATES:
            raise InputError(
                "over_limit", "templates", count=len(sources), limit=MOST_TEMPLATES, unit="templates"
            )
        if sources is not self._latest_templates[0]:
            read = [self._template(one, template_field(index)) for index, one in enumerate(sources or [])]
            self._latest_templates = sources, read
        return self._latest_templates[1]

    def _template(self, source: Any, key: str) -> Template:
        if isinstance(source, Template):
            return source
        if isinstance(source, list | tuple) and len(source) == 2:
            source = {"image": source[0], "keypoints": source[1]}
        if not isinstance(source, Mapping) or "keypoints" not in source:
            raise invalid(key, "give (image, keypoints), or a dict with `image` and `keypoints`")
        own = dict(source)
        image, points, image_id = own.pop("image", b""), own.pop("keypoints"), own.pop("image_id", None)
        partial = own.pop("partial", False)
        try:
            side, _ = self._side(image, points, SideOptions.model_validate(own), key)
            return Template(
                image=side.image,
                image_id=image_id,
                keypoints=side.keypoints,
                box=side.box,
                partial=partial,
            )
        except ValidationError as error:
            inner = first_input_error(error)
            raise inner.at(f"{key}.{inner.field}") from None

    def _side(
        self, image: ImageSource, points: KeypointSource | None, extra: SideOptions, key: str
    ) -> ReadSide:
        content = image_file(image, key)
        if isinstance(extra, CallSide) and extra.channel is not None:
            content = one_channel(content, extra.channel, key)
        found = None if points is None else self.keypoints(points, image, extra, key)
        return side_from_file(content, found, extra, key)


def build_request(*inputs: Any, **options: Any) -> JobRequest:
    """From `certify`'s arguments."""
    return RequestBuilder().build(*inputs, **options)


def checked_options(options: Mapping[str, Any]) -> CallOptions:
    try:
        return CallOptions.model_validate(options)
    except ValidationError as error:
        raise first_input_error(error, "options") from None


def name_of(source: object) -> str | None:
    path = getattr(source, "filename", None) if isinstance(source, Image.Image) else source
    return str(Path(path).absolute()) if isinstance(path, str | PathLike) and path else None


def side_from_file(image: bytes, found: Keypoints | None, extra: SideOptions, key: str) -> ReadSide:
    """The caller's own box and labels go before the file's. With no image yet, nothing is converted."""
    if found is None:
        for name in ("object", "format", "frame"):
            if getattr(extra, name) is not None:
                raise invalid(f"{key}.{name}", "it is about a keypoint file, and there is none")
        return Side(image=image, labels=extra.labels, box=extra.box, max_error=extra.max_error), None
    if image and (size := _size_for(found, image, extra, key)):
        found = placed(found, size, extra.frame, f"{key}.keypoints")
    try:
        labels, box = extra.labels or found.labels, extra.box or found.box
        side = Side(image=image, keypoints=found.points, labels=labels, box=box, max_error=extra.max_error)
    except ValidationError as error:
        inner = first_input_error(error)
        raise inner.at(f"{key}.{inner.field}") from None
    if not (found.format or found.notes or found.warnings):
        return side, None
    notes, frame = [one[:LONGEST_REMARK] for one in found.notes[:MOST_REMARKS]], extra.frame or found.frame
    notices = [*found.warnings[:MOST_REMARKS]]
    return side, Reading(format=found.format, frame=frame or PIXELS, notes=notes, notices=notices)


def _size_for(found: Keypoints, image: bytes, extra: SideOptions, key: str) -> tuple[int, int] | None:
    """Plain pixels can do without it, and the service may read an image that this client cannot."""
    try:
        return displayed_size(image, f"{key}.image")
    except InputError:
        if found.image_size or found.other_frame or (extra.frame or found.frame or PIXELS) != PIXELS:
            raise
    return None


def image_file(image: ImageSource, key: str) -> bytes:
    if isinstance(image, SupportsArray):
        image = array_to_image(as_numpy(image), f"{key}.image")
    if isinstance(image, Image.Image):
        buffer = io.BytesIO()
        as_displayed(image).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
    return _content(image, f"{key}.image")


def _content(source: Any, field: str) -> bytes:
    if isinstance(source, bytes):
        return source
    try:
        return Path(source).read_bytes()
    except (TypeError, ValueError):
        raise invalid(
            field, f"this {type(source).__name__} is not a path, a file's bytes or an array"
        ) from None


def _objects_in_memory(source: Any, field: str, stated: str | None) -> Objects:
    with as_input_errors(field):
        if csv := as_csv(source):
            return read_objects(csv, field, stated)
        if not isinstance(source, dict | list | tuple):
            return from_array(as_numpy(source), is_stated=True)
        if isinstance(source, dict) or any(isinstance(item, dict) for item in source):
            return read_objects(
                json.dumps(source, default=lambda array: array.tolist()).encode(), field, stated
            )
        # OpenCV's KeyPoint keeps its position in `pt`.
        return objects_in([as_numpy(getattr(item, "pt", item)).tolist() for item in source], is_stated=True)
