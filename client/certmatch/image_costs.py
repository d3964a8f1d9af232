"""What makes a small image file costly to decode, told from its structure."""

import re
from math import prod

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TILELENGTH, TILEWIDTH, TiffImageFile

LONGEST_SIDE = 200_000  # every row and column costs memory, however thin it is
MOST_SCANS = 50  # each is a pass over the whole picture, and encoders write about ten
MOST_RLE_PIXELS = 8_000_000  # Pillow unpacks these in Python, pixel by pixel
SPARE_TILE_PIXELS = 4096**2
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # of a JPEG, less those that have no length
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def excessive_cost(image: Image.Image, data: bytes, max_pixels: int) -> str | None:
    """Why an image that was opened from `data`, and not yet decoded, must not be."""
    size = f"{image.width} x {image.height} pixels"
    if prod(image.size) > max_pixels:
        return f"{size} is over the limit of {max_pixels / 1e6:g} megapixels"
    if max(image.size) > LONGEST_SIDE:
        return f"{size} is over the limit of {LONGEST_SIDE} on a side"
    if isinstance(image, TiffImageFile):
        tile = [int(image.tag_v2.get(tag) or 1) for tag in (TILEWIDTH, TILELENGTH)]
        covered = prod(-(-side // step) * step for side, step in zip(image.size, tile, strict=True))
        if covered > 4 * prod(image.size) + SPARE_TILE_PIXELS:
            return f"tiles of {tile[0]} x {tile[1]} are far larger than its {size}; save it with smaller ones"
    if (
        image.format == "BMP"
        and image.info.get("compression") in (1, 2)
        and prod(image.size) > MOST_RLE_PIXELS
    ):
        return (
            f"{size} is over the limit of {MOST_RLE_PIXELS / 1e6:g} megapixels for an RLE BMP; save it as PNG"
        )
    if isinstance(image, JpegImageFile) and _has_too_many_scans(data):
        return f"the JPEG is over the limit of {MOST_SCANS} scans; save it again"
    return None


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
