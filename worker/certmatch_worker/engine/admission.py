"""Everything that can refuse a request, cheapest first, so that no job is made of bad input."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from certmatch.checks import check_side
from certmatch.errors import InputError, TooLarge
from certmatch.images import decode_image
from certmatch.request import JobRequest, first_input_error
from certmatch.result import ModelInfo
from certmatch_worker.settings import Settings

Schema = TypeVar("Schema", bound=BaseModel)


def parse_json(schema: type[Schema], text: bytes, field: str, settings: Settings) -> Schema:
    _check_json_shape(text, field, settings)
    try:
        return schema.model_validate_json(text, strict=True)
    except ValidationError as error:
        raise first_input_error(error, field) from None


def check_request(request: JobRequest, models: Mapping[str, ModelInfo], settings: Settings) -> None:
    name = request.model or settings.default_model
    if (model := models.get(name)) is None:
        raise InputError("model", f"no model is named {name!r}; there are {', '.join(models)}")
    on_pixels = request.noise.on == "pixels"
    if on_pixels and model.noise.pixel_sigma is None:
        raise InputError("noise.on", f"{name} cannot be certified against pixel noise")
    if request.allow_unmatched and not model.limits.allow_unmatched:
        raise InputError("allow_unmatched", f"{name} always matches the smaller side whole")
    most = settings.max_pixel_samples if on_pixels else settings.max_keypoint_samples
    for field, samples in (("samples", request.samples), ("selection_samples", request.selection)):
        if samples > most:
            raise InputError(field, f"{samples} is over the limit of {most} for noise on {request.noise.on}")

    sides = {"a": request.a, "b": request.b}
    for key, side in sides.items():
        if len(side.image) > settings.max_image_bytes:
            raise TooLarge(f"{key}.image", f"the file is over the limit of {settings.max_image_bytes} bytes")
        if len(side.keypoints) > model.limits.max_points:
            cause = f"{len(side.keypoints)} points is over {name}'s limit of {model.limits.max_points}"
            raise InputError(f"{key}.keypoints", cause)
        for index, label in enumerate(side.labels or []):
            if label and len(label) > settings.max_label_length:
                raise InputError(
                    f"{key}.labels.{index}", f"over the limit of {settings.max_label_length} characters"
                )
    for key, side in sides.items():
        check_side(side, decode_image(side.image, f"{key}.image", settings.max_image_pixels).size, key)


def _check_json_shape(text: bytes, field: str, settings: Settings) -> None:
    """Parsed JSON can take a hundred times its size in memory, so its structure is measured first."""
    most_marks = 64 * settings.max_points + 1024
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    pieces = unescaped.split(b'"', most_marks)
    not_marks = bytes(byte for byte in range(256) if byte not in b"[]{},")
    marks = np.frombuffer(b"".join(pieces[::2]).translate(None, not_marks)[:most_marks], np.uint8)
    depth = np.cumsum(np.isin(marks, list(b"[{")).astype(int) - np.isin(marks, list(b"]}")))
    if depth.max(initial=0) > settings.max_json_depth:
        raise InputError(field, f"the JSON is nested deeper than the limit of {settings.max_json_depth}")
    if max(len(marks), len(pieces)) >= most_marks:
        raise InputError(
            field, f"the JSON holds too many values; the limit is {settings.max_points} points a side"
        )
