"""The nodes at which a warp is held while it is being found, and a first warp from matches.

A warp here is `targets` (rows, columns, 2): where each node of a's canvas lies on b's.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from certmatch_models.pair.matches import Matches

STEP = 4  # pixels between nodes
COARSE = 4  # nodes between those at which matches are fitted
FITTED_MATCHES = 12
MATCH_NOISE = 1.5  # pixels
GENTLE = 0.07  # of the longer side: the width of a gentle bend
FAR = 1e5  # pixels: where whatever lies beyond a homography's horizon goes


@dataclass(frozen=True)
class Mesh:
    """A node stands at the centre of each block of STEP pixels, and one more ring lies around the canvas."""

    size: tuple[int, int]

    @cached_property
    def nodes(self) -> np.ndarray:
        """(rows, columns, 2)."""
        x, y = (np.arange(-1, -(-side // STEP) + 1) * STEP + (STEP - 1) / 2 for side in self.size)
        return np.stack(np.meshgrid(x, y), axis=-1).astype(np.float32)

    def at_pixels(self, values: Tensor) -> Tensor:
        """Values at the nodes (rows, columns, channels), interpolated to (height, width, channels)."""
        dense = functional.interpolate(
            values.permute(2, 0, 1).contiguous()[None], scale_factor=STEP, mode="bilinear"
        )
        return dense[0, :, STEP : STEP + self.size[1], STEP : STEP + self.size[0]].permute(1, 2, 0)

    def at_nodes(self, pixels: Tensor) -> np.ndarray:
        """(channels, height, width) to each block's mean (rows, columns, channels)."""
        right, bottom = (STEP + -side % STEP for side in self.size)
        padded = functional.pad(pixels, (STEP, right, STEP, bottom), "replicate")
        means = padded.unflatten(1, (-1, STEP)).sum(dim=2).unflatten(2, (-1, STEP)) @ padded.new_full(
            (STEP,), STEP**-2
        )
        return means.permute(1, 2, 0).contiguous().cpu().numpy()

    def of_plane(self, homography: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """`seen` (2,) is a position in front of the horizon."""
        facing = homography / (homography[2] @ [*seen, 1])
        projected = cv2.transform(self.nodes, facing)
        return (projected[..., :2] / projected[..., 2:].clip(min=0.02)).clip(-FAR, FAR)

    def bent_to(self, targets: np.ndarray, matches: Matches) -> np.ndarray:
        """Moving least squares: around each node, the nearest matches add an affine map to the targets.
        Matches that stray from it by much more than their noise count for little."""
        misses = matches.b - self.look_up(targets, matches.a)
        centres = self._coarse.reshape(-1, 2)
        distances, near = KDTree(matches.a).query(
            centres, list(range(1, min(FITTED_MATCHES, len(matches)) + 1))
        )
        radius = distances[:, -1:] + STEP
        offsets = (matches.a[near] - centres[:, None]) / radius[..., None]
        terms = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=2)
        nearness = np.square(1 - np.square(distances / radius)) / (0.1 + distances / radius)
        fitted = np.median(misses[near[:, :5]], axis=1, keepdims=True)
        for leeway in (4 * MATCH_NOISE, 2 * MATCH_NOISE):
            weights = nearness / (1 + np.square(misses[near] - fitted).sum(axis=2) / leeway**2)
            weighted = (terms * (weights / weights.sum(axis=1, keepdims=True))[..., None]).swapaxes(1, 2)
            fit = np.linalg.solve(weighted @ terms + np.diag([0, 0.01, 0.01]), weighted @ misses[near])
            fitted = terms @ fit
        return targets + self._from_coarse(fit[:, 0])

    def bent_gently_to(self, targets: np.ndarray, matches: Matches) -> np.ndarray:
        """For matches that are many but noisy: a wide average of their misses, which fades where they end."""
        misses = matches.b - self.look_up(targets, matches.a)
        apart = cdist(self._coarse.reshape(-1, 2), matches.a, "sqeuclidean")
        weights = np.exp(-(apart / (2 * (GENTLE * max(self.size)) ** 2)).clip(max=30))
        return targets + self._from_coarse(weights @ misses / (weights.sum(axis=1, keepdims=True) + 1))

    @cached_property
    def _coarse(self) -> np.ndarray:
        """The positions (fewer rows, fewer columns, 2) at which matches are fitted."""
        return cv2.resize(self.nodes, [-(-side // COARSE) for side in self.nodes.shape[1::-1]])

    def _from_coarse(self, values: np.ndarray) -> np.ndarray:
        """Values (k, 2) at those positions, interpolated to the nodes."""
        return cv2.resize(values.reshape(self._coarse.shape).astype(np.float32), self.nodes.shape[1::-1])

    def look_up(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Values at the nodes (rows, columns, 2), at positions (..., 2) on the canvas."""
        index = ((positions - self.nodes[0, 0]) / STEP).astype(np.float32)
        as_map = index if index.ndim == 3 else index[None]
        return cv2.remap(values, as_map, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE).reshape(
            index.shape
        )
