"""A whole image file in the other image's frame."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from certmatch.carrying.label_images import holds_labels
from certmatch.carrying.mapping import Mapping
from certmatch.carrying.raster_files import check_holds, format_of, write_picture, write_rasters
from certmatch.carrying.rasters import GEOREFERENCE, Raster, read_rasters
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
        if None in found and len(found) != 2:
            raise ValueError(
                "the image could be labels, which must not be blended; give --labels or --no-labels"
            )
        decided = [[True in found if kind is None else kind for kind in own] for own in kinds]
        # A picture of a few flat colours is no worse for being saved as pictures are.
        is_mask = rasters[0].photometric not in (RGB, PALETTE) and True in found
        check_holds(out, rasters, bool(are_labels) or is_mask)
        return cls(data, out, rasters, decided, left_out)

    @property
    def size(self) -> tuple[int, int]:
        return self.rasters[0].size

    def write(self, mapping: Mapping, target: bytes | None) -> list[str]:
        """With the georeference and pixel size of the `target` image. Gives notes on what was not kept."""
        first, name = self.rasters[0], format_of(self.out)
        place = read_rasters(target)[0][0] if target and name == "TIFF" else None
        is_labels = all(self.are_labels[0]) and name in ("PNG", "TIFF")
        if not is_labels and first.values.itemsize == 1 and not (first.kind and name == "TIFF"):
            picture = picture_of(self.data, mapping, all(self.are_labels[0]))
            if name == "TIFF":
                write_rasters(self.out, [_placed(Raster(np.asarray(picture), "", RGB, (2,)), place, 1)])
            else:
                write_picture(self.out, picture)
        else:
            laid = map(_laid, self.rasters, self.are_labels, [mapping] * len(self.rasters))
            write_rasters(self.out, [_placed(one, place, mapping.zoom) for one in laid])
        notes = {
            f"Only the first image was carried; the file holds {self.left_out} more.": self.left_out,
            "The output has no georeference, which only a TIFF of the target can give it.": (
                _georeference(first) and not _georeference(place)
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
    if raster.palette is not None and raster.photometric == PALETTE or part.dtype == bool:
        return True
    return stated if stated is not None else not raster.is_lossy and holds_labels(part)


def _laid(raster: Raster, are_labels: list[bool], mapping: Mapping) -> Raster:
    """Where the source has none, the value for no data is its own; or else NaN, or 0."""
    values, no_data = raster.values, raster.no_data
    is_float = values.dtype.kind == "f" and not all(are_labels)
    if no_data is not None and values.dtype.kind in "ui":
        limits = np.iinfo(values.dtype)
        no_data = no_data if limits.min <= no_data <= limits.max else None
    fill = no_data if no_data is not None else np.nan if is_float else 0
    planes = [Plane(*one, no_data, fill) for one in zip(_parts(raster), are_labels, strict=True)]
    parts, covered = resampled(planes, mapping)
    each = len(parts) // int(np.prod(values.shape[:-3]))
    stack = np.array([np.dstack(parts[start : start + each]) for start in range(0, len(parts), each)])
    if raster.has_alpha:
        stack[:, ~covered, -1] = 0
    elif no_data is None and raster.kind and not any(are_labels) and (is_float or values.all()):
        no_data = fill
    return replace(raster, values=stack.reshape(*values.shape[:-3], *stack.shape[1:]), no_data=no_data)


def _georeference(raster: Raster | None) -> list[tuple[object, ...]]:
    return [tag for tag in raster.tags if tag[0] in GEOREFERENCE] if raster else []


def _placed(raster: Raster, target: Raster | None, zoom: float) -> Raster:
    """The target's pixel size, where it states one in the same way. Otherwise its own, by the zoom."""
    metadata = raster.metadata | {
        name: float(raster.metadata[name]) / zoom for name in PIXEL_SIZES if name in raster.metadata
    }
    resolution = raster.resolution
    if resolution and resolution[:2] != (1, 1):
        resolution = resolution[0] * zoom, resolution[1] * zoom, resolution[2]
    if target and target.kind == raster.kind and target.resolution and target.resolution[:2] != (1, 1):
        resolution, metadata = (
            target.resolution,
            metadata | {k: v for k, v in target.metadata.items() if k == "unit"},
        )
    if target and target.kind == raster.kind and PIXEL_SIZES[0] in target.metadata:
        metadata = {name: one for name, one in metadata.items() if not name.startswith(PIXEL_SIZES)}
        metadata |= {name: one for name, one in target.metadata.items() if name.startswith(PIXEL_SIZES)}
    tags = [tag for tag in raster.tags if tag[0] not in GEOREFERENCE] + _georeference(target)
    return replace(raster, metadata=metadata, resolution=resolution, tags=tags)
