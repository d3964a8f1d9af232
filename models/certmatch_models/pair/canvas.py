"""A view at the size at which it is analysed.

Within this package, positions on a canvas follow OpenCV: (0, 0) is the centre of the first pixel.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from certmatch_models.devices.threads import side_by_side
from certmatch_models.features.view import View
from certmatch_models.yielding import yield_point

LONGEST_SIDE = 1600
SHORTEST_SIDE = 48  # OpenCV's filters and its optical flow need some room
GRID = 24
REDUCING_GAP = 1.25  # Pillow first averages whole blocks of pixels, down to so many times the size
BLACK = 16  # grey levels


@dataclass(frozen=True)
class Canvas:
    view: View
    rgb: np.ndarray  # (height, width, 3) of uint8: the view's box
    hidden: np.ndarray  # (height, width): what is no part of the scene, and has been painted over
    device: torch.device
    sift_features: dict[int, Any] = field(default_factory=dict, init=False)  # by the size that SIFT saw

    @classmethod
    def of(cls, view: View, device: torch.device, longest: int = LONGEST_SIDE) -> "Canvas":
        shrink = min(longest / max(view.extent), 1)
        width, height = (max(round(side * shrink), SHORTEST_SIDE) for side in view.extent)
        rgb = np.array(view.image.resize((width, height), Image.Resampling.BICUBIC, view.box, REDUCING_GAP))
        canvas = cls(view, rgb, np.zeros((height, width), bool), device)
        if view.mask is None:
            return canvas
        opaque = np.asarray(view.mask.resize((width, height), Image.Resampling.BOX, view.box))
        return canvas.without(grown(opaque < 255, int(shrink != 1)))

    @classmethod
    def of_both(cls, a: View, b: View, device: torch.device, longest: int = LONGEST_SIDE) -> "Canvases":
        yield_point()
        first, second = side_by_side(partial(cls.of, device=device, longest=longest), (a, b))
        return first, second

    def without(self, hidden: np.ndarray) -> "Canvas":
        """A mask of any size is stretched over it. That part is painted from around, and leaves no edge."""
        if not hidden.any():
            return self
        hidden = stretched(hidden, self.size) | self.hidden
        known = (~hidden).view(np.uint8)
        weight = cv2.pyrDown(known.astype(np.float32))
        coarse = cv2.pyrDown(cv2.copyTo(self.rgb, known).astype(np.float32))
        around = cv2.resize(cv2.convertScaleAbs(_painted(coarse, weight)), self.size)
        return replace(self, rgb=cv2.copyTo(self.rgb, known, around), hidden=hidden)

    def hides(self, points: np.ndarray) -> np.ndarray:
        """At positions (..., 2) on it."""
        x, y = np.moveaxis(points.round().clip(0, np.subtract(self.size, 1)).astype(int), -1, 0)
        return np.asarray(self.hidden[y, x])

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Which of the points (k, 2), in the image's pixels, lie in the box and on the scene."""
        return self.view.holds(points) & ~self.hides(self.from_image(points))

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    def layers(self, zoom: float) -> tuple[Tensor, np.ndarray]:
        """On the device and about so many times smaller: red, green, blue and `hidden` (4, height, width).
        Also the matrix (3, 3) that takes positions there."""
        level = round(2 * np.log2(np.clip(zoom, 1, max(self.size) / 8)))
        while len(pyramid := self._pyramid) <= level:
            finer = pyramid[max(len(pyramid) - 2, 0)]
            size = [max(round(side / 2 ** (len(pyramid) / 2)), 2) for side in self.size[::-1]]
            pyramid.append(functional.interpolate(finer[None], size, mode="bilinear")[0])
        return pyramid[level], scaling(self.size, (pyramid[level].shape[2], pyramid[level].shape[1]))

    @cached_property
    def _pyramid(self) -> list[Tensor]:
        """As far as it was needed. Two levels halve the size."""
        return [on_device(np.stack([*cv2.split(self.rgb), self.hidden]), self.device)]

    @property
    def size(self) -> tuple[int, int]:
        return self.rgb.shape[1], self.rgb.shape[0]

    @property
    def pixel(self) -> np.ndarray:
        """The width and height of one of its pixels, in the image's."""
        return np.array(self.view.extent) / self.size

    @property
    def matrix(self) -> np.ndarray:
        """(3, 3): `to_image`."""
        origin, right, below = self.to_image(np.array([[0, 0], [1, 0], [0, 1]]))
        return np.vstack([np.column_stack([right - origin, below - origin, origin]), [0, 0, 1]])

    @property
    def grid(self) -> np.ndarray:
        """Positions (k, 2), evenly spread over it."""
        return (np.mgrid[:GRID, :GRID].reshape(2, -1).T + 0.5) / GRID * self.size - 0.5

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self.pixel + self.view.box[:2]

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.view.box[:2]) / self.pixel - 0.5


