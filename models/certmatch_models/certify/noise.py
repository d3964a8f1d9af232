"""The smoothing noise, and the random streams that it is drawn from."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import prod

import numpy as np
import torch
from scipy.linalg import solve_banded
from torch import Tensor

from certmatch_models.certify.philox import many_on_the_cpu, philox, standard_normal

MANY_NUMBERS = 2000  # in a batch, from which the compiled generator pays


class Stage(IntEnum):
    SELECTION = 0
    COUNT = 1
    SAMPLED_SIZE = 2


@dataclass(frozen=True)
class Stream:
    """Standard normal samples of one shape, addressed by their index, and drawn on the device.

    The seed is the generator's key, and the rest is its counter. So sample i is the same however the stream
    is cut into batches, on any worker and, but for rounding, on any device.
    """

    seed: int
    stage: Stage
    side: int
    shape: tuple[int, ...]
    device: torch.device | str = "cpu"
    dtype: torch.dtype = torch.float64

    def take(self, start: int, stop: int) -> Tensor:
        """Samples start to stop - 1, as (stop - start, *shape)."""
        numbers = prod(self.shape)
        fours = -(-numbers // 4)
        if (
            numbers * (stop - start) >= MANY_NUMBERS
            and torch.device(self.device).type == "cpu"
            and stop <= 2**32
        ):
            words = many_on_the_cpu(fours, int(self.stage), range(start, stop), self.side, self.seed)
        else:
            samples = torch.arange(start, stop, device=self.device)[:, None]
            words = philox(
                (torch.arange(fours, device=self.device), int(self.stage), samples, self.side), self.seed
            )
        return standard_normal(words, self.dtype).flatten(1)[:, :numbers].unflatten(1, self.shape)


def correlate(standard: Tensor, correlation: float) -> Tensor:
    """Multiply (..., n, 2) by the tridiagonal matrix with 1 on its diagonal and `correlation` beside it."""
    if not correlation:
        return standard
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


NoisePair = tuple[PointNoise, PointNoise]
