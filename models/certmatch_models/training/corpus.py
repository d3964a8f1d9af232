"""A data set's frozen feature maps, with the augmented copies that training draws from."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from PIL import ImageEnhance
from torch import Tensor
from tqdm import tqdm

from certmatch_models.catalogue.checkpoint import Preprocessing
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.view import View
from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.instances import FRAME, Instance
from certmatch_models.training.datasets.warps import corners_by_strength, random_homography, warp_image

MILD_WARP = 0.4
PIXEL_NOISE_SHARE, PIXEL_NOISE_RANGE = 0.4, (0.1, 0.6)
ROTATED_SHARE = 0.2  # with that share of pairs over a right angle apart, a class lies at any angle


@dataclass(frozen=True)
class Example:
    """A half-precision map (rows, columns, channels) and points (k, 2) in the unit box, NaN if absent."""

    category: str
    feature_map: Tensor
    points: np.ndarray
    source: Instance | None = None


@dataclass(frozen=True)
class Corpus:
    """`objects` pair up within a category; each of `twins` is one image and its strongly warped copy."""

    objects: list[Example]
    twins: list[tuple[Example, Example]]

    def only(self, kept: Callable[[Instance], bool]) -> "Corpus":
        objects = [one for one in self.objects if one.source and kept(one.source)]
        twins = [both for both in self.twins if both[0].source and kept(both[0].source)]
        return Corpus(objects, twins)


@dataclass(frozen=True)
class FeatureExtractor:
    """A backbone, looking as a model will."""

    backbone: Backbone
    preprocessing: Preprocessing = Preprocessing()

    def crop(self, view: View) -> Tensor:
        return view.crop(self.preprocessing.crop_size or self.backbone.spec.crop_size)

    def example(self, source: Instance, crop: Tensor, points: np.ndarray) -> Example:
        """A crop (3, size, size), and points (k, 2) in frame pixels."""
        feature_map = smoothed(self.backbone.cached(crop[None])[0], self.preprocessing.smoothing)
        return Example(source.kind, feature_map.half(), points / FRAME, source)


def build_corpus(
    instances: list[Instance], extractor: FeatureExtractor, images: int = 700, twins: int = 120
) -> Corpus:
    """About `images` maps: the best-labelled objects, then mildly warped or pixel-noised copies of them.

    Copies are seeded by their file, not by the run, so that every run reuses the cached features.
    """
    chosen = sorted(instances, key=lambda instance: -instance.labelled.sum())[: int(images * 0.85)]
    rounds = [(chosen[i % len(chosen)], i // len(chosen)) for i in range(images)]
    originals = np.random.default_rng(0).permutation(min(len(chosen), images))
    return Corpus(
        [_example(one, copy, extractor) for one, copy in tqdm(rounds, "features", disable=None)],
        [
            _twins(chosen[originals[i % len(chosen)]], i // len(chosen), extractor)
            for i in tqdm(range(twins), "warped features", disable=None)
        ],
    )


def rotated_corpus(instances: list[Instance], extractor: FeatureExtractor, images: int) -> Corpus:
    """At most `images` maps: objects at all four right angles, so that a wrong rotation costs little."""
    objects = []
    for instance in tqdm(instances[: max(images // 4, 1)], "features", disable=None):
        view, points = instance.framed
        for quarters in range(4):
            objects.append(extractor.example(instance, extractor.crop(view).rot90(quarters, (1, 2)), points))
            points = np.c_[points[:, 1], FRAME - points[:, 0]]
    return Corpus(objects, [])


def lie_at_any_angle(instances: list[Instance]) -> bool:
    """As things seen from above do, by their labels."""
    pairs = [(a.keypoints, b.keypoints) for a, b in pairwise(instances) if a.kind == b.kind]
    return sum(angle_between(a, b) > np.pi / 2 for a, b in pairs) > ROTATED_SHARE * len(pairs)


def angle_between(a: np.ndarray, b: np.ndarray) -> float:
    """Corresponding points (k, 2), NaN if absent, to the angle between them, from 0 to pi. It is 0 where a
    mirror fits better than any rotation, as it does for two animals that face each other."""
    both = ~np.isnan(a + b).any(axis=1)
    if both.sum() < 3:
        return 0.0
    first, second = ((side[both] - side[both].mean(axis=0)) @ [1, 1j] for side in (a, b))
    rotation, mirror = first.conj() @ second, first @ second
    return float(abs(np.angle(rotation))) if abs(rotation) > abs(mirror) else 0.0


def _generator(instance: Instance, *key: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(f"{instance.category}/{instance.path.name}".encode()), *key])


def _example(instance: Instance, copy: int, extractor: FeatureExtractor) -> Example:
    view, points = instance.framed
    if not copy:
        return extractor.example(instance, extractor.crop(view), points)
    rng = _generator(instance, copy)
    homography = random_homography(view.image.size, rng, MILD_WARP)
    image = ImageEnhance.Color(warp_image(view.image, homography)).enhance(rng.uniform(0, 1.5))
    crop = extractor.crop(View.whole(image))
    if rng.random() < PIXEL_NOISE_SHARE:
        crop += rng.uniform(*PIXEL_NOISE_RANGE) * torch.from_numpy(
            rng.standard_normal(crop.shape, np.float32)
        )
    points = warp_points(points, homography)
    points[~inside(points, image.size)] = np.nan
    return extractor.example(instance, crop, points)


def _twins(instance: Instance, copy: int, extractor: FeatureExtractor) -> tuple[Example, Example]:
    view, _ = instance.framed
    rng = _generator(instance, copy, 1)
    homography = random_homography(view.image.size, rng)
    points = np.vstack([corners_by_strength(view.image)[:150], rng.uniform(0, FRAME, (150, 2))])
    points = points[inside(warp_points(points, homography), view.image.size)]
    warped = View.whole(warp_image(view.image, homography))
    return (
        extractor.example(instance, extractor.crop(view), points),
        extractor.example(instance, extractor.crop(warped), warp_points(points, homography)),
    )
