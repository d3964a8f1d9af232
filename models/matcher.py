"""The protocol through which certification sees a matcher."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

UNMATCHED = -1

Box = tuple[float, float, float, float]

MatchPoints = Callable[[Tensor, Tensor], Tensor]
"""Points (batch, n, 2) and (batch, m, 2), as (x, y) in each image's pixels, to partners (batch, n).

`partners[s, i]` is the index in b of a's point i in sample s, or UNMATCHED. A sample's answer must
depend on that sample alone.
"""


@dataclass(frozen=True)
class View:
    """An upright RGB image and the box (x0, y0, x1, y1) of it to look at. It holds no keypoints."""

    image: Image.Image
    box: Box

    @classmethod
    def whole(cls, image: Image.Image) -> "View":
        return cls(image, (0, 0, image.width, image.height))

    @property
    def extent(self) -> tuple[float, float]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    def resized(self, size: int) -> Image.Image:
        return self.image.resize((size, size), Image.Resampling.BICUBIC, self.box)

    def crop(self, size: int) -> Tensor:
        """The box as RGB (3, size, size) in [0, 1]."""
        return torch.from_numpy(np.array(self.resized(size))).permute(2, 0, 1) / 255

    def to_unit(self, points: Tensor) -> Tensor:
        """Pixels (..., 2) to float32 coordinates in which the box is [0, 1] x [0, 1]."""
        return ((points - points.new_tensor(self.box[:2])) / points.new_tensor(self.extent)).float()


class Matcher(Protocol):
    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> MatchPoints:
        """Do the work that depends on the images alone."""


@runtime_checkable
class PixelMatcher(Protocol):
    """What a matcher adds in order to be certified against pixel noise."""

    crop_size: int

    def match_crops(
        self, crops_a: Tensor, crops_b: Tensor, points_a: Tensor, points_b: Tensor, allow_unmatched: bool
    ) -> Tensor:
        """RGB (batch, 3, crop_size, crop_size) and points (batch, n, 2) in the unit box, to partners."""
