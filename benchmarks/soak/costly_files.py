"""Small files that would cost minutes or gigabytes if they were read naively. The tests use them too."""

import io
import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image
from scipy.io import savemat

MEGABYTE = 2**20


@dataclass(frozen=True)
class Costly:
    field: str  # of the upload route
    content: Callable[[], bytes]
    cause: str  # a part of the refusal


def wide_table() -> bytes:
    return b"1,2" + b"," * 16_000 + b"\n" + b"3,4\n" * 19_999


def long_named_objects() -> bytes:
    objects = [{"id": i, "category_id": 1, "keypoints": [5, 5, 2, 9, 9, 2]} for i in range(8000)]
    return json.dumps({"categories": [{"id": 1, "name": "x" * 750_000}], "annotations": objects}).encode()


def many_labels() -> bytes:
    return b'{"points": [[5, 5], [9, 9]], "labels": [' + b"1," * 999_999 + b"1]}"


def deflated_zeros(start: bytes, megabytes: int) -> bytes:
    """After a full flush each megabyte packs to the same bytes. The stream has no end, and needs none."""
    packer = zlib.compressobj(9)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(bytes(MEGABYTE)) + packer.flush(zlib.Z_FULL_FLUSH)) * megabytes


def swelling_mat() -> bytes:
    savemat(buffer := io.BytesIO(), {"pts_coord": np.ones((2, 10))})
    header, description = buffer.getvalue()[:128], buffer.getvalue()[136:-168]
    start = struct.pack("<II", 14, len(description) + 8 + 2**30) + description + struct.pack("<II", 9, 2**30)
    packed = deflated_zeros(start, 1024)
    return header + struct.pack("<II", 15, len(packed)) + packed


def black_png(width: int, height: int, bits: int = 8) -> bytes:
    rows = deflated_zeros(b"", -(-height * (1 + -(-width * bits // 8)) // MEGABYTE))
    chunks = b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0), b"IDAT" + rows, b"IEND"
    framed = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiled_tiff(side: int = 400, tile: int = 32_768) -> bytes:
    pixels = deflated_zeros(b"", -(-(tile**2) // MEGABYTE))
    tags = {256: side, 257: side, 258: 8, 259: 8, 262: 1, 322: tile, 323: tile, 324: 8, 325: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", 9) + entries + bytes(4)


def jpeg_with_extra_scans(side: int = 8000, scans: int = 300) -> bytes:
    Image.new("L", (side, side)).save(buffer := io.BytesIO(), "JPEG", progressive=True)
    picture, end = buffer.getvalue()[:-2], buffer.getvalue()[-2:]
    return picture + picture[picture.rindex(b"\xff\xda") :] * scans + end


def run_length_bmp(side: int = 8000) -> bytes:
    """Each row has one pixel, and the rest is filled in."""
    rows, palette = b"\x01\x01\x00\x00" * side + b"\x00\x01", bytes(range(8))
    header = struct.pack("<IiiHHIIiiII", 40, side, side, 1, 8, 1, len(rows), 0, 0, 2, 0)
    return b"BM" + struct.pack("<III", 62 + len(rows), 0, 62) + header + palette + rows


REFUSED = {
    "a table with one row of 16,000 commas": Costly("keypoints_a", wide_table, "20000 points is over"),
    "8,000 objects with one long name": Costly("keypoints_a", long_named_objects, "8000 objects"),
    "a .mat that unpacks to 1 GB": Costly("keypoints_a", cache(swelling_mat), "unpacks to over 1 MB"),
    "a million labels": Costly("keypoints_a", many_labels, "1000000 labels is over"),
    "a 1 x 64,000,000 PNG": Costly("image_a", lambda: black_png(1, 64_000_000), "on a side"),
    "a TIFF with one 32,768² tile": Costly("image_a", tiled_tiff, "tiles of 32768 x 32768"),
    "a JPEG with 300 extra scans": Costly("image_a", cache(jpeg_with_extra_scans), "50 scans"),
    "an 8000² RLE BMP of 32 KB": Costly("image_a", run_length_bmp, "RLE BMP"),
    "a 900-megapixel PNG": Costly("image_a", lambda: black_png(30_000, 30_000, 1), "too many pixels"),
}
