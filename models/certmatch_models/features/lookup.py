"""Bilinear interpolation of feature maps at keypoints."""

import torch
from torch import Tensor
from torch.nn import functional


def neighbouring_cells(points: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """Points (..., 2) in the unit box to four row-major cell indices and their weights, each (..., 4).

    A point outside takes the border value.
    """
    x = (points[..., 0] * columns - 0.5).clamp(0, columns - 1)
    y = (points[..., 1] * rows - 0.5).clamp(0, rows - 1)
    left = x.detach().nan_to_num().floor().clamp(max=columns - 2)
    top = y.detach().nan_to_num().floor().clamp(max=rows - 2)
    across, down = x - left, y - top
    first = (top * columns + left).long()
    cells = torch.stack([first, first + 1, first + columns, first + columns + 1], dim=-1)
    weights = [(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down]
    return cells, torch.stack(weights, dim=-1)


def look_up(maps: Tensor, points: Tensor) -> Tensor:
    """Maps (1 or batch, rows, columns, channels) at points (batch, n, 2), as (batch, n, channels)."""
    count, rows, columns, channels = maps.shape
    cells, weights = neighbouring_cells(points, rows, columns)
    if count > 1:
        cells = cells + torch.arange(count, device=maps.device)[:, None, None] * (rows * columns)
    # A bag of four weighted rows is the interpolation, in one pass and with no (batch, n, 4, channels) copy.
    features = functional.embedding_bag(
        cells.flatten(0, 1), maps.reshape(-1, channels), per_sample_weights=weights.flatten(0, 1), mode="sum"
    )
    return features.unflatten(0, points.shape[:2])


def look_up_pairs(tables: Tensor, points_a: Tensor, points_b: Tensor) -> Tensor:
    """Tables (1 or batch, a's cells, b's cells) of square maps, at points (batch, n, 2) and (batch, m, 2),
    as (batch, n, m)."""
    cells = (round(tables.shape[1] ** 0.5),) * 2
    rows = look_up(tables.unflatten(1, cells), points_a)
    corners, weights = neighbouring_cells(points_b, *cells)
    around = rows.gather(2, corners.flatten(1)[:, None].expand(-1, rows.shape[1], -1))
    return (around.unflatten(2, corners.shape[1:]) * weights[:, None]).sum(dim=3)
