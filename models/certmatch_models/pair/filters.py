"""Linear filters and lookups on the device. Maps are (channels, height, width), and edges are repeated."""

from functools import cache, lru_cache

import numpy as np
import torch
from scipy.linalg import convolution_matrix
from torch import Tensor
from torch.nn import functional

# Each block of pixels is one product with a banded matrix. On a CPU it is several times as fast as `conv2d`.
BLOCK = 16

Taps = tuple[float, ...]
BINOMIAL = tuple(one / 16 for one in (1, 4, 6, 4, 1))  # whose sigma is one pixel


def blurred(maps: Tensor, sigma: float) -> Tensor:
    return filtered(maps, gaussian_taps(sigma))


def box_mean(maps: Tensor, side: int) -> Tensor:
    return filtered(maps, (1 / side,) * side)


def slopes(maps: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
    """Across and down, by Sobel's filter after that blur. They are eight times the change in one pixel."""
    slope, level = (tuple(np.convolve(gaussian_taps(sigma), one)) for one in ([1, 0, -1], [1, 2, 1]))
    return filtered(maps, slope, level), filtered(maps, level, slope)


def halved(maps: Tensor) -> Tensor:
    return filtered(maps, BINOMIAL)[:, ::2, ::2]


@lru_cache(64)
def gaussian_taps(sigma: float) -> Taps:
    radius = round(3.5 * sigma)
    taps = np.exp(-np.square(np.arange(-radius, radius + 1) / (sigma or 1)) / 2)
    return tuple(taps / taps.sum())


def filtered(maps: Tensor, across: Taps, down: Taps | None = None) -> Tensor:
    """Convolved along each axis. Both have as many taps, which is an odd number."""
    (_, height, width), radius = maps.shape, len(across) // 2
    padded = functional.pad(
        maps, (radius, radius + -width % BLOCK, radius, radius + -height % BLOCK), "replicate"
    )
    windows = padded.unfold(2, BLOCK + 2 * radius, BLOCK).contiguous()
    rows = (windows @ _band(across, maps.device).T).flatten(2).unfold(1, BLOCK + 2 * radius, BLOCK).mT
    band = _band(down or across, maps.device).expand(rows.shape[1], -1, -1)
    found = rows.new_empty(*rows.shape[:2], BLOCK, rows.shape[3])
    for channel, out in zip(rows, found, strict=True):
        torch.bmm(band, channel, out=out)
    return found.flatten(1, 2)[:, :height, :width]


@lru_cache(64)
def _band(taps: Taps, device: torch.device) -> Tensor:
    return torch.tensor(convolution_matrix(taps, BLOCK + len(taps) - 1, "valid"), device=device).float()


def sampled(maps: Tensor, grid: Tensor, beyond: str = "border") -> Tensor:
    """At places (rows, columns, 2), where the maps span -1 to 1, as (channels, rows, columns)."""
    # A CPU splits only a batch between its threads.
    batch = maps.expand(len(grid), -1, -1, -1)
    return functional.grid_sample(batch, grid[:, None], "bilinear", beyond, False)[:, :, 0].transpose(0, 1)


def warped(maps: Tensor, source: np.ndarray, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Maps of that (width, height), whose positions `source` (3, 3) takes into these, and which of them
    (height, width) lie within. Positions follow OpenCV."""
    height, width = maps.shape[1:]
    to_grid = np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]])
    across, down, origin = maps.new_tensor(to_grid @ source).T[..., None, None]
    x, y = (torch.arange(side, device=maps.device) for side in size)
    projected = (across * x + origin) + down * y[:, None]
    grid = (projected[:2] / projected[2]).nan_to_num_(2)
    return sampled(maps, torch.stack([*grid], dim=2)), grid.abs().amax(dim=0) < 1


@cache
def centred_grid(side: int, device: torch.device) -> Tensor:
    """(side * side, 2) as (x, y), one apart and about their middle, row by row."""
    steps = torch.arange(side, device=device) - (side - 1) / 2
    return torch.cartesian_prod(steps, steps).flip(1)
