"""From an image file to the 8-bit RGB picture that a person sees."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageOps

from certmatch.deep_images import deep_values, in_8_bits
from certmatch.errors import InputError
from certmatch.image_costs import check_cost, check_tiff_cost
from certmatch.tiffs import WHITE_IS_ZERO, TiffPage

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
PICTURE_NAME = re.compile(
    r"\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[pgbn]m|avif|jp[2x]|j2[kc]|hei[cf])$", re.IGNORECASE
)
HEIC = rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)"
AS_PNG = "export it as PNG or TIFF"
LOOKALIKES = {
    HEIC: "HEIC; install the extra `heic`, in the service and the client, or export it as JPEG",
    rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI": "a video or a camera's raw file; export one picture as PNG",
    rb".{128}DICM": f"DICOM; {AS_PNG}",
    rb"%PDF|%!PS|\s*(<\?xml[^>]*>\s*)?<svg": f"a drawing or a document; {AS_PNG}",
    rb"\xff\x0a|\0\0\0\x0cJXL": f"JPEG XL; {AS_PNG}",
    rb"8BPS|gimp xcf|\x76\x2f\x31\x01|SIMPLE  =|ZISRAW|\xda\xce\xbe\x0a": f"a program's own format; {AS_PNG}",
    rb"\x93NUMPY|\x89HDF|MATLAB": f"an array; {AS_PNG}",
    rb"\s*<(!(?i:doctype)|html)": "a web page; download the picture itself",
    rb"(\xef\xbb\xbf)?[\t\r\n -~]{12}": "text; check the order of the files: an image, then its keypoints",
}
QUARTER_TURNS = (5, 6, 7, 8)  # among EXIF's orientations
STRIP_PIXELS = 2**18
PREVIEW_SIZE = (700, 520)  # as much as the overlay shows of an image


def decode_image(data: bytes, field: str = "image") -> Image.Image:
    """Decode to upright RGB, with transparency laid over white."""
    return decode_with_mask(data, field)[0]


def decode_with_mask(data: bytes, field: str = "image") -> tuple[Image.Image, Image.Image | None]:
    """Also a mask, which is 0 at fully transparent pixels and 255 elsewhere. None if there are none."""
    image = _opened(data, field, None)
    with decoding(field):
        return _to_rgb(_upright(image)), _mask_of(image)


def decode_rgba(data: bytes, field: str = "image") -> Image.Image:
    image = _opened(data, field, None)
    with decoding(field):
        return _upright(image).convert("RGBA")


def decode_small(
    data: bytes, within: tuple[int, int], field: str = "image", max_pixels: int | None = None
) -> tuple[Image.Image, tuple[int, int]]:
    """The picture, shrunk to fit `within`, and its full size as displayed. It refuses what `decode_image`
    does, at less cost. With `max_pixels`, its cost is checked before any pixel is decoded."""
    image = _opened(data, field, max_pixels)
    with decoding(field):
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
    with decoding(field):
        if tiff := TiffPage.of(data):
            return tiff.size[::-1] if tiff.orientation in QUARTER_TURNS else tiff.size
        image = header_of(data, field)
        # The base method reads what the header held; PNG's own would decode the pixels.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return image.size[::-1] if orientation in QUARTER_TURNS else image.size


def as_displayed(image: Image.Image) -> Image.Image:
    """As RGB or RGBA, with the EXIF rotation applied and deep values scaled to 8 bits."""
    is_inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO
    image = _shallow(ImageOps.exif_transpose(image), is_inverted)
    if not image.has_transparency_data:
        return _to_rgb(image)
    return Image.fromarray(np.asarray(image.convert("RGBA")))  # without the file's own metadata


def _opened(data: bytes, field: str, max_pixels: int | None) -> Image.Image:
    """In 8 bits. Only a deep image, and most TIFFs, are decoded yet."""
    with decoding(field):
        if tiff := TiffPage.of(data):
            if max_pixels:
                check_tiff_cost(tiff, max_pixels, field)
            if tiff.holds_levels:
                return tiff.decoded()
        image = header_of(data, field)
        if tiff:
            image.seek(tiff.page.index)
        if max_pixels:
            check_cost(image, data, max_pixels, field)
        if (values := deep_values(image, data)) is None:
            return _shallow(image)
        shallow = in_8_bits(values)
        shallow.getexif().update(Image.Image.getexif(image))
        return shallow


def header_of(data: bytes, field: str) -> Image.Image:
    formats = FORMATS + (_heic_plug_in() if re.match(HEIC, data, re.DOTALL) else ())
    try:
        return Image.open(io.BytesIO(data), formats=formats)
    except Image.UnidentifiedImageError as error:
        seeming = (text for start, text in LOOKALIKES.items() if re.match(start, data[:1000], re.DOTALL))
        hint = next(seeming, None) if formats == FORMATS else None
        raise InputError("unknown_image_format", field, formats=formats, hint=hint) from error


@cache
def _heic_plug_in() -> tuple[str, ...]:
    with suppress(ImportError):
        from pillow_heif import register_heif_opener

        register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        return ("HEIF",)
    return ()


def _shallow(image: Image.Image, is_inverted: bool = False) -> Image.Image:
    """Pillow's own deep modes, which are all grey, in 8 bits."""
    if not image.mode.startswith(("I", "F")):
        return image
    shallow = in_8_bits(values := np.asarray(image), is_inverted)
    if "transparency" in image.info:
        shallow.putalpha(Image.fromarray(values != image.info["transparency"]))
    shallow.getexif().update(image.getexif())
    return shallow


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _to_rgb(image: Image.Image, shrunk_by: int = 1) -> Image.Image:
    """Strip by strip, since each step on a whole large image would take a copy of it."""
    rgb = Image.new("RGB", (-(-image.width // shrunk_by), -(-image.height // shrunk_by)))
    for top, strip in _strips(image, shrunk_by):
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        if strip.mode not in ("L", "RGB"):
            strip = strip.convert("RGB")
        rgb.paste(strip.reduce(shrunk_by), (0, top // shrunk_by))
    return rgb


def _mask_of(image: Image.Image) -> Image.Image | None:
    if not image.has_transparency_data:
        return None
    mask = Image.new("L", image.size)
    for top, strip in _strips(image, 1):
        mask.paste(strip.convert("RGBA").getchannel("A").point([0] + [255] * 255), (0, top))
    return mask if mask.getextrema()[0] == 0 else None


def _strips(image: Image.Image, multiple: int) -> Iterator[tuple[int, Image.Image]]:
    rows = max(STRIP_PIXELS // (image.width * multiple), 1) * multiple
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


@contextmanager
def decoding(field: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError("too_many_pixels", field) from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise InputError("damaged_image", field, cause=error) from error
