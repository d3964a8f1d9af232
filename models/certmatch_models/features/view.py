from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from certmatch_models.geometry import Box

OUTLINE = 1  # pixels


@dataclass(frozen=True)
class View:
    """An upright RGB image and the box (x0, y0, x1, y1) of it to look at. It holds no keypoints."""

    image: Image.Image
    box: Box
    mask: Image.Image | None = None  # of the image's size: 0 where a pixel is no part of the picture
    is_mirrored: bool = False  # then its crops and unit coordinates run from right to left
    _resized: dict[int, Image.Image] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def whole(cls, image: Image.Image) -> "View":
        return cls(image, (0, 0, image.width, image.height))

    @property
    def extent(self) -> tuple[float, float]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which of the points (..., 2), in pixels, lie in the box."""
        return np.asarray(((points >= self.box[:2]) & (points <= self.box[2:])).all(axis=-1))

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Which of the points (k, 2) lie on the picture, or on its outline: not on transparent pixels."""
        if self.mask is None:
            return np.ones(len(points), bool)
        corners = np.floor(np.hstack([points - OUTLINE, points + OUTLINE + 1]).clip(-9, 2**20)).astype(int)
        return np.array([self.mask.crop(one).getbbox() is not None for one in corners.tolist()], bool)

    def resized(self, size: int) -> Image.Image:
        """The latest is kept, so that it can be made ahead of time."""
        if (image := self._resized.get(size)) is None:
            self._resized.clear()
            image = self._resized[size] = self.image.resize((size, size), Image.Resampling.BICUBIC, self.box)
        return ImageOps.mirror(image) if self.is_mirrored else image.copy()

    def crop(self, size: int) -> Tensor:
        """The box as RGB (3, size, size) in [0, 1]."""
        return torch.from_numpy(np.stack([*map(np.asarray, self.resized(size).split())])) / 255

    def to_unit(self, points: Tensor) -> Tensor:
        """Pixels (..., 2) to float32 coordinates in which the box is [0, 1] x [0, 1]."""
        # By plain numbers, since a tensor of them would have to be copied to the device.
        x, y = ((points[..., axis] - self.box[axis]) / self.extent[axis] for axis in (0, 1))
        return torch.stack([1 - x if self.is_mirrored else x, y], dim=-1).float()
