"""Writing rasters, and a displacement field. A file is whole, or is left as it was."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from certmatch.carrying.rasters import Raster, read_rasters
from certmatch.errors import invalid
from certmatch.outputs import replacing_bytes
from certmatch.tiffs import GDAL_NODATA, PALETTE, RGB

FIELD_ENDINGS = ".npy", ".mha", ".tif", ".tiff"
MOST_CLASSIC_BYTES = 2**32 - 2**26  # beyond which it must be a BigTIFF
MASK = 4  # among a TIFF's kinds of page
FAR_OFF = 1e6  # pixels: the displacement of what has no place, since no library takes NaN for that


def format_of(path: Path) -> str:
    if (name := Image.registered_extensions().get(path.suffix.lower())) not in (
        "PNG",
        "TIFF",
        "JPEG",
        "WEBP",
    ):
        raise ValueError(f"{path} must end in .png, .tif, .jpg or .webp")
    return str(name)


def check_holds(path: Path, rasters: list[Raster], has_labels: bool) -> None:
    """That the format which its name asks for loses no plane, band or digit."""
    first, name = rasters[0], format_of(path)
    values, is_png = first.values, name == "PNG"
    bands = (3 if first.photometric == RGB else 1) + first.has_alpha
    losses = {
        "several planes": len(rasters) > 1 or values.ndim > 3,
        f"{values.shape[-1]} bands": values.shape[-1] > bands,
        f"pixels of {values.dtype.name}": values.dtype.name not in ("bool", "uint8", *["uint16"] * is_png),
        "labels (or else give --no-labels)": has_labels and not is_png,
    }
    if name != "TIFF" and (lost := [what for what, applies in losses.items() if applies]):
        raise ValueError(f"the image has {lost[0]}, which {path} would lose; let it end in .tif")


def write_rasters(path: Path, rasters: list[Raster]) -> None:
    with replacing_bytes(path) as file:
        if format_of(path) == "TIFF":
            _write_tiff(file, rasters, ".ome." in path.name.lower())
        else:
            _write_picture(file, rasters[0], format_of(path))


def write_picture(path: Path, image: Image.Image) -> None:
    with replacing_bytes(path) as file:
        (image.convert("RGB") if format_of(path) == "JPEG" else image).save(
            file, format_of(path), lossless=True
        )


def write_field(path: Path, field: np.ndarray) -> None:
    """(height, width, 2) of float32."""
    field, ending = np.nan_to_num(field, nan=FAR_OFF), path.suffix.lower()
    with replacing_bytes(path) as file:
        if ending == ".npy":
            np.save(file, field)
        elif ending == ".mha":
            header = {"ObjectType": "Image", "NDims": 2, "DimSize": f"{field.shape[1]} {len(field)}"}
            header |= {"BinaryData": True, "BinaryDataByteOrderMSB": False, "ElementNumberOfChannels": 2}
            header |= {"ElementType": "MET_DOUBLE", "ElementDataFile": "LOCAL"}
            file.write("".join(f"{name} = {one}\n" for name, one in header.items()).encode())
            file.write(field.astype("<f8").data)
        else:
            _write_tiff(file, [Raster(field, extra_samples=(0,))])


def one_channel(data: bytes, channel: int, key: str) -> bytes:
    """A TIFF of that channel alone, with the image's transparency."""
    found = [(band, one) for one in read_rasters(data, f"{key}.image")[0] for band in one.channels]
    if channel >= len(found):
        raise invalid(f"{key}.channel", f"the image's channels are numbered from 0 to {len(found) - 1}")
    band, raster = found[channel]
    values = np.dstack([band, *raster.channels[-1:] * raster.has_alpha])
    extra = raster.extra_samples[-1:] * raster.has_alpha
    _write_tiff(
        file := io.BytesIO(), [Raster(values, extra_samples=extra, no_data=raster.no_data, mask=raster.mask)]
    )
    return file.getvalue()


def _write_tiff(file: BinaryIO, rasters: list[Raster], is_named_ome: bool = False) -> None:
    from tifffile import TiffWriter

    is_ome = is_named_ome or rasters[0].kind == "ome"
    is_imagej = rasters[0].kind == "imagej" and not is_ome
    is_big = sum(one.values.nbytes for one in rasters) > MOST_CLASSIC_BYTES and not is_imagej
    with TiffWriter(file, bigtiff=is_big, imagej=is_imagej, ome=is_ome) as writer:
        for one in rasters:
            values, axes, layout = one.values, f"{one.axes}YXS", "contig"
            if values.shape[-1] == 1:
                values, axes = values[..., 0], axes[:-1]
            elif one.is_planar:
                values, axes, layout = np.moveaxis(values, -1, -3), f"{one.axes}SYX", "separate"
            options: dict[str, Any] = (
                {} if is_imagej else {"compression": "zlib", "compressionargs": {"level": 1}}
            )
            if one.resolution:
                options |= {"resolution": one.resolution[:2], "resolutionunit": one.resolution[2]}
            no_data = [] if one.no_data is None else [(GDAL_NODATA, "s", 0, f"{one.no_data:.17g}", True)]
            is_named = not (is_ome and set(one.axes) - set("TZC"))
            writer.write(
                values,
                photometric=None if is_imagej and one.photometric == PALETTE else one.photometric,
                planarconfig=layout if "S" in axes else None,
                extrasamples=one.extra_samples or None,
                colormap=one.palette,
                metadata=(one.metadata if one.kind == ("ome" if is_ome else "imagej") else {})
                | ({"axes": axes} if is_named else {}),
                extratags=one.tags + no_data,
                **options,
            )
            if one.mask is not None:
                writer.write(one.mask, photometric="mask", subfiletype=MASK, compression="zlib")


def _write_picture(file: BinaryIO, raster: Raster, name: str) -> None:
    values = raster.values[..., 0] if raster.values.shape[2] == 1 else raster.values
    if values.ndim == 3 and values.dtype == np.uint16:
        from imagecodecs import png_encode

        file.write(png_encode(np.ascontiguousarray(values)))
        return
    image = Image.fromarray(values)
    if raster.palette is not None and values.dtype == np.uint8:
        image.putpalette((raster.palette.T[:256] >> 8).astype(np.uint8).tobytes())
    if raster.no_data is not None and values.ndim == 2:
        image.info["transparency"] = int(raster.no_data)
    elif "transparency" in raster.metadata:
        image.info["transparency"] = raster.metadata["transparency"]
    image.save(file, name)
