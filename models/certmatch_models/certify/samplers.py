"""Runs a matcher on numbered samples, batch by batch. The sampler for keypoint noise is in smoothing.py."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from certmatch_models.certify.noise import Stage, Stream
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import valid_and_failed
from certmatch_models.matchers.protocol import MatchCrops, MatchPoints

PAUSES = (0, 0.5, 1, 2, 0)  # seconds, after each try at a batch on a GPU


@dataclass(frozen=True)
class Sampler:
    """`draw(stage, start, stop)` gives the partners (stop - start, n) of those samples, among m points."""

    draw: Callable[[Stage, int, int], Tensor]
    n: int
    m: int
    on_gpu: bool = False  # which rounds by a batch's shape

    def batches(
        self, stage: Stage, samples: range, size: int, failures: list[Tensor] | None = None
    ) -> Iterator[Tensor]:
        """Partners (batch, n), each a partial permutation. On a CPU, batches halve when memory runs
        out. `failures` gets each batch's number of invalid answers, which match nothing.

        They end at multiples of `size`, wherever the range starts, since a GPU rounds by the batch's shape.
        """
        start = samples.start
        while start < samples.stop:
            stop = min((start // size + 1) * size, samples.stop)
            try:
                partners = (
                    self._drawn_on_gpu(stage, start, stop) if self.on_gpu else self.draw(stage, start, stop)
                )
            except (torch.cuda.OutOfMemoryError, MemoryError):
                if stop - start == 1 or self.on_gpu:
                    raise
                size = (stop - start) // 2
                continue
            partners, failed = valid_and_failed(partners, stop - start, self.n, self.m)
            if failures is not None:
                failures.append(failed.sum())
            yield partners
            start = stop

    def _drawn_on_gpu(self, stage: Stage, start: int, stop: int) -> Tensor:
        """A smaller batch could change a seeded result, so it waits for another process to free memory."""
        for pause in PAUSES:
            with suppress(torch.cuda.OutOfMemoryError):
                return self.draw(stage, start, stop)
            torch.cuda.empty_cache()
            time.sleep(pause)
        raise MemoryError(f"the GPU has no room for {stop - start} samples; lower CERTMATCH_MEMORY_BUDGET")


def noiseless_sampler(match: MatchPoints, points: tuple[Tensor, Tensor]) -> Sampler:
    """The plain match, again and again. No certificate may rest on it."""

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (side.expand(stop - start, -1, -1) for side in points)
        return match(a, b)

    return Sampler(draw, len(points[0]), len(points[1]), points[0].is_cuda)


def pixel_sampler(
    match: MatchCrops,
    crop_size: int,
    views: tuple[View, View],
    points: tuple[Tensor, Tensor],
    sigma: float,
    seed: int,
) -> Sampler:
    """Isotropic noise on each resized RGB crop in [0, 1], unclipped, with the keypoints held still."""
    crops = [view.crop(crop_size).to(points[0].device) for view in views]
    held = [view.to_unit(side) for view, side in zip(views, points, strict=True)]

    def draw(stage: Stage, start: int, stop: int) -> Tensor:
        a, b = (
            crop + sigma * Stream(seed, stage, side, crop.shape, crop.device, crop.dtype).take(start, stop)
            for side, crop in enumerate(crops)
        )
        points_a, points_b = (side.expand(stop - start, -1, -1) for side in held)
        return match(a, b, points_a, points_b)

    return Sampler(draw, len(points[0]), len(points[1]), points[0].is_cuda)
