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
    keypoints_a: KeypointSource | ImageSource | None = None,
    image_b: ImageSource | None = None,
    keypoints_b: KeypointSource | None = None,
    **options: Any,
) -> JobRequest:
    """Keypoints may be None, and two inputs alone are two images. `options` are those of the upload route."""
    points_a: Any = keypoints_a
    if image_b is None and keypoints_b is None:
        points_a, image_b = None, points_a
    if image_b is None or isinstance(image_b, list | tuple):
        raise InputError(
            "b.image", "missing; give two images alone, or a's image and points and then b's image"
        )
    try:
        chosen = UploadOptions(**options)
    except ValidationError as error:
        raise first_input_error(error, "options") from None
    sides = {
        key: side_from_file(_image_file(image, key), _keypoints(keypoints, extra.object, key), extra, key)
        for key, image, keypoints, extra in (
            ("a", image_a, points_a, chosen.a),
            ("b", image_b, keypoints_b, chosen.b),
        )
    }
    return JobRequest(**dict(chosen) | sides)


def side_from_file(image: bytes, found: Keypoints | None, extra: UploadSide, key: str) -> Side:
    """The caller's own box and labels go before the file's."""
    if found is None:
        if extra.object is not None:
            raise InputError(f"{key}.object", "it chooses from a keypoint file, and there is none")
        return Side(image=image, labels=extra.labels, box=extra.box)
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


def _keypoints(source: KeypointSource | None, choice: int | None, key: str) -> Keypoints | None:
    field = f"{key}.keypoints"
    if source is None:
        return None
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
