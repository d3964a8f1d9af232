"""One side of a request, from whatever a caller has at hand."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import ValidationError

from certmatch.errors import InputError
from certmatch.images import as_displayed, displayed_size
from certmatch.keypoints import read_keypoints
from certmatch.keypoints.documents import objects_in
from certmatch.keypoints.objects import Keypoints, from_array
from certmatch.request import JobRequest, Side, UploadOptions, UploadSide, first_input_error

ImageSource = str | PathLike[str] | bytes | Image.Image | np.ndarray
KeypointSource = str | PathLike[str] | bytes | np.ndarray | list[Any] | tuple[Any, ...]


def build_request(
    image_a: ImageSource,
    keypoints_a: KeypointSource,
    image_b: ImageSource,
    keypoints_b: KeypointSource,
    **options: Any,
) -> JobRequest:
    """`options` are those of the upload route."""
    try:
        chosen = UploadOptions(**options)
    except ValidationError as error:
        raise first_input_error(error, "options") from None
    sides = {
        key: side_from_file(_image_file(image, key), _keypoints(keypoints, extra.object, key), extra, key)
        for key, image, keypoints, extra in (
            ("a", image_a, keypoints_a, chosen.a),
            ("b", image_b, keypoints_b, chosen.b),
        )
    }
    return JobRequest(**dict(chosen) | sides)


def side_from_file(image: bytes, found: Keypoints, extra: UploadSide, key: str) -> Side:
    """The caller's own box and labels go before the file's."""
    if found.image_size and found.image_size != (size := displayed_size(image, f"{key}.image")):
        cause = "the file was labelled on a {} x {} image, and this one is {} x {} as displayed"
        raise InputError(f"{key}.keypoints", cause.format(*found.image_size, *size))
    try:
        return Side(
            image=image,
            keypoints=found.points,
            labels=extra.labels or found.labels,
            box=extra.box or found.box,
        )
    except ValidationError as error:
        inner = first_input_error(error)
        raise InputError(f"{key}.{inner.field}", inner.cause) from None


def _image_file(image: ImageSource, key: str) -> bytes:
    if isinstance(image, np.ndarray):
        image = _array_to_image(image, f"{key}.image")
    if isinstance(image, Image.Image):
        buffer = io.BytesIO()
        as_displayed(image).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
    return image if isinstance(image, bytes) else Path(image).read_bytes()


def _array_to_image(array: np.ndarray, field: str) -> Image.Image:
    """(height, width) or (height, width, 1, 3 or 4), in RGB order; floats are in [0, 1]."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind in "fb" and array.size and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    grey = array.ndim == 2 and array.dtype in (np.uint8, np.uint16)
    if not grey and not (array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype == np.uint8):
        expected = "(height, width) or (height, width, 3), as uint8 or as floats in [0, 1]"
        raise InputError(field, f"an image array is {expected}; this is {array.shape} of {array.dtype}")
    return Image.fromarray(array)


def _keypoints(source: KeypointSource, choice: int | None, key: str) -> Keypoints:
    field = f"{key}.keypoints"
    if isinstance(source, str | PathLike | bytes):
        return read_keypoints(
            source if isinstance(source, bytes) else Path(source).read_bytes(), choice, field
        )
    try:
        if not isinstance(source, list | tuple):
            return from_array(np.asarray(source))
        # OpenCV's KeyPoint keeps its position in `pt`.
        return objects_in([np.asarray(getattr(item, "pt", item)).tolist() for item in source])[0]
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(field, str(error)) from error
