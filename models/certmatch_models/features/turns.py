"""Which quarter turns bring two images to stand alike. It is decided from the images alone.

The backbone copes with turns of up to 45 degrees, and beyond that it takes left for right.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

THUMBNAIL = 112  # pixels: enough to tell which way up an object is
DISPLACEMENT_COST = 0.5  # taken off a cosine, for each squared box side between the two cells
# The share of the disagreement that a turn must remove, since most things stand upright.
LEAST_GAIN_SMALL, LEAST_GAIN_WHOLE = 0.04, 0.15
ALIKE = 0.6  # with this correlation of matched cells' positions on both axes, no turn is tried
SHARPNESS = 30  # of the soft match between cells

Encode = Callable[[Tensor], Tensor]
"""Crops (batch, 3, size, size) to their features (batch, side, side, channels)."""


def choose_turns(
    crops: tuple[Tensor, Tensor],
    maps: tuple[Tensor, Tensor],
    encode: Encode,
    deepest: Callable[[Tensor], Tensor],
) -> tuple[tuple[int, int], tuple[Tensor, Tensor]]:
    """Two crops (3, size, size) and their maps (1, side, side, channels) to each one's anticlockwise quarter
    turns, and its map after them. At most one of the two is turned. Only the `deepest` channels decide."""
    if _stand_alike(deepest(maps[0])[0], deepest(maps[1])[0]):
        return (0, 0), maps
    turns = _suggested_turns(crops, lambda thumbnails: deepest(encode(thumbnails)))
    if turns == (0, 0):
        return turns, maps
    a, b = (
        encode(turned_crops(crop, quarters)[None]) if quarters else upright
        for crop, upright, quarters in zip(crops, maps, turns, strict=True)
    )
    before, after = (1 - _agreement(*(_cells(deepest(one)) for one in both)) for both in (maps, (a, b)))
    return (turns, (a, b)) if after < (1 - LEAST_GAIN_WHOLE) * before else ((0, 0), maps)


def _suggested_turns(crops: tuple[Tensor, Tensor], encode: Encode) -> tuple[int, int]:
    a, b = (_cells(encode(_thumbnails(crop))) for crop in crops)
    disagreement = 1 - _agreement(a, b)
    # Each difference of turns is tried four ways, which averages out the backbone's taste for upright things.
    by_difference = torch.stack([disagreement.roll(-turn, dims=1).diagonal().mean() for turn in range(4)])
    turn = int(by_difference.argmin())
    if by_difference[turn] >= (1 - LEAST_GAIN_SMALL) * by_difference[0]:
        return 0, 0
    return (0, turn) if disagreement[0, turn] <= disagreement[-turn, 0] else (-turn % 4, 0)


def turned_crops(crops: Tensor, quarters: int) -> Tensor:
    """(..., 3, size, size), anticlockwise."""
    return crops.rot90(quarters, dims=(-2, -1))


def turned_points(points: Tensor, quarters: int) -> Tensor:
    """Points (..., 2) of the unit box, as they lie in the turned crop."""
    for _ in range(quarters):
        points = torch.stack([points[..., 1], 1 - points[..., 0]], dim=-1)
    return points


def _stand_alike(map_a: Tensor, map_b: Tensor) -> bool:
    scores, centres = SHARPNESS * _cells(map_a) @ _cells(map_b).mT, _centres(map_a.shape[0], map_a)
    match = (scores.log_softmax(dim=0) + scores.log_softmax(dim=1)).clamp(min=-40).exp()
    match = match / match.sum()
    weights = match.sum(dim=1), match.sum(dim=0)
    a, b = (centres - weight @ centres for weight in weights)
    spreads = (weights[0] @ a.square() * (weights[1] @ b.square())).sqrt()
    return bool(((a * (match @ b)).sum(dim=0) > ALIKE * spreads).all())


def _thumbnails(crop: Tensor) -> Tensor:
    small = functional.interpolate(crop[None], THUMBNAIL, mode="bilinear", antialias=True)[0]
    return torch.stack([turned_crops(small, quarters) for quarters in range(4)])


def _agreement(a: Tensor, b: Tensor) -> Tensor:
    """Unit cells (k, cells, channels) to the mean of each cell's best cosine nearby, as (k, k)."""
    centres = _centres(round(a.shape[1] ** 0.5), a)
    scores = a[:, None] @ b.mT - DISPLACEMENT_COST * (centres[:, None] - centres).square().sum(dim=2)
    weight = (-centres.square().sum(dim=1) / (2 * 0.3**2)).softmax(dim=0)  # the corners are background
    return (scores.amax(dim=2) + scores.amax(dim=3)) @ weight / 2


def _cells(maps: Tensor) -> Tensor:
    return functional.normalize(maps.flatten(-3, -2), dim=-1)


def _centres(side: int, like: Tensor) -> Tensor:
    """Of the cells (side * side, 2), in the unit box less its middle."""
    steps = (torch.arange(side, device=like.device) + 0.5) / side - 0.5
    return torch.cartesian_prod(steps, steps)
