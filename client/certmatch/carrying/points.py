"""The points of any keypoint file, carried into CSV, JSON or a NumPy array."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from certmatch.carrying.mapping import Mapping
from certmatch.keypoints.objects import Keypoints
from certmatch.outputs import replacing, replacing_bytes, write_table

DECIMALS = 3


@dataclass(frozen=True)
class CarriedPoints:
    """One object. A missing point, or one beyond the horizon, is NaN."""

    points: np.ndarray  # (n, 2) on the target
    error_radius: np.ndarray | None  # (n,) in its pixels
    labels: list[str | None] | None

    @classmethod
    def of(cls, found: Keypoints, mapping: Mapping) -> "CarriedPoints":
        starts = np.array([one or (np.nan, np.nan) for one in found.points], float).reshape(-1, 2)
        radii = mapping.error_radius(starts)
        return cls(
            mapping(starts).round(DECIMALS), radii if radii is None else radii.round(DECIMALS), found.labels
        )

    def as_json(self) -> dict[str, Any]:
        fields = {"keypoints": self.points, "error_radius": self.error_radius}
        listed = {
            name: [one.tolist() if np.isfinite(one).all() else None for one in values]
            for name, values in fields.items()
            if values is not None
        }
        return listed | ({"labels": self.labels} if self.labels else {})


def _write_csv(path: Path, objects: dict[int, CarriedPoints]) -> None:
    rows = []
    for number, one in objects.items():
        fields = one.as_json()
        for index, point in enumerate(fields["keypoints"]):
            row: dict[str, Any] = {"object": number} if len(objects) > 1 else {}
            row |= {"label": one.labels[index]} if one.labels else {"point": index}
            row |= dict(zip("xy", point or (None, None), strict=True))
            rows.append(row | {name: fields[name][index] for name in ["error_radius"] if name in fields})
    with replacing(path) as file:
        write_table(file, [*{name: None for row in rows for name in row}] or ["x", "y"], rows)


def _write_json(path: Path, objects: dict[int, CarriedPoints]) -> None:
    documents = [one.as_json() for one in objects.values()]
    with replacing(path) as file:
        json.dump(documents if len(documents) > 1 else documents[0], file)


def _write_array(path: Path, objects: dict[int, CarriedPoints]) -> None:
    if len({len(one.points) for one in objects.values()}) > 1:
        raise ValueError(
            "the objects differ in their counts of points, which no array holds; write CSV or JSON"
        )
    points = np.array([one.points for one in objects.values()])
    with replacing_bytes(path) as file:
        np.save(file, points if len(points) > 1 else points[0])


WRITERS: dict[str, Callable[[Path, dict[int, CarriedPoints]], None]] = {
    ".csv": _write_csv,
    ".json": _write_json,
    ".npy": _write_array,
}
