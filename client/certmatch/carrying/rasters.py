"""An image file's own values, with every plane and band, as they are displayed."""

import io
import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from certmatch.deep_images import deep_values
from certmatch.images import QUARTER_TURNS, decoding, header_of
from certmatch.tiffs import BLACK_IS_ZERO, PALETTE, RGB, TiffPage

GEOREFERENCE = 33550, 33922, 34264, 34735, 34736, 34737  # GeoTIFF's tags
ICC_PROFILE, GDAL_METADATA = 34675, 42112
UNASSOCIATED_ALPHA = 2
FLIPPED = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}  # axes, by EXIF's orientation


@dataclass(frozen=True)
class Raster:
    values: np.ndarray  # (..., height, width, samples)
    axes: str = ""  # a letter for each of the leading axes, as tifffile names them
    photometric: int = BLACK_IS_ZERO
    extra_samples: tuple[int, ...] = ()
    palette: np.ndarray | None = None  # (3, colours) in 16 bits
    no_data: float | None = None
    mask: np.ndarray | None = None  # (height, width): GDAL's, which is False where there is no data
    kind: str = ""  # a TIFF's, such as `ome` or `imagej`; empty for other files
    is_lossy: bool = False
    is_planar: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)  # OME's, ImageJ's, or a PNG's
    resolution: tuple[float, float, int] | None = None  # pixels to a unit across and down, and that unit
    tags: list[tuple[Any, ...]] = field(default_factory=list)

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[-2], self.values.shape[-3]

    @property
    def has_alpha(self) -> bool:
        return any(self.extra_samples[-1:])

    @property
    def channels(self) -> list[np.ndarray]:
        """Each (height, width). In a stack with an axis of channels, those of the first slice and time."""
        first = tuple(slice(None) if one == "C" or "C" not in self.axes else 0 for one in self.axes)
        planes = self.values[first].reshape(-1, *self.values.shape[-3:])
        return [band for plane in planes for band in np.moveaxis(plane, 2, 0)]


def read_rasters(data: bytes, field: str = "image") -> tuple[list[Raster], int]:
    """Every series of the image's size, and how many other pictures the file holds, but for previews."""
    with decoding(field):
        if (main := TiffPage.of(data)) is None:
            image = header_of(data, field)
            frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            return [_from_pillow(image, data)], frames - 1
        from tifffile import TiffFile

        file = TiffFile(io.BytesIO(data))
        pictures = [one for one in file.series if not one.keyframe.is_mask]
        own = [one for one in pictures if TiffPage(one.keyframe).size == main.size]
        others = sum(
            not one.keyframe.is_reduced for one in pictures if TiffPage(one.keyframe).size != main.size
        )
        first, *rest = (_from_series(one, file, file.series.index(one)) for one in own)
        if main.mask is not None:
            first = replace(
                first, mask=_upright(main.mask.asarray()[..., None], main.orientation)[..., 0] > 0
            )
        return [first, *rest], others


def _from_series(series: Any, file: Any, index: int) -> Raster:
    page, values = TiffPage(series.keyframe), series.asarray()
    own, axes = page.page, series.axes
    # A shape that the writer stated may name the page's axes otherwise, so the page's own are taken.
    leading = [(name, count) for name, count in zip(axes, values.shape, strict=True) if count > 1]
    leading = leading[: len(leading) - sum(count > 1 for count in own.shape)]
    if np.prod([count for _, count in leading]) * own.size != values.size:
        leading = [("Q", values.size // own.size)]
    planes, depth, height, width, samples = own.shaped
    values = values.reshape(
        *(count for _, count in leading), *[depth] * (depth > 1), planes, height, width, samples
    )
    values = np.moveaxis(values[..., 0], -3, -1) if planes > 1 else values[..., 0, :, :, :]
    return Raster(
        _upright(values, page.orientation),
        "".join(name for name, _ in leading) + "Z" * (depth > 1),
        RGB if page.is_rgb else own.photometric,
        own.extrasamples,
        own.colormap,
        page.no_data,
        kind=series.kind,
        is_planar=planes > 1,
        metadata=_metadata(file, series.kind, index),
        resolution=(*own.resolution, own.resolutionunit) if "XResolution" in own.tags else None,
        tags=_tags(page, *GEOREFERENCE, ICC_PROFILE, GDAL_METADATA),
    )


def georeference_of(data: bytes) -> list[tuple[Any, ...]]:
    """From the header alone."""
    return _tags(page, *GEOREFERENCE) if (page := TiffPage.of(data)) else []


def _tags(page: TiffPage, *codes: int) -> list[tuple[Any, ...]]:
    """As tifffile writes them."""
    return [
        (one.code, one.dtype, one.count, _encoded(one.value), True)
        for one in page.page.tags
        if one.code in codes
    ]


def _encoded(value: Any) -> Any:
    """tifffile writes no other text than ASCII, but any bytes."""
    return value.encode() if isinstance(value, str) else value


def _metadata(file: Any, kind: str, index: int) -> dict[str, Any]:
    """What still holds for another size, in the form in which tifffile writes it."""
    if kind == "imagej":
        layout = "ImageJ", "images", "channels", "slices", "frames", "hyperstack", "ROI", "Overlays"
        kept = {name: one for name, one in file.imagej_metadata.items() if name not in layout}
        # Those in lower case stand in the description, where ImageJ escapes all but ASCII as JSON does.
        texts = [name for name, one in kept.items() if name.islower() and not str(one).isascii()]
        return kept | {name: json.dumps(kept[name])[1:-1] for name in texts}
    if kind != "ome":
        return {}
    from xml.etree.ElementTree import fromstring

    image = fromstring(file.ome_metadata).findall("{*}Image")[index]
    pixels, channels = image.findall("{*}Pixels")[0], [one.attrib for one in image.findall(".//{*}Channel")]
    for one in channels:
        one.pop("ID", None)
        one.pop("SamplesPerPixel", None)
    return {
        **{name: one for name, one in image.attrib.items() if name == "Name"},
        **{
            name: one for name, one in pixels.attrib.items() if name.startswith(("Physical", "TimeIncrement"))
        },
        "Channel": channels,
    }


def _from_pillow(image: Image.Image, data: bytes) -> Raster:
    if (values := deep_values(image, data)) is None:
        is_plain = image.mode.startswith(("1", "L", "P", "I", "F")) and image.mode != "PA"
        values = np.asarray(
            image if is_plain else image.convert("RGBA" if image.has_transparency_data else "RGB")
        )
    values = _upright(np.atleast_3d(values), image.getexif().get(ExifTags.Base.Orientation, 1))
    palette = None
    if image.mode == "P":
        colours = image.getpalette() or []
        palette = np.pad(colours, (0, 768 - len(colours))).reshape(256, 3).T.astype(np.uint16) * 257
    transparent = image.info.get("transparency")
    return Raster(
        values.astype(values.dtype.newbyteorder("="), copy=False),
        photometric=PALETTE if image.mode == "P" else RGB if values.shape[2] > 2 else BLACK_IS_ZERO,
        extra_samples=(UNASSOCIATED_ALPHA,) * (values.shape[2] in (2, 4)),
        palette=palette,
        no_data=transparent if isinstance(transparent, int) else None,
        metadata={"transparency": transparent} if isinstance(transparent, bytes) else {},
        is_lossy=image.format in ("JPEG", "MPO", "AVIF", "HEIF"),
    )


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(-3, -2) if orientation in QUARTER_TURNS else values
    return np.flip(values, tuple(axis - 3 for axis in FLIPPED.get(orientation, [])))
