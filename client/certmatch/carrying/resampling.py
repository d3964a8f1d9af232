"""Pixels, laid into another frame."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

from certmatch.carrying.mapping import Mapping, Move
from certmatch.tiffs import lacks_data

STRIP_PIXELS = 2**15  # whose arrays then stay in a CPU's cache
MOST_SAMPLES = 8  # along each side of a pixel, where the target is the coarser


@dataclass(frozen=True)
class Plane:
    values: np.ndarray  # (height, width, samples)
    is_labels: bool
    no_data: float | None  # what stands for none, beside NaN
    fill: float  # where the source has no data
    hidden: np.ndarray | None = None  # (height, width): pixels whose values say nothing

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.ascontiguousarray(self.values))


def resampled(planes: list[Plane], mapping: Mapping) -> tuple[list[np.ndarray], np.ndarray]:
    """Each at the target's size and in its own type, and which of those pixels (height, width) it covers.

    A label is the nearest pixel's. The rest is bilinear, since a measurement should not overshoot.
    """
    (width, height), back = mapping.target, mapping.reversed().for_pixels()
    laid = [np.full((height, width, one.values.shape[2]), one.fill, one.values.dtype) for one in planes]
    covered, count = np.zeros((height, width), bool), int(np.clip(1.01 / mapping.zoom, 1, MOST_SAMPLES))
    offsets = [*product((np.arange(count) + 0.5) / count - 0.5, repeat=2)]

    def lay(rows: slice) -> None:
        centres = _centres(rows, mapping)
        places = back(centres)
        x, y = places[..., 0], places[..., 1]
        covered[rows] = is_in = (x >= 0) & (x < mapping.source[0]) & (y >= 0) & (y < mapping.source[1])
        chosen = np.flatnonzero(is_in)
        x, y = x.ravel().take(chosen), y.ravel().take(chosen)
        nearest = y.astype(int) * mapping.source[0] + x.astype(int)
        if all(one.is_labels for one in planes):
            taps = []
        elif count == 1:
            taps = _taps(x, y, mapping)
        else:
            around = (np.nan_to_num(back(centres[is_in] + one)) for one in offsets)
            taps = [
                (at, weight / count**2)
                for one in around
                for at, weight in _taps(one[:, 0], one[:, 1], mapping)
            ]
        for plane, out in zip(planes, laid, strict=True):
            out[rows].reshape(-1, out.shape[2])[chosen] = _values_of(plane, nearest, taps)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lay, _strips(mapping)))
    return laid, covered


def displacements(mapping: Mapping) -> np.ndarray:
    """(height, width, 2) of float32: from each of the target's pixels to the source's place that it shows."""
    back: Move = mapping.reversed().for_pixels()
    strips = (_centres(rows, mapping) for rows in _strips(mapping))
    return np.concatenate([(back(centres) - centres).astype(np.float32) for centres in strips])


def _strips(mapping: Mapping) -> Iterator[slice]:
    height, rows = mapping.target[1], max(STRIP_PIXELS // mapping.target[0], 1)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def _centres(rows: slice, mapping: Mapping) -> np.ndarray:
    return np.stack(np.meshgrid(np.arange(mapping.target[0]) + 0.5, np.r_[rows] + 0.5), axis=2)


def _taps(x: np.ndarray, y: np.ndarray, mapping: Mapping) -> list[tuple[np.ndarray, np.ndarray]]:
    """The four pixels around each place, as indices (k,) and weights (k, 1)."""
    sides = []
    for places, size, stride in zip((x, y), mapping.source, (1, mapping.source[0]), strict=True):
        places = (places - 0.5).clip(0, size - 1)
        before = places.astype(int)
        share = (places - before).astype(np.float32)[:, None]
        sides.append([(before * stride, 1 - share), (np.minimum(before + 1, size - 1) * stride, share)])
    return [(i + j, across * down) for (i, across), (j, down) in product(*sides)]


def _values_of(plane: Plane, nearest: np.ndarray, taps: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """(k, samples). A neighbour with no data counts as the nearest pixel does."""
    flat = plane.values.reshape(-1, plane.values.shape[2])
    own, is_float = flat.take(nearest, axis=0), flat.dtype.kind == "f"
    if plane.is_labels:
        return own
    may_lack = is_float or plane.no_data is not None
    # Differences keep the digits of values with a large offset.
    base = own.astype(np.result_type(flat, np.float32))
    change = np.zeros_like(base)
    with np.errstate(all="ignore"):
        for indices, weights in taps:
            other = flat.take(indices, axis=0)
            other = np.where(lacks_data(other, plane.no_data), own, other) if may_lack else other
            if plane.hidden is not None:
                other = np.where(plane.hidden.take(indices)[:, None], own, other)
            change += (other - base) * weights
        mixed = (base + change if is_float else np.rint(base + change)).astype(flat.dtype)
    return (
        np.where(lacks_data(own, plane.no_data) | lacks_data(mixed, plane.no_data), own, mixed)
        if may_lack
        else mixed
    )
