"""From an image file to the 8-bit RGB picture that a person sees."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps

from certmatch.errors import InputError

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")


def decode_image(data: bytes, field: str = "image", max_pixels: int | None = None) -> Image.Image:
    """Decode to upright RGB. The size is checked from the header, before any pixel is decoded."""
    with _decoding(field):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    if max_pixels is not None and image.width * image.height > max_pixels:
        size = f"{image.width} x {image.height}"
        raise InputError(field, f"{size} pixels is over the limit of {max_pixels / 1e6:g} megapixels")
    with _decoding(field):
        return as_displayed(image)


def displayed_size(data: bytes, field: str = "image") -> tuple[int, int]:
    """(width, height) after the EXIF rotation, from the header alone."""
    with _decoding(field):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        # The base method reads what the header held; PNG's own would decode the pixels.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        # Pillow turns a TIFF's size itself.
        turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    return image.size[::-1] if turned else image.size


def as_displayed(image: Image.Image) -> Image.Image:
    """Apply the EXIF rotation, scale deep grey to 8 bits, and lay transparency over white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0).clip(min=0)
    peak = float(values.max())
    # Cameras store 10, 12 or 14 bits in a 16-bit file, so the data says where white is.
    whites = (1 if image.mode == "F" else 255, 255, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1, peak)
    white = next(level for level in whites if peak <= level)
    grey = np.rint(values * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@contextmanager
def _decoding(field: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise InputError(field, "the image has too many pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(field, f"not an image in a known format ({', '.join(FORMATS)})") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise InputError(field, f"the image cannot be decoded: {error}") from error
