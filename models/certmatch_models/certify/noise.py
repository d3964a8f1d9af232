"""The smoothing noise, and the random streams that it is drawn from."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import prod

import numpy as np
import torch
from scipy.linalg import solve_banded
from torch import Tensor

NUMBERS_PER_BLOCK = 2**14


class Stage(IntEnum):
    SELECTION = 0
    COUNT = 1
    SAMPLED_SIZE = 2


class Stream:
    """Standard normal samples of one shape, addressed by their index.

    Each block of samples has its own generator, keyed by seed, stage, side and block number, so sample i
    is the same however the stream is cut into batches, and on every device. NumPy draws them because
    torch's draws change with the chunk size, and its CPU seeds collide modulo 2**32.
    """

    def __init__(self, seed: int, stage: Stage, side: int, shape: tuple[int, ...]) -> None:
        self.seed, self.key, self.shape = seed, (int(stage), side), shape
        self.block_size = max(NUMBERS_PER_BLOCK // prod(shape), 1)

    def generator(self, block: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(*self.key, block)))

    def take(self, start: int, stop: int) -> Tensor:
        """Samples start to stop - 1, as float64 (stop - start, *shape)."""
        first, offset = divmod(start, self.block_size)
        blocks = range(first, (stop - 1) // self.block_size + 1)
        drawn = [self.generator(block).standard_normal((self.block_size, *self.shape)) for block in blocks]
        return torch.from_numpy(np.concatenate(drawn)[offset : offset + stop - start])


def correlate(standard: Tensor, correlation: float) -> Tensor:
    """Multiply (..., n, 2) by the tridiagonal matrix with 1 on its diagonal and `correlation` beside it."""
    mixed = standard.clone()
    mixed[..., 1:, :] += correlation * standard[..., :-1, :]
    mixed[..., :-1, :] += correlation * standard[..., 1:, :]
    return mixed


@dataclass(frozen=True)
class PointNoise:
    """One image's noise B z, for x and y independently. B has `sigma` (pixels) on its diagonal and
    sigma * correlation beside it; the covariance is B squared."""

    sigma: float
    correlation: float
    points: int

    def __post_init__(self) -> None:
        if not (0 < self.sigma < np.inf and 0 <= self.correlation < 0.5):
            raise ValueError("noise needs sigma > 0 and 0 <= correlation < 0.5")

    def colour(self, standard: Tensor) -> Tensor:
        """Standard normal (..., n, 2) to noise in pixels."""
        return self.sigma * correlate(standard, self.correlation)

    def whiten(self, shifts: np.ndarray) -> np.ndarray:
        """B^-1 times shifts (..., n, 2) in pixels."""
        if not self.correlation:
            return shifts / self.sigma
        bands = self.sigma * np.array([[self.correlation], [1], [self.correlation]]).repeat(
            self.points, axis=1
        )
        by_point = np.moveaxis(shifts, -2, 0)
        solved = solve_banded((1, 1), bands, by_point.reshape(self.points, -1))
        return np.moveaxis(solved.reshape(by_point.shape), 0, -2)

    @cached_property
    def scales(self) -> np.ndarray:
        """B's n eigenvalues: the standard deviations along the noise's axes."""
        angles = np.arange(1, self.points + 1) * np.pi / (self.points + 1)
        return self.sigma * (1 + 2 * self.correlation * np.cos(angles))

    @cached_property
    def mean_scale(self) -> float:
        """Their geometric mean, which is (prod lambda) ** (1 / 2m) over the covariance's eigenvalues."""
        return float(np.exp(np.log(self.scales).mean()))
