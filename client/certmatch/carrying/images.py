"""A whole image file in the other image's frame."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from certmatch.carrying.label_images import holds_labels
from certmatch.carrying.mapping import Mapping
from certmatch.carrying.raster_files import check_holds, format_of, write_picture, write_rasters
from certmatch.carrying.rasters import GEOREFERENCE, Raster, georeference_of, read_rasters
from certmatch.carrying.resampling import Plane, resampled
from certmatch.carrying.views import picture_of
from certmatch.tiffs import PALETTE, RGB

PIXEL_SIZES = "PhysicalSizeX", "PhysicalSizeY"  # OME's


@dataclass(frozen=True)
class CarriedImage:
    """All that can refuse it is done when it is read, so before any job runs."""

    data: bytes
    out: Path
    rasters: list[Raster]
    are_labels: list[list[bool]]  # for each raster, of each of its `_parts`
    left_out: int  # pictures of other sizes, and later frames

    @classmethod
    def read(cls, data: bytes, out: Path, are_labels: bool | None, field: str = "image") -> "CarriedImage":
        rasters, left_out = read_rasters(data, field)
        kinds = [[_holds_labels(part, one, are_labels) for part in _parts(one)] for one in rasters]
        found = {kind for own in kinds for kind in own}
        if None in found and True not in found:
            raise ValueError(
                "the image could be labels, which must not be blended; give --labels or --no-labels"
            )
        decided = [[kind is not False for kind in own] for own in kinds]
        check_holds(out, rasters, decided[0][0])
        return cls(data, out, rasters, decided, left_out)

    @property
    def size(self) -> tuple[int, int]:
        return self.rasters[0].size

    def write(self, mapping: Mapping, target: bytes | None) -> list[str]:
        """With the georeference of the `target` image. Gives notes on what was not kept."""
        first, name = self.rasters[0], format_of(self.out)
        place = georeference_of(target) if target and name == "TIFF" else []
        if not self.are_labels[0][0] and first.values.itemsize == 1 and not (first.kind and name == "TIFF"):
            picture = picture_of(self.data, mapping, False)
            if name == "TIFF":
                write_rasters(self.out, [Raster(np.asarray(picture), "", RGB, (2,), tags=place)])
            else:
                write_picture(self.out, picture)
        else:
            laid = map(_laid, self.rasters, self.are_labels, [mapping] * len(self.rasters))
            write_rasters(self.out, [_placed(one, place, mapping) for one in laid])
        notes = {
            f"Only the first image was carried; the file holds {self.left_out} more.": self.left_out,
            "ImageJ's channel names and pixel size are not translated to OME.": (
                first.kind == "imagej" and ".ome." in self.out.name.lower()
            ),
            "The output has no georeference, which only a TIFF of the target can give it.": (
                not place and any(tag[0] in GEOREFERENCE for tag in first.tags)
            ),
        }
        return [note for note, applies in notes.items() if applies]


def _parts(raster: Raster) -> list[np.ndarray]:
    """Each (height, width, samples): a plane's colours together, and its other bands apart."""
    planes, colours = (
        raster.values.reshape(-1, *raster.values.shape[-3:]),
        3 if raster.photometric == RGB else 1,
    )
    return [part for plane in planes for part in np.split(plane, range(colours, plane.shape[2]), axis=2)]


def _holds_labels(part: np.ndarray, raster: Raster, stated: bool | None) -> bool | None:
    if stated is not None:
        return stated or part.dtype == bool
    is_indexed = (
        raster.photometric == PALETTE and raster.kind != "imagej"
    )  # whose palettes only colour levels
    return is_indexed or (not raster.is_lossy and holds_labels(part))


def _laid(raster: Raster, are_labels: list[bool], mapping: Mapping) -> Raster:
    """Where the source has none, the value for no data is its own; or else NaN, or 0."""
    values, no_data = raster.values, raster.no_data
    is_float = values.dtype.kind == "f" and not all(are_labels)
    if no_data is not None and values.dtype.kind in "ui":
        limits = np.iinfo(values.dtype)
        no_data = no_data if limits.min <= no_data <= limits.max else None
    fill = no_data if no_data is not None else np.nan if is_float else 0
    hidden = None if raster.mask is None else ~raster.mask
    if raster.has_alpha and values.ndim == 3:
        hidden = values[..., -1] == 0
    planes = [Plane(*one, no_data, fill, hidden) for one in zip(_parts(raster), are_labels, strict=True)]
    parts, covered = resampled(planes, mapping)
    if raster.mask is not None:
        (mask,), _ = resampled([Plane(raster.mask[..., None], True, None, 0)], mapping)
        raster = replace(raster, mask=mask[..., 0])
    each = len(parts) // int(np.prod(values.shape[:-3]))
    stack = np.array([np.dstack(parts[start : start + each]) for start in range(0, len(parts), each)])
    if raster.has_alpha:
        stack[:, ~covered, -1] = 0
    elif (
        no_data is None
        and raster.mask is None
        and raster.kind
        and not any(are_labels)
        and (is_float or values.all())
    ):
        no_data = fill
    return replace(raster, values=stack.reshape(*values.shape[:-3], *stack.shape[1:]), no_data=no_data)


def _placed(raster: Raster, georeference: list[tuple[object, ...]], mapping: Mapping) -> Raster:
    """With the target's georeference in place of its own, and its pixel size as the transform makes it."""
    metadata, resolution = raster.metadata, raster.resolution
    if {*PIXEL_SIZES} <= metadata.keys():
        sizes = mapping.pixel_size(np.array([metadata[name] for name in PIXEL_SIZES], float))
        metadata = metadata | {
            name: size for name, size in zip(PIXEL_SIZES, sizes.tolist(), strict=True) if size
        }
    if resolution and all(resolution[:2]) and (resolution[:2] != (1, 1) or "unit" in metadata):
        width, height = mapping.pixel_size(1 / np.array(resolution[:2])).tolist()
        resolution = (1 / width, 1 / height, resolution[2]) if width and height else None
    tags = [tag for tag in raster.tags if tag[0] not in GEOREFERENCE] + georeference
    return replace(raster, metadata=metadata, resolution=resolution, tags=tags)
