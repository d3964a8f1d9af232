"""A view at the size at which OpenCV works on it.

Within this package, positions on a canvas follow OpenCV: (0, 0) is the centre of the first pixel.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from certmatch_models.features.view import View

LONGEST_SIDE = 1600
SHORTEST_SIDE = 48  # OpenCV's filters and its optical flow need some room


@dataclass(frozen=True)
class Canvas:
    view: View
    rgb: np.ndarray  # (height, width, 3) of uint8: the view's box

    @classmethod
    def of(cls, view: View, longest: int = LONGEST_SIDE) -> "Canvas":
        shrink = min(longest / max(view.extent), 1)
        width, height = (max(round(side * shrink), SHORTEST_SIDE) for side in view.extent)
        return cls(view, np.asarray(view.image.resize((width, height), Image.Resampling.BICUBIC, view.box)))

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @property
    def size(self) -> tuple[int, int]:
        return self.rgb.shape[1], self.rgb.shape[0]

    @property
    def pixel(self) -> np.ndarray:
        """The width and height of one of its pixels, in the image's."""
        return np.array(self.view.extent) / self.size

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self.pixel + self.view.box[:2]

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.view.box[:2]) / self.pixel - 0.5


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
