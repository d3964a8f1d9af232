"""A matcher under noise. The clean input is added to the noise here, and goes nowhere else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from certmatch_models.certify.noise import PointNoise, Stage, Stream
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import valid_or_unmatched
from certmatch_models.matchers.protocol import MatchCrops, MatchPoints

MEGABYTE = 2**20
# On a CPU a batch should stay near the cache; on a GPU it should fill the device.
MEMORY_BUDGET = {"cpu": 48 * MEGABYTE, "cuda": 8192 * MEGABYTE}
BYTES_PER_POINT, BYTES_PER_POINT_PAIR, BYTES_PER_CROP_PIXEL = 4096, 256, 512
BYTES_PER_BARE_POINT = 160  # for a matcher that keeps no features


@dataclass(frozen=True)
class Sampler:
    """`draw(stage, start, stop)` gives the partners (stop - start, n) of those samples, among m points."""

    draw: Callable[[Stage, int, int], Tensor]
    n: int
    m: int
    bytes_per_sample: int

    def batch_size(self, memory_budget: int) -> int:
        return max(memory_budget // max(self.bytes_per_sample, 1), 1)

    def batches(self, stage: Stage, samples: range, size: int) -> Iterator[Tensor]:
        """Partners (batch, n), each a partial permutation. Batches halve when memory runs out."""
        start = samples.start
        while start < samples.stop:
            size = min(size, samples.stop - start)
            try:
                partners = self.draw(stage, start, start + size)
            except (torch.cuda.OutOfMemoryError, MemoryError):
                if size == 1:
                    raise
                size //= 2
                continue
            yield valid_or_unmatched(partners, size, self.n, self.m)
            start += size


def noiseless_sampler(match: MatchPoints, points: tuple[Tensor, Tensor]) -> Sampler:
    """The plain match, again and again. No certificate may rest on it."""

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (side.expand(stop - start, -1, -1) for side in points)
        return match(a, b)

    return Sampler(draw, len(points[0]), len(points[1]), bytes_per_sample=1)


def keypoint_sampler(
    match: MatchPoints,
    points: tuple[Tensor, Tensor],
    noises: tuple[PointNoise, PointNoise],
    seed: int,
    is_linear: bool = False,
) -> Sampler:
    """Points are (n, 2) and (m, 2) in the caller's pixels, and so is the noise."""

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (
            clean.double()
            + noise.colour(Stream(seed, stage, side, clean.shape).take(start, stop).to(clean.device))
            for side, (clean, noise) in enumerate(zip(points, noises, strict=True))
        )
        return match(a, b)

    n, m = (len(side) for side in points)
    quadratic = (n + m) * BYTES_PER_POINT + (n * n + m * m) * BYTES_PER_POINT_PAIR
    return Sampler(draw, n, m, (n + m) * BYTES_PER_BARE_POINT if is_linear else quadratic)


def pixel_sampler(
    match: MatchCrops,
    crop_size: int,
    views: tuple[View, View],
    points: tuple[Tensor, Tensor],
    sigma: float,
    seed: int,
) -> Sampler:
    """Isotropic noise on each resized RGB crop in [0, 1], unclipped, with the keypoints held still."""
    crops = [view.crop(crop_size).double().to(points[0].device) for view in views]
    held = [view.to_unit(side) for view, side in zip(views, points, strict=True)]

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (
            (crop + sigma * Stream(seed, stage, side, crop.shape).take(start, stop).to(crop.device)).float()
            for side, crop in enumerate(crops)
        )
        points_a, points_b = (side.expand(stop - start, -1, -1) for side in held)
        return match(a, b, points_a, points_b)

    n, m = (len(side) for side in points)
    return Sampler(
        draw, n, m, 2 * crop_size**2 * BYTES_PER_CROP_PIXEL + (n * n + m * m) * BYTES_PER_POINT_PAIR
    )
