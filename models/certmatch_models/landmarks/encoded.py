"""One object's box, with all that transfer needs of it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.rotation import rotated_crops, rotated_points
from certmatch_models.features.view import View
from certmatch_models.geometry import Box
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.pair.canvas import REDUCING_GAP

CROP_SIZE = 336
LEVELS = (168, 336, 672, 1344)  # the box's longer side in the pyramid
SUMMARY_SIDE = 6  # cells


@dataclass(frozen=True)
class Pose:
    """How a box is mirrored and then rotated, so as to stand like the others."""

    box: Box
    is_mirrored: bool = False
    quarters: int = 0

    @property
    def size(self) -> float:
        """The box's longer side, in pixels."""
        return float(self._extent.max())

    @property
    def shape(self) -> np.ndarray:
        """Its width and height in this pose (2,), as shares of the longer side."""
        return np.roll(self._extent, self.quarters) / self.size

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        """Pixels (k, 2) to the unit box in this pose."""
        return _rotated(self._mirrored((points - self.box[:2]) / self._extent), self.quarters)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return self._mirrored(_rotated(points, -self.quarters % 4)) * self._extent + self.box[:2]

    @property
    def _extent(self) -> np.ndarray:
        return np.subtract(self.box[2:], self.box[:2], dtype=float)

    def _mirrored(self, points: np.ndarray) -> np.ndarray:
        return points * (-1, 1) + (1, 0) if self.is_mirrored else points


@dataclass(frozen=True)
class Encoded:
    """Everything is in that pose. It holds no image, so that many are cheap to keep."""

    pose: Pose
    features: Tensor  # (cells, channels): every layer at unit length, less the mean cell
    descriptors: Tensor  # (side, side, width)
    raw_width: int  # so many of the descriptors' first channels are the backbone's
    summary: Tensor  # a unit vector, by which the most similar templates are found
    pyramid: list[Tensor]  # grey (height, width) of uint8, for the first three or four `LEVELS`

    @classmethod
    def of(cls, view: View, quarters: int, backbone: Backbone, network: PartDescriptors) -> "Encoded":
        pose = Pose(view.box, view.is_mirrored, quarters)
        maps = backbone.cached(rotated_crops(view.crop(CROP_SIZE), quarters)[None])
        layers = maps.flatten(0, 2).split(list(backbone.spec.widths), dim=1)
        features = torch.cat([functional.normalize(one, dim=1) for one in layers], dim=1)
        pooled = functional.adaptive_avg_pool2d(backbone.deepest(maps)[0].permute(2, 0, 1), SUMMARY_SIDE)
        summary = functional.normalize(pooled, dim=0).flatten() / SUMMARY_SIDE
        return cls(
            pose,
            features - features.mean(dim=0),
            network(maps)[0],
            network.raw_width,
            summary,
            [torch.from_numpy(one).to(maps.device) for one in _pyramid(view, pose)],
        )


def _pyramid(view: View, pose: Pose) -> list[np.ndarray]:
    """The last level is left out where it would only enlarge the image."""
    levels = LEVELS if pose.size > 1.5 * LEVELS[-2] else LEVELS[:-1]
    sizes = [
        tuple(np.maximum(np.rint(replace(pose, quarters=0).shape * one), 2).astype(int)) for one in levels
    ]
    finest = view.image.convert("L").resize(sizes[-1], Image.Resampling.BICUBIC, view.box, REDUCING_GAP)
    grey = (np.asarray(finest.resize(size, Image.Resampling.BICUBIC)) for size in sizes)
    return [np.rot90(one[:, ::-1] if pose.is_mirrored else one, pose.quarters).copy() for one in grey]


def _rotated(points: np.ndarray, quarters: int) -> np.ndarray:
    return rotated_points(torch.from_numpy(points), quarters).numpy()


@dataclass(frozen=True)
class Template:
    image: Encoded
    points: np.ndarray  # (k, 2) in its unit box, with NaN for a missing one
    is_partial: bool = False  # its points are corrections, and it may well show the missing ones

    @property
    def has(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])
