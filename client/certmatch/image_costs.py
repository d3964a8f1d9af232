"""What makes a small image file costly to decode, told from its structure."""

import re
from math import prod

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from certmatch.errors import InputError
from certmatch.tiffs import TiffPage

DEEP_BYTES_A_PIXEL = 8  # of the limit on pixels
LONGEST_SIDE = 200_000  # every row and column costs memory, however thin it is
MOST_SCANS = 50  # each is a pass over the whole picture, and encoders write about ten
MOST_RLE_PIXELS = 8_000_000  # Pillow unpacks these in Python, pixel by pixel
SPARE_TILE_PIXELS = 4096**2
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # of a JPEG, less those that have no length
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def check_cost(image: Image.Image, data: bytes, max_pixels: int, field: str) -> None:
    """Of an image that was opened from `data`, and not yet decoded."""
    _check_size(image.size, [1, 1], max_pixels, field)
    is_rle = image.format == "BMP" and image.info.get("compression") in (1, 2)
    if is_rle and prod(image.size) > MOST_RLE_PIXELS:
        cause = f"it is over the limit of {MOST_RLE_PIXELS / 1e6:g} megapixels for an RLE BMP; save it as PNG"
        raise InputError("costly_image", field, cause=cause)
    if isinstance(image, JpegImageFile) and _has_too_many_scans(data):
        cause = f"the JPEG is over the limit of {MOST_SCANS} scans; save it again"
        raise InputError("costly_image", field, cause=cause)


def check_tiff_cost(tiff: TiffPage, max_pixels: int, field: str) -> None:
    page = tiff.page
    _check_size(tiff.size, [page.tilewidth or 1, page.tilelength or 1], max_pixels, field)
    if tiff.mask is not None:
        check_tiff_cost(TiffPage(tiff.mask), max_pixels, field)
    if max(page.imagedepth, page.tiledepth) > 1:
        raise InputError("too_many_channels", field)
    if page.nbytes > (most := DEEP_BYTES_A_PIXEL * max_pixels):
        cause = (
            f"its {page.dtype} pixels unpack to over the limit of {most / 1e6:g} MB; save fewer bands or bits"
        )
        raise InputError("costly_image", field, cause=cause)


def _check_size(size: tuple[int, int], tile: list[int], max_pixels: int, field: str) -> None:
    if prod(size) > max_pixels:
        raise InputError("too_many_pixels", field, size=size, limit=max_pixels)
    if max(size) > LONGEST_SIDE:
        raise InputError("over_limit", field, count=max(size), limit=LONGEST_SIDE, unit="pixels on a side")
    covered = prod(-(-side // step) * step for side, step in zip(size, tile, strict=True))
    if covered > 4 * prod(size) + SPARE_TILE_PIXELS:
        cause = f"tiles of {tile[0]} x {tile[1]} are far larger than the image; save it with smaller ones"
        raise InputError("costly_image", field, cause=cause)


def _has_too_many_scans(data: bytes) -> bool:
    """Thumbnails, and a video after the picture's end, do not count."""
    if data.count(START_OF_SCAN) <= MOST_SCANS:
        return False
    scans = at = 0
    while scans <= MOST_SCANS and (marker := MARKER.search(data, at)):
        if marker[0] == END_OF_IMAGE:
            if scans:
                break
            at = marker.end()  # of a stream of tables, which may come before the picture
            continue
        scans += marker[0] == START_OF_SCAN
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return scans > MOST_SCANS
