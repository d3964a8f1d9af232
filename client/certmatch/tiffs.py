"""Which pictures of a TIFF are the image, and the one of them that a job sees."""

import io
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from certmatch.deep_images import in_8_bits

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, YCBCR = 0, 1, 2, 3, 6
JPEG, PREMULTIPLIED = 7, 1  # a compression, and a kind of extra sample
GDAL_NODATA = 42113
FIRST_PAGES = 8  # previews come no later


@dataclass(frozen=True)
class TiffPage:
    """Its header is read, and its pixels are not yet."""

    page: Any
    mask: Any = None  # another page, which is 0 where this has no data

    @classmethod
    def of(cls, data: bytes) -> "TiffPage | None":
        """The first at full resolution. None for another file."""
        if not data.startswith(TIFF_STARTS):
            return None
        from tifffile import TiffFile

        pages = [one.aspage() for one in islice(TiffFile(io.BytesIO(data)).pages, FIRST_PAGES)]
        if not pages:
            raise ValueError("the TIFF holds no picture, or is cut short")
        main = max(pages, key=lambda one: (not one.is_mask, one.imagewidth * one.imagelength))
        masks = (one for one in pages if one.is_mask and cls(one).size == cls(main).size and one is not main)
        return cls(main, next(masks, None))

    @property
    def is_rgb(self) -> bool:
        """Once it is decoded."""
        return self.page.photometric == RGB or (self.page.photometric, self.page.compression) == (YCBCR, JPEG)

    @property
    def holds_levels(self) -> bool:
        """Of brightness. Pillow knows how to show the rest, such as a palette or inks."""
        is_grey = self.page.photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO)
        return (
            (is_grey or self.is_rgb) and self.page.dtype is not None and np.min(self.page.bitspersample) >= 8
        )

    @property
    def size(self) -> tuple[int, int]:
        """As stored."""
        return int(self.page.imagewidth), int(self.page.imagelength)

    @property
    def orientation(self) -> int:
        return int(self.page.tags.valueof(ExifTags.Base.Orientation, 1))

    @property
    def has_alpha(self) -> bool:
        """As its last sample."""
        return any(self.page.extrasamples[-1:])

    @property
    def no_data(self) -> float | None:
        """The value that stands for none, as GDAL writes it."""
        text = self.page.tags.valueof(GDAL_NODATA)  # tifffile's own `nodata` makes the lowest float 0
        return float(text.replace(",", ".")) if text else None

    def decoded(self) -> Image.Image:
        """Its first band, or its first three, in 8 bits. It is transparent where they have no data."""
        values = self.page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, samples)
        values = np.moveaxis(values[:, 0, ..., 0], 0, -1) if len(values) > 1 else values[0, 0]
        colours = 3 if values.shape[2] - self.has_alpha >= 3 else 1
        if values.shape[2] > colours + self.has_alpha:
            values = values[..., [*range(colours), *[-1] * self.has_alpha]]
        if values.dtype == np.uint8:
            mode = ("L", "LA", "RGB", "RGBA")[values.shape[2] - 1]
            stored = "RGBa" if mode == "RGBA" and self.page.extrasamples[-1] == PREMULTIPLIED else mode
            image = Image.frombytes(mode, self.size, np.ascontiguousarray(values).data, "raw", stored)
            if self.page.photometric == WHITE_IS_ZERO:
                image = image.point([*range(255, -1, -1)] * colours + [*range(256)] * self.has_alpha)
        else:
            image = in_8_bits(values, self.page.photometric == WHITE_IS_ZERO)
        lacking = np.zeros((1, 1), bool) if self.mask is None else self.mask.asarray(maxworkers=1) == 0
        if self.no_data is not None:
            lacking = lacking | lacks_data(values[..., :colours], self.no_data).all(axis=2)
        if lacking.any():
            image = image.convert("RGBA")
            image.paste(0, mask=Image.fromarray(lacking))
        image.getexif()[ExifTags.Base.Orientation] = self.orientation
        return image


def lacks_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray((values != values) | (values == (np.nan if no_data is None else no_data)))
