"""Images of more than 8 bits, signed or in floats, which Pillow refuses, cuts short or shows inverted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

JPEG_2000_SIZES, JPEG_2000_DEPTH = b"\xff\x4f\xff\x51", 42  # a marker, and the first channel's place after it
WHITES = (255, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
STRIP_VALUES, SAMPLED_VALUES = 2**20, 2**16
FAINTEST = 1 / 8  # of the way from black to white; a picture that spans less is stretched


def deep_values(image: Any, data: bytes) -> np.ndarray | None:
    """Of a PNG, JPEG 2000 or PPM file of which Pillow would keep only the top 8 bits."""
    if image.format == "PNG" and data[24] == 16 and not image.mode.startswith("I"):
        from imagecodecs import png_decode

        return png_decode(data)
    if image.format == "JPEG2000" and data[data.index(JPEG_2000_SIZES) + JPEG_2000_DEPTH] > 7:
        from imagecodecs import jpeg2k_decode

        return jpeg2k_decode(data, planar=False)
    if (
        image.format == "PPM"
        and data.startswith(b"P6")
        and (tile := image.tile[0]).args[-1:] == (WHITES[-1],)
    ):
        return np.frombuffer(data, ">u2", 3 * image.width * image.height, tile.offset).reshape(
            image.height, -1, 3
        )
    return None


def in_8_bits(values: np.ndarray, is_inverted: bool = False) -> Image.Image:
    """(height, width), or (height, width, channels), where the last of two or four channels is alpha."""
    if values.dtype.kind not in "uif":
        raise ValueError(f"its pixels are {values.dtype}; save their magnitude")
    values = values.reshape(*values.shape[:2], -1)
    colours = 3 if values.shape[2] >= 3 else 1
    black, white = _black_and_white(values[..., :colours])
    # Alpha may have fewer bits too. A band that is nowhere opaque is something else, such as infrared.
    if (opaque := float(values[..., colours:].max(initial=0))) not in (1, 2**15 - 1, 2**32 - 1, *WHITES):
        values = values[..., :colours]
    result: np.ndarray = np.empty(values.shape, np.uint8)
    for rows in _strips(values):
        strip = values[rows, :, :colours]
        if colours == 3 and values.dtype == np.uint16 and (black, white) == (0, WHITES[-1]):
            levels = (strip >> 8).astype(np.uint8)  # as Pillow has it, to the last level
        else:
            levels = _scaled(strip, black, white)
        result[rows, :, :colours] = 255 - levels if is_inverted else levels
        result[rows, :, colours:] = _scaled(values[rows, :, colours:], 0, opaque or 1)
    return Image.fromarray(result[..., 0] if result.shape[2] == 1 else result)


def _scaled(values: np.ndarray, black: float, white: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        levels = (values.astype(np.result_type(values, np.float32)) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(levels, posinf=0).clip(0, 255)).astype(np.uint8)


def _strips(values: np.ndarray) -> Iterator[slice]:
    """Each step on a whole large image would take a copy of it."""
    rows = max(STRIP_VALUES // values[0].size, 1)
    return (slice(top, top + rows) for top in range(0, len(values), rows))


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)] if values.dtype.kind == "f" else values


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    """Cameras store 10, 12 or 14 bits in 16, and floats have no scale at all, so the data must say."""
    ends = [
        (float(one.min()), float(one.max()))
        for rows in _strips(values)
        if (one := _finite(values[rows])).size
    ]
    low, high = min((one for one, _ in ends), default=0), max((one for _, one in ends), default=0)
    step = int((values.size / SAMPLED_VALUES) ** 0.5) | 1
    sample = _finite(values[::step, ::step]).astype(np.float64).ravel()
    black, white = _by_convention(low, high, values.dtype.kind, is_whole=not (sample % 1).any())
    # One hot pixel, or a value that stands for "no data", must not leave all else one colour.
    if len(inner := sample[(sample > low) & (sample < high)]):
        tail = 1 if values.dtype.kind == "f" else 0.1  # per cent; floats hold whole highlights
        dark, bright = map(float, np.percentile(inner, (tail, 100 - tail)))
        if 0 < (span := bright - dark) < FAINTEST * (white - black):
            return low if dark - low < span else dark, high if high - bright < span else bright
    return (low, high) if 0 < high - low < FAINTEST * (white - black) else (black, white)


def _by_convention(low: float, high: float, kind: str, is_whole: bool) -> tuple[float, float]:
    if low < -0.05 * high:  # less than that is noise around black
        return low, high if high > low else low + abs(low)
    whites = sorted({*WHITES, *[1] * (kind == "f"), *[2**15 - 1] * (kind == "i")})
    white = next((level for level in whites if high <= level), high)
    return 0, white if is_whole or high <= 1 or high >= 0.75 * white else high
