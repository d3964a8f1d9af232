"""A matcher under noise. The clean input is added to the noise here, and goes nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from certmatch_models.certify.noise import PointNoise, Stage, Stream
from certmatch_models.features.view import View
from certmatch_models.matchers.protocol import UNMATCHED, MatchPoints, PixelMatcher

MEGABYTE = 2**20
# On a CPU a batch should stay near the cache; on a GPU it should fill the device.
MEMORY_BUDGET = {"cpu": 48 * MEGABYTE, "cuda": 8192 * MEGABYTE}
BYTES_PER_POINT, BYTES_PER_POINT_PAIR, BYTES_PER_CROP_PIXEL = 4096, 256, 512


@dataclass(frozen=True)
class Sampler:
    """`draw(stage, start, stop)` gives the partners (stop - start, n) of those samples, among m points."""

    draw: Callable[[Stage, int, int], Tensor]
    n: int
    m: int
    bytes_per_sample: int

    def batch_size(self, memory_budget: int) -> int:
        return max(memory_budget // self.bytes_per_sample, 1)


def keypoint_sampler(
    match: MatchPoints, points: tuple[Tensor, Tensor], noises: tuple[PointNoise, PointNoise], seed: int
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
    return Sampler(draw, n, m, (n + m) * BYTES_PER_POINT + (n * n + m * m) * BYTES_PER_POINT_PAIR)


def pixel_sampler(
    matcher: PixelMatcher,
    views: tuple[View, View],
    points: tuple[Tensor, Tensor],
    sigma: float,
    seed: int,
    allow_unmatched: bool = False,
) -> Sampler:
    """Isotropic noise on each resized RGB crop in [0, 1], unclipped, with the keypoints held still."""
    crops = [view.crop(matcher.crop_size).double().to(points[0].device) for view in views]
    held = [view.to_unit(side) for view, side in zip(views, points, strict=True)]

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (
            (crop + sigma * Stream(seed, stage, side, crop.shape).take(start, stop).to(crop.device)).float()
            for side, crop in enumerate(crops)
        )
        points_a, points_b = (side.expand(stop - start, -1, -1) for side in held)
        return matcher.match_crops(a, b, points_a, points_b, allow_unmatched)

    n, m = (len(side) for side in points)
    return Sampler(
        draw, n, m, 2 * matcher.crop_size**2 * BYTES_PER_CROP_PIXEL + (n * n + m * m) * BYTES_PER_POINT_PAIR
    )


def valid_or_unmatched(partners: Tensor, samples: int, n: int, m: int) -> Tensor:
    """A sample that is not a partial permutation matches nothing, so it counts against the certificate."""
    if partners.shape != (samples, n):
        raise ValueError(f"the matcher answered with shape {tuple(partners.shape)}, not {(samples, n)}")
    whole = partners.long()
    ordered = whole.sort(dim=1).values
    repeated = ((ordered.diff(dim=1) == 0) & (ordered[:, 1:] != UNMATCHED)).any(dim=1)
    malformed = ((whole < UNMATCHED) | (whole >= m) | (whole != partners)).any(dim=1)
    return torch.where((repeated | malformed)[:, None], UNMATCHED, whole)
