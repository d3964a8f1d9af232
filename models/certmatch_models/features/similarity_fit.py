"""The similarity that most matches between two images' cells support.

Places are complex numbers, from the middle of their box, in a unit that gives the box an area of 1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

SHARPNESS = 30  # of the soft match between cells
MIDDLE = 0.3  # of the box: how far its object is taken to reach
TOLERANCES = (0.4, 0.25, 0.15, 0.1, 0.1)  # of a match, in each round of a fit
LEAST_SCALE, MOST_SCALE = 0.4, 1.6


class CellMatches(NamedTuple):
    """Each is (..., matches), and they broadcast."""

    a: Tensor
    b: Tensor
    weights: Tensor  # they sum to 1


class Similarity(NamedTuple):
    """b = factor * a + shift."""

    factor: Tensor
    shift: Tensor
    support: Tensor  # the share of the matches that agree


def matched_cells(ours: Tensor, theirs: Tensor, attention: Tensor) -> tuple[Tensor, Tensor]:
    """Unit features (..., n, channels) and (..., m, channels) to each of our cells' partner and weight
    (..., n). `attention` (..., m) is the log of how much each of theirs counts."""
    scores = SHARPNESS * ours @ theirs.mT
    mutual, partners = (scores.log_softmax(dim=-1) + scores.log_softmax(dim=-2)).max(dim=-1)
    counts = attention.unsqueeze(-2).expand_as(scores).gather(-1, partners[..., None])[..., 0]
    return partners, (mutual / 2 + counts).softmax(dim=-1)


def fitted(matches: CellMatches, factor: Tensor, may_rotate: bool = True) -> Similarity:
    """By reweighted least squares, from each starting factor (..., 1)."""
    (a, b, given), shift = matches, torch.zeros_like(factor)
    for tolerance in TOLERANCES:
        misses = _squared(factor * a + shift - b) / _squared(factor)
        weights = given * (-misses / (2 * tolerance**2)).clamp(min=-20).exp()
        support = weights.sum(dim=-1, keepdim=True)
        middle_a, middle_b = ((weights * one).sum(dim=-1, keepdim=True) / support for one in (a, b))
        from_a, from_b = a - middle_a, b - middle_b
        spread_a, spread_b = ((weights * _squared(one)).sum(dim=-1, keepdim=True) for one in (from_a, from_b))
        if may_rotate:
            factor = (weights * from_a.conj_physical() * from_b).sum(
                dim=-1, keepdim=True
            ) + 1e-9 * support * factor
        factor = factor.sgn() * (spread_b / spread_a).nan_to_num(1).sqrt().clamp(LEAST_SCALE, MOST_SCALE)
        shift = middle_b - factor * middle_a
    return Similarity(factor[..., 0], shift[..., 0], support[..., 0])


def _squared(places: Tensor) -> Tensor:
    return places.real.square() + places.imag.square()


def shape_of(extent: tuple[float, float] | np.ndarray) -> np.ndarray:
    """A box's width and height (2,), in the unit of its places."""
    return np.asarray(extent / np.sqrt(np.prod(extent)))


def places(cells: Tensor, shape: np.ndarray) -> Tensor:
    """Of the cells (..., cells, channels) of a box, as (cells,)."""
    x, y = cell_centres(round(cells.shape[-2] ** 0.5), cells.device).T - 0.5
    return torch.complex(x * float(shape[0]), y * float(shape[1]))


def attention_to_the_middle(cells: Tensor) -> Tensor:
    """(cells,), since the corners are background."""
    return -_squared(places(cells, np.ones(2))) / (2 * MIDDLE**2)


@cache
def cell_centres(side: int, device: torch.device) -> Tensor:
    """(side * side, 2) as (x, y) in the unit box, row by row."""
    with torch.inference_mode(False):
        steps = (torch.arange(side, device=device) + 0.5) / side
        return torch.cartesian_prod(steps, steps).flip(1)
