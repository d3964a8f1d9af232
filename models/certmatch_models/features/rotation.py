"""Which quarter rotations, or which mirror, bring two images to stand alike. The images alone decide.

The backbone copes with rotations of up to 45 degrees, and beyond that it takes left for right.
"""

from collections.abc import Callable
from math import hypot

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

THUMBNAIL = 112  # pixels: enough to tell which way up an object is
DISPLACEMENT_COST = 0.5  # taken off a cosine, for each squared box side between the two cells
# The share of the disagreement that a rotation must remove, since most things stand upright.
LEAST_GAIN_SMALL, LEAST_GAIN_WHOLE = 0.04, 0.15
ALIKE = 0.6  # with this correlation of matched cells' positions on both axes, no rotation is tried
# Only very similar things are mirrored. In others the backbone tells left from right better than outlines.
MOST_BEFORE_MIRROR, MOST_AFTER_MIRROR = 0.45, 0.3  # disagreement
LEAST_MIRROR_FIT = 0.45  # of the best rotation's; below it, a symmetric thing is only tilted the other way
SHARPNESS = 30  # of the soft match between cells

Encode = Callable[[Tensor], Tensor]
"""Crops (batch, 3, size, size) to their features (batch, side, side, channels)."""


def choose_rotations(
    crops: tuple[Tensor, Tensor],
    maps: tuple[Tensor, Tensor],
    encode: Encode,
    deepest: Callable[[Tensor], Tensor],
) -> tuple[np.ndarray, tuple[Tensor, Tensor]]:
    """Pairs of crops (batch, 3, size, size) and their maps (batch, side, side, channels) to each crop's
    anticlockwise quarter rotations (batch, 2), and its map after them. At most one crop of a pair is rotated.
    Only the `deepest` channels decide."""
    rotations = np.zeros((len(crops[0]), 2), int)
    unlike = np.flatnonzero(~_stand_alike(deepest(maps[0]), deepest(maps[1])).cpu().numpy())
    if len(unlike):
        rotations[unlike] = _suggested_rotations(
            [one[unlike] for one in crops], lambda small: deepest(encode(small))
        )
    if not rotations.any():
        return rotations, maps
    after = maps[0].clone(), maps[1].clone()
    for side in (0, 1):
        if len(chosen := np.flatnonzero(rotations[:, side])):
            rotated = [rotated_crops(crops[side][pair], int(rotations[pair, side])) for pair in chosen]
            after[side][chosen] = encode(torch.stack(rotated))
    was, now = (1 - _agreement(*(_cells(deepest(one)) for one in both)) for both in (maps, after))
    gains = now < (1 - LEAST_GAIN_WHOLE) * was
    a, b = (new.where(gains[:, None, None, None], old) for new, old in zip(after, maps, strict=True))
    return rotations * gains.cpu().numpy()[:, None], (a, b)


def _suggested_rotations(crops: list[Tensor], encode: Encode) -> list[tuple[int, int]]:
    a, b = (_cells(encode(_thumbnails(one))).unflatten(0, (-1, 4)) for one in crops)
    return [_best_rotation(one) for one in (1 - _agreement(a[:, :, None], b[:, None])).cpu().numpy()]


def _best_rotation(disagreement: np.ndarray) -> tuple[int, int]:
    """Of a's four rotations against b's (4, 4)."""
    # Each relative rotation is tried four ways, which averages out the backbone's bias for upright things.
    by_difference = [np.roll(disagreement, -rotation, axis=1).diagonal().mean() for rotation in range(4)]
    rotation = int(np.argmin(by_difference))
    if by_difference[rotation] >= (1 - LEAST_GAIN_SMALL) * by_difference[0]:
        return 0, 0
    return (0, rotation) if disagreement[0, rotation] <= disagreement[-rotation, 0] else (-rotation % 4, 0)


def rotated_crops(crops: Tensor, quarters: int) -> Tensor:
    """(..., 3, size, size), anticlockwise."""
    return crops.rot90(quarters, dims=(-2, -1))


def rotated_points(points: Tensor, quarters: int) -> Tensor:
    """Points (..., 2) of the unit box, as they lie in the rotated crop."""
    for _ in range(quarters):
        points = torch.stack([points[..., 1], 1 - points[..., 0]], dim=-1)
    return points


def faces_the_other_way(a: Tensor, b: Tensor, mirrored_b: Callable[[], Tensor]) -> bool:
    """Whether b's mirror image is plainly more similar to a, as with two fish that swim apart. Each
    is the deepest map (1, side, side, channels), and the third is made only if the others suggest it."""
    (yy, yx), (xy, xx) = _matched_positions(a, b)[0][0].tolist()
    if hypot(xx - yy, xy + yx) < LEAST_MIRROR_FIT * hypot(xx + yy, xy - yx):
        return False
    was = 1 - float(_agreement(_cells(a), _cells(b)))
    if was > MOST_BEFORE_MIRROR:
        return False
    now = 1 - float(_agreement(_cells(a), _cells(mirrored_b())))
    return now < min((1 - LEAST_GAIN_WHOLE) * was, MOST_AFTER_MIRROR)


def _stand_alike(maps_a: Tensor, maps_b: Tensor) -> Tensor:
    """(batch,)."""
    covariance, spreads = _matched_positions(maps_a, maps_b)
    return (covariance.diagonal(dim1=1, dim2=2) > ALIKE * spreads).all(dim=1)


def _matched_positions(maps_a: Tensor, maps_b: Tensor) -> tuple[Tensor, Tensor]:
    """Under a soft match of the cells: the covariance of a's positions with b's (batch, 2, 2), and the
    product of their spreads on each axis (batch, 2)."""
    scores, centres = SHARPNESS * _cells(maps_a) @ _cells(maps_b).mT, _centres(maps_a.shape[1], maps_a)
    match = (scores.log_softmax(dim=1) + scores.log_softmax(dim=2)).clamp(min=-40).exp()
    match = match / match.sum(dim=(1, 2), keepdim=True)
    weights = match.sum(dim=2)[:, None], match.sum(dim=1)[:, None]
    a, b = (centres - weight @ centres for weight in weights)
    return a.mT @ match @ b, (weights[0] @ a.square() * (weights[1] @ b.square())).sqrt()[:, 0]


def _thumbnails(crops: Tensor) -> Tensor:
    """Each crop at its four rotations (batch * 4, 3, THUMBNAIL, THUMBNAIL)."""
    small = functional.interpolate(crops, THUMBNAIL, mode="bilinear", antialias=True)
    return torch.stack([rotated_crops(small, quarters) for quarters in range(4)], dim=1).flatten(0, 1)


def _agreement(a: Tensor, b: Tensor) -> Tensor:
    """Unit cells (..., cells, channels) to the mean of each cell's best cosine nearby (...)."""
    centres = _centres(round(a.shape[-2] ** 0.5), a)
    scores = a @ b.mT - DISPLACEMENT_COST * (centres[:, None] - centres).square().sum(dim=2)
    weight = (-centres.square().sum(dim=1) / (2 * 0.3**2)).softmax(dim=0)  # the corners are background
    return (scores.amax(dim=-2) + scores.amax(dim=-1)) @ weight / 2


def _cells(maps: Tensor) -> Tensor:
    return functional.normalize(maps.flatten(-3, -2), dim=-1)


def _centres(side: int, like: Tensor) -> Tensor:
    """Of the cells (side * side, 2), in the unit box less its middle."""
    steps = (torch.arange(side, device=like.device) + 0.5) / side - 0.5
    return torch.cartesian_prod(steps, steps)
