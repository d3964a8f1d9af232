"""Images and tables as Python programs hold them. Neither torch nor pandas is imported for that."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image

from certmatch.deep_images import in_8_bits
from certmatch.errors import invalid

CHANNELS = (1, 3, 4)


@runtime_checkable
class SupportsArray(Protocol):
    """An array, a tensor or a data frame."""

    def __array__(self) -> np.ndarray: ...


def as_numpy(source: Any) -> np.ndarray:
    """A masked array keeps its mask. A tensor may have a gradient, lie on a GPU or hold bfloat16."""
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        source = source.float() if source.is_floating_point() and source.element_size() < 4 else source
    return np.asanyarray(source)


def as_csv(source: Any) -> bytes | None:
    """Of a data frame, from pandas or Polars. One whose columns are only numbered is an array."""
    if all(isinstance(name, int) for name in getattr(source, "columns", ())):
        return None
    return str(source.to_csv() if hasattr(source, "to_csv") else source.write_csv()).encode()


def array_to_image(array: np.ndarray, field: str) -> Image.Image:
    """Grey, RGB or RGBA, with the channels first or last. What a masked array hides becomes transparent."""
    if array.dtype.kind not in "buif":
        raise invalid(field, f"an image array holds real numbers, and this one holds {array.dtype}")
    array = _channels_last(array, field)
    hidden = np.ma.getmaskarray(array).all(axis=2)
    image = _in_8_bits(np.ma.filled(array, array.min()) if not hidden.all() else np.zeros(array.shape))
    if hidden.any():
        image = image.convert("RGBA")
        image.paste(0, mask=Image.fromarray(hidden))
    return image


def _channels_last(array: np.ndarray, field: str) -> np.ndarray:
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and len(array) in CHANNELS and array.shape[2] not in CHANNELS:
        array = array.transpose(1, 2, 0)
    if not array.size:
        cause = "is empty"
    elif array.ndim == 4:
        cause = f"holds {len(array)} images; send one at a time"
    elif array.ndim != 3 or array.shape[2] not in CHANNELS:
        cause = "is not (height, width), with 1, 3 or 4 channels before or after"
    elif array.shape[1] in (2, 3) and array.shape[2] == 1:
        cause = "looks like keypoints; give an image first, and then its keypoints"
    else:
        return array
    raise invalid(field, f"an image array of shape {shape} {cause}")


def _in_8_bits(values: np.ndarray) -> Image.Image:
    """Values from 0 to 1 or to 255 are taken as they are, and others as a deep file's would be."""
    if values.shape[2] == 4 and values.dtype != np.uint8:  # alpha may be on another scale than the colours
        image, alpha = _in_8_bits(values[..., :3]), values[..., 3]
        image.putalpha(Image.fromarray(np.ceil(255.0 * alpha.clip(0) / (alpha.max() or 1)).astype(np.uint8)))
        return image
    low, high = values.min(), values.max()
    if values.dtype.kind in "fb" and low >= 0 and high <= 1:
        values = np.rint(values * 255)
    elif values.dtype != np.uint8 and (values.dtype == np.uint16 or not (low >= 0 and 2 < high <= 255)):
        return in_8_bits(values)
    levels = values if values.dtype == np.uint8 else np.rint(values).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
