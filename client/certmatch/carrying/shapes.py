"""Polygons, lines and points of GeoJSON and LabelMe. All else in their documents stays as it is."""

from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from shapely.geometry import mapping as as_geojson
from shapely.geometry import shape as from_geojson

from certmatch.carrying.mapping import Mapping

GEOMETRIES = {"Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"}
DECIMALS, MOST_HALVINGS = 3, 7
STEPS = 4  # along a side of a grid's cell
OVERHANG = 1  # of the image's size; what lies further off is in some other frame


def is_geojson(document: Any) -> bool:
    entries = document if isinstance(document, list) else [document]
    kinds = GEOMETRIES | {"Feature", "FeatureCollection", "GeometryCollection"}
    return all(isinstance(one, dict) and str(one.get("type")) in kinds for one in entries)


def carried_geojson(node: Any, mapping: Mapping) -> Any:
    """Every geometry, such as QuPath's `nucleusGeometry` too."""
    if isinstance(node, list):
        return [carried_geojson(one, mapping) for one in node]
    if not isinstance(node, dict):
        return node
    if node.get("crs"):
        raise ValueError("the GeoJSON has a `crs`, so it is in map coordinates; shapes must be in pixels")
    # QuPath draws an ellipse within the bounds of what has this flag.
    kept = {name: one for name, one in node.items() if name not in ("bbox", "isEllipse")}
    if node.get("type") in GEOMETRIES:
        return kept | as_geojson(_carried(from_geojson(node), mapping))
    return {
        name: one if name == "properties" else carried_geojson(one, mapping) for name, one in kept.items()
    }


def carried_labelme(document: dict[str, Any], mapping: Mapping, image_path: str) -> dict[str, Any]:
    shapes = [_carried_shape(one, mapping) for one in document["shapes"]]
    size = dict(zip(("imageWidth", "imageHeight"), mapping.target, strict=True))
    return document | {"shapes": shapes, "imagePath": image_path, "imageData": None} | size


def _carried_shape(entry: dict[str, Any], mapping: Mapping) -> dict[str, Any]:
    """Rectangles and circles become polygons, since they do not stay what they were."""
    kind, points = entry.get("shape_type") or "polygon", np.array(entry["points"], float).reshape(-1, 2)
    if kind == "mask":
        raise ValueError(
            f"the shape {entry.get('label')!r} is a mask; export it as a label image, and carry that"
        )
    if kind in ("point", "points") or len(points) < 2:
        return entry | {
            "points": shapely.get_coordinates(_carried(shapely.multipoints(points), mapping)).tolist()
        }
    if kind in ("line", "linestrip"):
        line = shapely.get_coordinates(_carried(shapely.LineString(points), mapping)).tolist()
        return entry | {"points": line, "shape_type": "linestrip" if len(line) > 2 else kind}
    if kind == "circle":
        outline = shapely.Point(points[0]).buffer(np.linalg.norm(points[1] - points[0]))
    else:
        outline = shapely.box(*points.ravel()) if len(points) == 2 else shapely.Polygon(points)
    ring = shapely.get_coordinates(_carried(outline, mapping))[:-1]
    return entry | {"points": ring.tolist(), "shape_type": "polygon"}


def _carried(geometry: Any, mapping: Mapping) -> Any:
    """The warp is one to one, so a valid outline stays valid once its edges are short enough."""

    def moved(places: np.ndarray) -> np.ndarray:
        if not np.isfinite(landed := mapping(places[:, :2])).all():
            raise ValueError(
                "a shape reaches beyond the transform's horizon, and has no place on the other image"
            )
        return np.c_[landed.round(DECIMALS + turn), places[:, 2:]]

    def is_sound(one: Any) -> bool:
        return bool(one.is_valid and one.is_simple)

    corners, size = shapely.get_coordinates(geometry), np.array(mapping.source)
    if not (is_near := (np.abs(corners - size / 2) <= (0.5 + OVERHANG) * size).all(axis=1)).all():
        place = "({:g}, {:g}) lies far off the {} x {} image".format(*corners[is_near.argmin()], *size)
        raise ValueError(f"{place}; shapes must be in its pixels, or in those of a larger copy with --scale")
    for turn in range(MOST_HALVINGS):
        fine = geometry
        with suppress(shapely.errors.GEOSException):  # a part has no length, as after a stray double click
            fine = shapely.segmentize(geometry, mapping.cell / STEPS / 2**turn) if mapping.cell else geometry
        carried = shapely.transform(fine, moved, include_z=geometry.has_z)
        if is_sound(carried) or not is_sound(geometry):
            return carried
    # Parts that only touch may still overlap by a hair.
    return shapely.make_valid(carried, method="structure", keep_collapsed=False)
