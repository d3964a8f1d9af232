"""A data set's frozen feature maps, with the augmented copies that training draws from."""

import zlib
from dataclasses import dataclass

import numpy as np
import torch
from PIL import ImageEnhance
from torch import Tensor
from tqdm import tqdm

from certmatch_models.datasets.instances import FRAME, Instance
from certmatch_models.datasets.warps import (
    corners_by_strength,
    inside,
    random_homography,
    warp_image,
    warp_points,
)
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View

MILD_WARP = 0.4
PIXEL_NOISE_SHARE, PIXEL_NOISE_RANGE = 0.4, (0.1, 0.6)


@dataclass(frozen=True)
class Example:
    """A half-precision map (rows, columns, channels) and points (k, 2) in the unit box, NaN if absent."""

    category: str
    feature_map: Tensor
    points: np.ndarray


@dataclass(frozen=True)
class Corpus:
    """`objects` pair up within a category; each of `twins` is one image and its strongly warped copy."""

    objects: list[Example]
    twins: list[tuple[Example, Example]]


def build_corpus(
    instances: list[Instance], backbone: Backbone, images: int = 700, twins: int = 120
) -> Corpus:
    """About `images` maps: the best-labelled objects, then mildly warped or pixel-noised copies of them.

    Copies are seeded by their file, not by the run, so that every run reuses the cached features.
    """
    chosen = sorted(instances, key=lambda instance: -instance.labelled.sum())[: int(images * 0.85)]
    rounds = [(chosen[i % len(chosen)], i // len(chosen)) for i in range(images)]
    originals = np.random.default_rng(0).permutation(min(len(chosen), images))
    return Corpus(
        [_example(one, copy, backbone) for one, copy in tqdm(rounds, "features", disable=None)],
        [
            _twins(chosen[originals[i % len(chosen)]], i // len(chosen), backbone)
            for i in tqdm(range(twins), "warped features", disable=None)
        ],
    )


def _generator(instance: Instance, *key: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(f"{instance.category}/{instance.path.name}".encode()), *key])


def _example(instance: Instance, copy: int, backbone: Backbone) -> Example:
    view, points = instance.framed
    if not copy:
        return Example(instance.category, backbone.feature_map(view).half(), points / FRAME)
    rng = _generator(instance, copy)
    homography = random_homography(view.image.size, rng, MILD_WARP)
    image = ImageEnhance.Color(warp_image(view.image, homography)).enhance(rng.uniform(0, 1.5))
    crop = View.whole(image).crop(backbone.spec.crop_size)
    if rng.random() < PIXEL_NOISE_SHARE:
        crop += rng.uniform(*PIXEL_NOISE_RANGE) * torch.from_numpy(
            rng.standard_normal(crop.shape, np.float32)
        )
    points = warp_points(points, homography)
    points[~inside(points, image.size)] = np.nan
    return Example(instance.category, backbone.cached_map(crop).half(), points / FRAME)


def _twins(instance: Instance, copy: int, backbone: Backbone) -> tuple[Example, Example]:
    view, _ = instance.framed
    rng = _generator(instance, copy, 1)
    homography = random_homography(view.image.size, rng)
    points = np.vstack([corners_by_strength(view.image)[:150], rng.uniform(0, FRAME, (150, 2))])
    points = points[inside(warp_points(points, homography), view.image.size)]
    warped = View.whole(warp_image(view.image, homography))
    return (
        Example("warp", backbone.feature_map(view).half(), points / FRAME),
        Example("warp", backbone.feature_map(warped).half(), warp_points(points, homography) / FRAME),
    )
