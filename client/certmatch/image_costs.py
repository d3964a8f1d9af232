"""What makes a small image file costly to decode, told from its structure."""

import re
from math import prod

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TILELENGTH, TILEWIDTH, TiffImageFile

from certmatch.deep_images import DeepTiff

DEEP_BYTES_A_PIXEL = 8  # of the limit on pixels
LONGEST_SIDE = 200_000  # every row and column costs memory, however thin it is
MOST_SCANS = 50  # each is a pass over the whole picture, and encoders write about ten
MOST_RLE_PIXELS = 8_000_000  # Pillow unpacks these in Python, pixel by pixel
SPARE_TILE_PIXELS = 4096**2
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # of a JPEG, less those that have no length
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def excessive_cost(image: Image.Image, data: bytes, max_pixels: int) -> str | None:
    """Why an image that was opened from `data`, and not yet decoded, must not be."""
    tags = image.tag_v2 if isinstance(image, TiffImageFile) else {}
    tile = [int(tags.get(tag) or 1) for tag in (TILEWIDTH, TILELENGTH)]
    if cause := _excessive_size(image.size, tile, max_pixels):
        return cause
    size = f"{image.width} x {image.height} pixels"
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


def excessive_deep_cost(tiff: DeepTiff, max_pixels: int) -> str | None:
    page = tiff.page
    if cause := _excessive_size(tiff.size, [page.tilewidth or 1, page.tilelength or 1], max_pixels):
        return cause
    if page.samplesperpixel > 4 or max(page.imagedepth, page.tiledepth) > 1:
        return "it has over four channels, or is a volume; save one grey or RGB picture"
    if page.nbytes > (most := DEEP_BYTES_A_PIXEL * max_pixels):
        return (
            f"its {page.dtype} pixels unpack to over the limit of {most / 1e6:g} MB; save it in 8 or 16 bits"
        )
    return None


def _excessive_size(size: tuple[int, int], tile: list[int], max_pixels: int) -> str | None:
    pixels = f"{size[0]} x {size[1]} pixels"
    if prod(size) > max_pixels:
        return f"{pixels} is over the limit of {max_pixels / 1e6:g} megapixels"
    if max(size) > LONGEST_SIDE:
        return f"{pixels} is over the limit of {LONGEST_SIDE} on a side"
    covered = prod(-(-side // step) * step for side, step in zip(size, tile, strict=True))
    if covered > 4 * prod(size) + SPARE_TILE_PIXELS:
        return f"tiles of {tile[0]} x {tile[1]} are far larger than its {pixels}; save it with smaller ones"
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
