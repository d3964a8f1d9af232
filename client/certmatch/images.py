"""From an image file to the 8-bit RGB picture that a person sees."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps

from certmatch.errors import InputError
from certmatch.image_costs import excessive_cost

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
PICTURE_NAME = re.compile(r"\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[pgbn]m)$", re.IGNORECASE)
QUARTER_TURNS = (5, 6, 7, 8)  # among EXIF's orientations
STRIP_PIXELS = 2**18
PREVIEW_SIZE = (700, 520)  # as much as the overlay shows of an image


def decode_image(data: bytes, field: str = "image") -> Image.Image:
    """Decode to upright RGB."""
    image = _opened(data, field, None)
    with _decoding(field):
        return _to_rgb(_upright(image))


def decode_small(
    data: bytes, within: tuple[int, int], field: str = "image", max_pixels: int | None = None
) -> tuple[Image.Image, tuple[int, int]]:
    """The picture, shrunk to fit `within`, and its full size as displayed. It refuses what `decode_image`
    does, at less cost. With `max_pixels`, its cost is checked before any pixel is decoded."""
    image = _opened(data, field, max_pixels)
    with _decoding(field):
        width, height = image.size
        image.draft(None, (max(within), max(within)))  # a JPEG can be decoded at an eighth of its size
        is_drafted, stored = image.size != (width, height), image.size
        is_turned = is_drafted and image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        image = _upright(image)
        size = ((height, width) if is_turned else (width, height)) if is_drafted else image.size
        image = _to_rgb(image, shrunk_by=max(1, min(stored) // (2 * max(within))))
        image.thumbnail(within)
    return image, size


def displayed_size(data: bytes, field: str = "image") -> tuple[int, int]:
    """(width, height) after the EXIF rotation, from the header alone."""
    with _decoding(field):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        # The base method reads what the header held; PNG's own would decode the pixels.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        # Pillow turns a TIFF's size itself.
        turned = orientation in QUARTER_TURNS and image.format != "TIFF"
    return image.size[::-1] if turned else image.size


def as_displayed(image: Image.Image) -> Image.Image:
    """Apply the EXIF rotation, scale deep grey to 8 bits, and lay transparency over white."""
    return _to_rgb(ImageOps.exif_transpose(image))


def _opened(data: bytes, field: str, max_pixels: int | None) -> Image.Image:
    with _decoding(field):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        cause = max_pixels and excessive_cost(image, data, max_pixels)
    if cause:
        raise InputError(field, cause)
    return image


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _to_rgb(image: Image.Image, shrunk_by: int = 1) -> Image.Image:
    """Strip by strip, since each step on a whole large image would take a copy of it."""
    white = _white_of(image) if image.mode.startswith(("I", "F")) else None
    rgb = Image.new("RGB", (-(-image.width // shrunk_by), -(-image.height // shrunk_by)))
    for top, strip in _strips(image, shrunk_by):
        if white:
            strip = _deep_grey_to_8_bits(strip, white)
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        if strip.mode not in ("L", "RGB"):
            strip = strip.convert("RGB")
        rgb.paste(strip.reduce(shrunk_by), (0, top // shrunk_by))
    return rgb


def _strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    rows = max(STRIP_PIXELS // (image.width * multiple), 1) * multiple
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _levels(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if values.dtype.kind == "u":
        return values
    return np.nan_to_num(values.astype(np.float32), posinf=0).clip(min=0)


def _white_of(image: Image.Image) -> float:
    """Cameras store 10, 12 or 14 bits in a 16-bit file, so the data says where white is."""
    peak = max(float(_levels(strip).max()) for _, strip in _strips(image))
    whites = (1 if image.mode == "F" else 255, 255, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1, peak)
    return next(level for level in whites if peak <= level)


def _deep_grey_to_8_bits(image: Image.Image, white: float) -> Image.Image:
    values = _levels(image)
    grey = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@contextmanager
def _decoding(field: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(field, "the image has too many pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(field, f"not an image in a known format ({', '.join(FORMATS)})") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise InputError(field, f"the image cannot be decoded: {error}") from error
