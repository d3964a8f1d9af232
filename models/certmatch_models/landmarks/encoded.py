"""An object's picture, what the backbone makes of one frame of it, and a template's two frames."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.pose import FLIP, resampled
from certmatch_models.features.view import View
from certmatch_models.landmarks.frame import Frame
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.pair.canvas import REDUCING_GAP
from certmatch_models.yielding import yield_point

CROP_SIZE, MOST_SIZE = 336, 1344  # pixels: of the backbone's input, and of a box's longer side
LEVELS = (84, 168, 336, 672)  # a frame's longer side in the pyramid
SUMMARY_SIDE = 6  # cells


@dataclass(frozen=True)
class Picture:
    """What is in an object's box."""

    frame: Frame
    crop: Tensor  # (3, CROP_SIZE, CROP_SIZE) in [0, 1]
    image: Image.Image  # at no more than MOST_SIZE

    @classmethod
    def of(cls, view: View) -> "Picture":
        yield_point()
        frame = Frame.of(view.box)
        size = np.maximum(np.rint(frame.extent * min(MOST_SIZE / frame.size, 1)), 2).astype(int)
        image = view.image.resize(size.tolist(), Image.Resampling.BICUBIC, view.box, REDUCING_GAP)
        if view.is_mirrored:
            frame, image = Frame(frame.matrix @ FLIP), image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return cls(frame, view.crop(CROP_SIZE), image)

    def crop_of(self, frame: Frame) -> Tensor:
        """(1, 3, CROP_SIZE, CROP_SIZE) in [0, 1]."""
        if (frame.matrix == self.frame.matrix).all():
            return self.crop[None]
        colours = torch.from_numpy(np.array(self.image)).permute(2, 0, 1)
        return resampled(colours, frame.within(self.frame)[None], CROP_SIZE) / 255

    def pyramid_for(self, frame: Frame, device: torch.device) -> "Pyramid":
        grey, levels = self.image.convert("L"), []
        for level in (2 * LEVELS[-1], *LEVELS[::-1]):
            size = np.clip(np.rint(self.frame.extent * level / frame.size), 2, grey.size).astype(int)
            grey = grey.resize(size.tolist(), Image.Resampling.BICUBIC)
            levels.append(torch.from_numpy(np.array(grey)).to(device))
        return Pyramid(self.frame, levels[::-1])


@dataclass(frozen=True)
class Pyramid:
    frame: Frame  # of its box, which each level shows
    levels: list[Tensor]  # grey (height, width) of uint8: for each of `LEVELS`, and for twice the last


@dataclass(frozen=True)
class Encoded:
    """One frame of a picture. The larger maps are float16, so that many are cheap to keep."""

    frame: Frame
    features: Tensor  # (cells, channels): every layer at unit length, less the mean cell
    deepest: Tensor  # (side, side, channels)
    descriptors: Tensor  # (side, side, width), of which the first channels are the deepest, smoothed
    summary: Tensor  # a unit vector, by which the most similar templates are found

    def similarity(self, other: "Encoded") -> float:
        return float(self.summary @ other.summary)


@dataclass(frozen=True)
class Encoder:
    backbone: Backbone
    network: PartDescriptors

    def __call__(self, picture: Picture, frame: Frame) -> Encoded:
        return self.of_maps(self.backbone.cached_in_memory(picture.crop_of(frame)), frame)

    def of_maps(self, maps: Tensor, frame: Frame) -> Encoded:
        """The backbone's (1, side, side, channels)."""
        layers, deepest = (
            maps.flatten(0, 2).split(list(self.backbone.spec.widths), dim=1),
            self.backbone.deepest(maps)[0],
        )
        features = torch.cat([functional.normalize(one, dim=1) for one in layers], dim=1)
        pooled = functional.adaptive_avg_pool2d(deepest.permute(2, 0, 1), SUMMARY_SIDE)
        summary = functional.normalize(pooled, dim=0).flatten() / SUMMARY_SIDE
        return Encoded(
            frame, (features - features.mean(dim=0)).half(), deepest.half(), self.network(maps)[0], summary
        )


@dataclass(frozen=True)
class Labelled:
    """One frame of a picture, with its landmarks."""

    image: Encoded
    points: np.ndarray  # (k, 2) in the unit box, with NaN for a missing one


@dataclass(frozen=True, eq=False)
class Template:
    """It holds no picture. Both of its frames stand like those of the other templates."""

    whole: Encoded
    close: Encoded  # around its landmarks
    pyramid: Pyramid  # for the close frame
    points: np.ndarray  # (k, 2) in its pixels, with NaN for a missing one
    is_partial: bool = False  # it may well show the missing ones
    is_estimate: bool = False  # no person placed its points

    @property
    def has(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])

    def labelled(self, is_close: bool) -> Labelled:
        image = self.close if is_close else self.whole
        return Labelled(image, image.frame.to_unit(self.points))