Canvases = tuple[Canvas, Canvas]


def on_device(pixels: np.ndarray, device: torch.device) -> Tensor:
    """As float32. They travel as bytes."""
    return torch.from_numpy(pixels).to(device).float()


def _painted(sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weighted sums of pixels (height, width, 3) to their means, or a coarser copy's where there are none."""
    means, is_known = sums / (weight[..., None] + 1e-9), (weight > 0.01).view(np.uint8)
    if is_known.all() or is_known.size == 1:
        return means
    coarse = _painted(cv2.pyrDown(cv2.copyTo(means, is_known)), cv2.pyrDown(is_known.astype(np.float32)))
    return cv2.copyTo(means, is_known, cv2.resize(coarse, weight.shape[::-1]))


def within_frame(rgb: np.ndarray) -> np.ndarray:
    """Not the black around a fundus photograph or a rotated image, whose rim would outweigh all within."""
    dark = cv2.inRange(rgb, (0,) * 3, (BLACK - 1,) * 3)
    regions = cv2.connectedComponents(np.pad(dark, 1, constant_values=1))[1]
    within = regions[1:-1, 1:-1] != regions[0, 0]
    return within if within.mean() > 0.5 else np.ones_like(within)


def grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def stretched(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """To that (width, height)."""
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def shrunk(pixels: np.ndarray, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (height, width, ...) at that size or less, and the matrix (3, 3) that takes positions there."""
    size = np.array(pixels.shape[1::-1])
    smaller = np.maximum(np.rint(size * min(longest / size.max(), 1)), 8).astype(int)
    return cv2.resize(pixels, smaller.tolist(), interpolation=cv2.INTER_AREA), scaling(size, smaller)


def scaling(size: np.ndarray | tuple[int, int], other: np.ndarray | tuple[int, int]) -> np.ndarray:
    """(3, 3): from positions in a picture of one (width, height) to those in the same picture at another."""
    x, y = np.divide(other, size)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def warped(pixels: np.ndarray, source: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A picture of that (width, height), whose positions `source` (3, 3) takes into the pixels, and which of
    it lies within them. The pixels are shrunk first where the picture is coarser."""
    zoom = zoom_at(source, np.array([size]) / 2)[0]
    if 1.2 < zoom < np.inf:
        pixels, to_smaller = shrunk(pixels, max(pixels.shape[:2]) / zoom)
        source = to_smaller @ source
    flags, everywhere = cv2.WARP_INVERSE_MAP, np.ones(pixels.shape[:2], np.uint8)
    picture = cv2.warpPerspective(pixels, source, size, None, flags | cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    return picture, cv2.warpPerspective(everywhere, source, size, flags=flags | cv2.INTER_NEAREST)


def zoom_at(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How much it magnifies lengths at each of the points (k, 2)."""
    return np.sqrt(np.abs(np.linalg.det(homography) / (points @ homography[2, :2] + homography[2, 2]) ** 3))
