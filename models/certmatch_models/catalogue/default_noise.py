"""A model's searched noise."""

from dataclasses import dataclass
from math import sqrt

import numpy as np


@dataclass(frozen=True)
class DefaultNoise:
    """`sigmas`, in pixels of a 256 x 256 frame, were searched at the ascending point `counts`."""

    counts: tuple[int, ...] = ()
    sigmas: tuple[float, ...] = ()
    correlation: float = 0.0
    pixel_sigma: float = 0.25

    def sigma(self, points: int, box_extent: tuple[float, float] = (256, 256)) -> float:
        """In the box's pixels. Past the last count it shrinks as the spacing of points does."""
        scale = sqrt(box_extent[0] * box_extent[1]) / 256
        points = max(points, 1)
        if not self.counts:
            return 2.0 * scale
        between = float(np.exp(np.interp(np.log(points), np.log(self.counts), np.log(self.sigmas))))
        return between * min(1, sqrt(self.counts[-1] / points)) * scale

    @classmethod
    def fixed(cls, sigma: float, correlation: float = 0.0) -> "DefaultNoise":
        """The same sigma at every point count."""
        return cls((10**6,), (sigma,), correlation)
