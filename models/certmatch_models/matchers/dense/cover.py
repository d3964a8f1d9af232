"""The few places that stand for all the places where a point may lie.

A bilinear lookup is a weighted sum of cells. A point's cover is a set of such weightings whose convex hull
holds the weighting of every place in its disc. So any table's extremes over the disc lie within its
extremes over the cover.

The disc is put inside a polygon, which the lines through the cells' centres cut into pieces. In a piece the
lookup is linear along each axis, so its extremes lie on the piece's outline. Along a line it is linear. Along
a slanted edge it is a parabola, which stays within its two ends and its Bezier control point.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.lookup import neighbouring_cells

EDGES = 8
_ANGLES = (np.arange(EDGES) + 0.5) * 2 * np.pi / EDGES
NORMALS = np.stack([np.cos(_ANGLES + np.pi / EDGES), np.sin(_ANGLES + np.pi / EDGES)], axis=1)
POLYGON = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1) / np.cos(np.pi / EDGES)  # around the unit disc
GROUP = 16
LEAST_RADIUS = 1e-9  # added to every radius, so that rounding cannot shrink a disc and none is empty


@dataclass(frozen=True)
class Cover:
    """Each point's places fill one group or more, and its last place is repeated to fill its last group."""

    cells: Tensor  # (groups, GROUP, 8)
    weights: Tensor  # likewise, in float32
    owners: Tensor  # (groups,): the point that each stands for

    @classmethod
    def of(cls, points: np.ndarray, radii: np.ndarray, side: int, device: torch.device) -> "Cover":
        """Points (n, 2) in the unit box, and the half-axes (n, 2) of each one's disc there, which is an
        ellipse unless the box is square. The table has `side` cells each way."""
        radii, lines = radii + LEAST_RADIUS, (np.arange(side) + 0.5) / side
        owners, starts, ends = _outline(points[:, None] + radii[:, None] * POLYGON, lines)
        inner_owners, inner = _crossings_inside(points, radii, lines)
        is_slanted = (np.abs(ends - starts) > 1e-12).all(axis=1)
        # Each place is the mean of two weightings. For a control point they are those of the two other
        # corners of the rectangle that its stretch spans.
        firsts, seconds = (
            np.vstack([starts, inner, np.stack([x[:, 0], y[:, 1]], axis=1)[is_slanted]])
            for x, y in ((starts, ends), (ends, starts))
        )
        owners = np.concatenate([owners, inner_owners, owners[is_slanted]])
        owners, members = _in_groups(owners)
        places = torch.from_numpy(np.stack([firsts, seconds], axis=1)[members]).to(device)
        cells, weights = (one.flatten(2) for one in neighbouring_cells(places, side, side))
        return cls(cells, weights.float() / 2, torch.from_numpy(owners).to(device))

    def look_up(self, table: Tensor, groups: Tensor | slice = slice(None), first: Tensor | int = 0) -> Tensor:
        """The table's rows (rows, width) at the places of some groups, as (groups, GROUP, width). Each group
        reads the rows from its `first` (groups, 1, 1) on."""
        cells, weights = ((self.cells[groups] + first).flatten(0, 1), self.weights[groups].flatten(0, 1))
        return functional.embedding_bag(cells, table, per_sample_weights=weights, mode="sum").unflatten(
            0, (-1, GROUP)
        )


def _in_groups(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each place's point (places,) to each group's point (groups,), and its places (groups, GROUP)."""
    counts = np.bincount(owners)
    points, ends = np.repeat(np.arange(len(counts)), -(-counts // GROUP)), counts.cumsum()
    starts = (ends - counts)[points] + GROUP * (np.arange(len(points)) - np.searchsorted(points, points))
    members = np.minimum(starts[:, None] + np.arange(GROUP), ends[points, None] - 1)
    return points, np.argsort(owners, kind="stable")[members]


def _outline(corners: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Polygons (n, EDGES, 2), cut by the lines: each stretch's polygon (k,), its start and its end (k, 2)."""
    edges = np.roll(corners, -1, axis=1) - corners
    with np.errstate(divide="ignore", invalid="ignore"):
        cuts = np.nan_to_num((lines - corners[..., None]) / edges[..., None]).clip(0, 1)
    ends = np.broadcast_to([0.0, 1.0], (*corners.shape[:2], 2))
    cuts = np.sort(np.concatenate([cuts.reshape(*corners.shape[:2], -1), ends], axis=2), axis=2)
    owner, edge, cut = np.nonzero(np.diff(cuts, axis=2))
    start, end = (
        corners[owner, edge] + cuts[owner, edge, at, None] * edges[owner, edge] for at in (cut, cut + 1)
    )
    return owner, start, end


def _crossings_inside(
    points: np.ndarray, radii: np.ndarray, lines: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where two lines cross within a polygon: that polygon (k,), and the place (k, 2)."""
    offsets = (lines - points[..., None]) / radii[..., None]
    is_near = np.abs(offsets) <= np.abs(POLYGON).max() + 1e-6
    owner, x, y = np.nonzero(is_near[:, 0, :, None] & is_near[:, 1, None, :])
    is_inside = (np.stack([offsets[owner, 0, x], offsets[owner, 1, y]], axis=1) @ NORMALS.T <= 1 + 1e-6).all(
        axis=1
    )
    return owner[is_inside], np.stack([lines[x], lines[y]], axis=1)[is_inside]
