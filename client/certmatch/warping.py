"""Image a, laid into b's frame by a result's transform."""

import io

import numpy as np
from PIL import ExifTags, Image, ImageOps

from certmatch.deep_images import DeepTiff, deep_values
from certmatch.images import decode_image, decode_with_mask
from certmatch.result import Result
from certmatch.sides import ImageSource, image_file

GDAL_NODATA = 42113  # a TIFF tag
SQUARES = 8  # along the longer side of a checkerboard


def warped(image_a: ImageSource, result: Result) -> Image.Image:
    """As RGBA of b's size, which is transparent where a has no data."""
    image, mask = decode_with_mask(image_file(image_a, "a"), "a.image")
    picture = _resampled(image, result, Image.Resampling.BICUBIC)
    picture.putalpha(_covered(mask or Image.new("L", image.size, 255), result))
    return picture


def deep_pixels(data: bytes) -> np.ndarray | None:
    """An image file's own values (height, width, channels), as stored. None if it has only 8 bits."""
    if deep := DeepTiff.of(data):
        return deep.values()
    image = Image.open(io.BytesIO(data))
    values = np.asarray(image) if image.mode.startswith(("I", "F")) else deep_values(image, data)
    return None if values is None else np.atleast_3d(values)


def warped_deep(data: bytes, result: Result) -> np.ndarray:
    """Those values in b's frame, in their own type. Where a has no data they are the value that its file
    names for that; failing that 0, or NaN for floats."""
    values = deep_pixels(data)
    assert values is not None
    deep, no_data, channels = DeepTiff.of(data), no_data_in(data), []
    exif = Image.Exif() if deep else Image.open(io.BytesIO(data)).getexif()
    orientation = deep.orientation if deep else exif.get(ExifTags.Base.Orientation, 1)
    for channel in np.moveaxis(values, 2, 0):
        known = channel[np.isfinite(channel) & (channel != no_data)]
        # Pillow has only float32, whose digits would be spent on a large offset. No value grows by this.
        offset = float(np.clip(0.0, float(known.min()), float(known.max()))) if len(known) else 0
        plane = Image.fromarray(
            np.where(channel == no_data, np.nan, channel - np.float64(offset)).astype("f4")
        )
        plane.getexif()[ExifTags.Base.Orientation] = orientation
        # Bilinear, since a measurement should not overshoot.
        resampled = _resampled(ImageOps.exif_transpose(plane), result, Image.Resampling.BILINEAR)
        channels.append(np.asarray(resampled, float) + offset)
    laid = np.dstack(channels)
    laid[np.asarray(_covered(Image.new("L", result.provenance.a.size, 255), result)) == 0] = np.nan
    if no_data is not None:
        laid[np.isnan(laid)] = no_data
    if values.dtype.kind != "f":
        laid = np.rint(np.nan_to_num(laid)).clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    return laid.astype(values.dtype.newbyteorder("="))


def no_data_in(data: bytes) -> float | None:
    """The value that a TIFF names for pixels with no data, as GDAL writes it."""
    deep = DeepTiff.of(data)
    text = deep and deep.page.tags.valueof(GDAL_NODATA)  # tifffile's own `nodata` makes the lowest float 0
    return float(text) if text else None


def blend(laid: Image.Image, image_b: bytes) -> Image.Image:
    """Half of each, so that a misfit shows as a ghost. `laid` is from `warped`."""
    return Image.composite(
        laid.convert("RGB"), decode_image(image_b), laid.getchannel("A").point(lambda one: one // 2)
    )


def checkerboard(laid: Image.Image, image_b: bytes) -> Image.Image:
    """Squares of each in turn, so that a misfit breaks the lines that cross them."""
    rows, columns = (np.arange(side) * SQUARES // max(laid.size) % 2 == 0 for side in laid.size[::-1])
    shown = Image.fromarray(np.asarray(laid.getchannel("A")) * (rows[:, None] == columns))
    return Image.composite(laid.convert("RGB"), decode_image(image_b), shown)


def _back(result: Result, size: tuple[int, int]) -> np.ndarray:
    """(3, 3) from b's pixels to those of an image of that size, which must be a."""
    if result.transform is None:
        raise ValueError("the result has no transform")
    if size != result.provenance.a.size:
        raise ValueError("this image is {} x {}, and a was {} x {}".format(*size, *result.provenance.a.size))
    return np.linalg.inv(result.transform.matrix)


def _resampled(image: Image.Image, result: Result, resampling: Image.Resampling) -> Image.Image:
    back, size = _back(result, image.size), result.provenance.b.size
    # Where b is much the coarser, single samples of a would alias.
    middle = np.array([*image.size, 2]) / 2
    factor = int(
        np.sqrt(abs(np.linalg.det(back) * (np.linalg.inv(back)[2] @ middle) ** 3)).clip(1, min(image.size))
    )
    back = np.diag([1 / factor, 1 / factor, 1]) @ back
    coefficients = (back / back[2, 2]).ravel()[:8].tolist()
    return image.reduce(factor).transform(size, Image.Transform.PERSPECTIVE, coefficients, resampling)


def _covered(mask: Image.Image, result: Result) -> Image.Image:
    """Without what lies beyond a homography's horizon, which would come back upside down."""
    covered, (across, down, constant) = (
        _resampled(mask, result, Image.Resampling.NEAREST),
        _back(result, mask.size)[2],
    )
    x, y = (np.arange(side) + 0.5 for side in covered.size)
    return Image.fromarray(np.asarray(covered) * (across * x > -(down * y + constant)[:, None]))
