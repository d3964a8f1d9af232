"""A result's transform in either direction, between the registered images or larger copies of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certmatch.grids import GridMap
from certmatch.result import Result, Transform

Size = tuple[int, int]
Move = Callable[[np.ndarray], np.ndarray]
"""Points (..., 2) of one image to the other. NaN where they have no place there."""
FINER = 8  # times a grid's own nodes, between which its inverse is interpolated
MOST_NODES = 1024  # along a side


@dataclass(frozen=True)
class Mapping:
    """From the source, which is a unless it `is_inverse`, to the target."""

    transform: Transform
    is_inverse: bool
    registered: tuple[Size, Size]  # of the source and the target
    source: Size
    target: Size

    @classmethod
    def of(cls, result: Result, is_inverse: bool = False) -> "Mapping":
        if result.transform is None:
            raise ValueError("the result has no transform")
        a, b = result.provenance.a.size, result.provenance.b.size
        sizes = (b, a) if is_inverse else (a, b)
        return cls(result.transform, is_inverse, sizes, *sizes)

    @property
    def sides(self) -> str:
        return "ba" if self.is_inverse else "ab"

    def from_size(self, size: Size) -> "Mapping":
        """For a copy of the source at that size. The target grows alike."""
        own, other = self.registered
        # A file of the other image's size is more likely from that one than a copy that is barely resized.
        if size != own and (size == other or not _is_copy(size, own)):
            hint = f"; {self.sides[1]} has that size, so check the direction" if size == other else ""
            raise ValueError(
                "this image is {} x {}, and {} was {} x {}{}".format(*size, self.sides[0], *own, hint)
            )
        return replace(self, source=size, target=_scaled(other, max(size) / max(own)))

    def scaled(self, factor: float) -> "Mapping":
        return replace(
            self, source=_scaled(self.registered[0], factor), target=_scaled(self.registered[1], factor)
        )

    def to_size(self, size: Size) -> "Mapping":
        if not _is_copy(size, own := self.registered[1]):
            raise ValueError("the target is {} x {}, and {} was {} x {}".format(*size, self.sides[1], *own))
        return replace(self, target=size)

    def reversed(self) -> "Mapping":
        return Mapping(self.transform, not self.is_inverse, self.registered[::-1], self.target, self.source)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._move(points / self._scales[0]) * self._scales[1]

    @cached_property
    def _move(self) -> Move:
        return self.transform.as_function(self.is_inverse)

    def for_pixels(self) -> Move:
        """Quick for millions of points of the source, and off by hundredths of a registered pixel."""
        if self.cell is None or not self.is_inverse:
            return self
        step = max(self.cell / FINER, max(self.source) / MOST_NODES, 2)
        x, y = (np.arange(np.ceil(side / step) + 1) * step for side in self.source)
        return GridMap(step, self(np.stack(np.meshgrid(x, y), axis=2)))

    def error_radius(self, points: np.ndarray) -> np.ndarray | None:
        """At points (k, 2) of the source, in the target's pixels. None unless it is deformable."""
        if (grid := self.transform.grid) is None:
            return None
        on_a = self(points) / self._scales[1] if self.is_inverse else points / self._scales[0]
        radii = GridMap(grid.spacing, np.array(grid.error_radius)[..., None])(on_a)[:, 0]
        return np.asarray(radii * (self.zoom * self._scales[0] if self.is_inverse else self._scales[1]).max())

    def pixel_size(self, own: np.ndarray) -> np.ndarray:
        """(2,): the width and height of the target's pixels, from those of the source's."""
        middle = np.divide(self.source, 2)
        if self.cell is not None:
            linear = np.array(self.transform.matrix)[:2, :2]
            linear = np.linalg.inv(linear) if self.is_inverse else linear
            slopes = self._scales[1][:, None] * linear / self._scales[0]
        else:
            slopes = np.nan_to_num(self(middle + np.eye(2)) - self(middle)).T
        return np.asarray(np.linalg.norm(own[:, None] * np.linalg.pinv(slopes), axis=0))

    @property
    def cell(self) -> float | None:
        """A grid's spacing, in the source's pixels."""
        if (grid := self.transform.grid) is None:
            return None
        return float(
            grid.spacing * (self._scales[1] / self.zoom if self.is_inverse else self._scales[0]).min()
        )

    @property
    def zoom(self) -> float:
        """How many of the target's pixels one of the source's typically becomes."""
        matrix, size = np.array(self.transform.matrix), self.registered[self.is_inverse]
        depth = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T * size @ matrix[2, :2] + matrix[2, 2]
        own = float(np.sqrt(abs(np.linalg.det(matrix)) / max(np.median(np.abs(depth)), 1e-6) ** 3))
        return (1 / own if self.is_inverse else own) * float(np.mean(self._scales[1] / self._scales[0]))

    @property
    def _scales(self) -> np.ndarray:
        """(2, 2): of the source and the target, across and down."""
        return np.divide([self.source, self.target], self.registered)


def _is_copy(size: Size, other: Size) -> bool:
    """Either side of the smaller may have been rounded by a pixel."""
    (width, height), (wide, high) = sorted([size, other])
    return abs(wide * height - high * width) < wide + high


def _scaled(size: Size, factor: float) -> Size:
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)
