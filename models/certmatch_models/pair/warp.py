"""A warp: a continuous map from a's pixels to b's, with a proved bound on how fast it changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

WIDEST_SEARCH = 48  # cells; a wider square takes the steepest cell of all


@dataclass(frozen=True)
class Warp:
    """Bilinear between nodes, and constant outwards from the outer ones. All is in the images' own pixels."""

    origin: np.ndarray  # (2,) the first node, on a
    step: np.ndarray  # (2,) between nodes
    targets: np.ndarray  # (rows, columns, 2) of float64: each node's place on b

    def __post_init__(self) -> None:
        if not np.isfinite(self.targets).all():
            raise ValueError("a warp must be finite")

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) on a to (..., 2) on b."""
        return self.look_up(self.targets, points)

    def look_up(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Any values at the nodes (rows, columns, channels), at points (..., 2), as (..., channels)."""
        grid = (points - self.origin) * (2 / (self.step * self._cells)) - 1
        return _interpolated(torch.from_numpy(values), torch.from_numpy(grid)).numpy()

    def on_device(self, points: Tensor) -> Tensor:
        """As calling it, for a tensor of float64. The warp is copied to each device once."""
        if points.device not in self._copies:
            constants = self.targets, self.origin, 2 / (self.step * self._cells)
            self._copies[points.device] = [torch.tensor(one, device=points.device) for one in constants]
        targets, origin, scale = self._copies[points.device]
        return _interpolated(targets, (points - origin) * scale - 1)

    def lipschitz(self, points: np.ndarray, radius: float | np.ndarray) -> np.ndarray:
        """For each point p (n, 2), an L with |W(q) - W(p)| <= L |q - p| for all q within `radius` of it,
        which is one number, or (n, 1).

        Clamping to the outer nodes brings p and q no further apart. The segment between them then stays in
        the cells that the square around p touches, and W's Jacobian along it is at most their steepest.
        """
        first, last = (
            np.floor((points + shift - self.origin) / self.step).clip(0, self._cells - 1).astype(int)
            for shift in (-radius, radius)
        )
        is_wide = (last - first).max(axis=1) > WIDEST_SEARCH
        bound = np.where(is_wide, self._steepness.max(), 0)
        for across, down in np.ndindex(*(last - first)[~is_wide].max(axis=0, initial=0) + 1):
            x, y = np.minimum(first + (across, down), last).T
            bound = np.maximum(bound, self._steepness[y, x])
        return bound

    @property
    def zoom(self) -> float:
        """How many of b's pixels one of a's typically becomes."""
        return float(np.median(self._steepness))

    @cached_property
    def _copies(self) -> dict[torch.device, list[Tensor]]:
        return {}

    @property
    def _cells(self) -> np.ndarray:
        return np.array(self.targets.shape[1::-1]) - 1

    @cached_property
    def _steepness(self) -> np.ndarray:
        """The Jacobian's greatest spectral norm in each cell (rows - 1, columns - 1). In a cell the Jacobian
        is affine in the position and a norm is convex, so the greatest is at a corner."""
        nodes = self.targets @ [1, 1j]
        across, down = np.diff(nodes, axis=1) / self.step[0], 1j * np.diff(nodes, axis=0) / self.step[1]
        # A 2 x 2 matrix is z -> p z + q conj(z), and its norm is |p| + |q|.
        corners = [
            np.abs(x - y) + np.abs(x + y)
            for x in (across[:-1], across[1:])
            for y in (down[:, :-1], down[:, 1:])
        ]
        return np.max(corners, axis=0) / 2


def _interpolated(values: Tensor, grid: Tensor) -> Tensor:
    """Values (rows, columns, channels) at places (..., 2) from -1 to 1."""
    places = grid.to(values.dtype).reshape(1, 1, -1, 2)
    found = functional.grid_sample(values.permute(2, 0, 1)[None], places, "bilinear", "border", True)
    return found[0, :, 0].T.contiguous().view(*grid.shape[:-1], values.shape[2])
