"""Rough alignments: the directions of edges, correlated at every shift and at some scales and angles."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from certmatch_models.pair.canvas import Canvas, on_device, shrunk, stretched, within_frame
from certmatch_models.pair.edges import correlations, edge_directions
from certmatch_models.pair.filters import centred_grid, sampled
from certmatch_models.pair.peaks import two_greatest
from certmatch_models.yielding import yield_point

APART = 5  # pixels between two alignments, at a's middle


@dataclass(frozen=True)
class Sweep:
    side: int  # pixels, to which both images are shrunk
    scales: np.ndarray
    angles: np.ndarray


UPRIGHT = Sweep(128, 1.09 ** np.arange(-4, 5), np.radians(range(-20, 21, 5)))
ANY_ANGLE = Sweep(84, 1.13 ** np.arange(-3, 4), np.radians(range(0, 360, 6)))


def rough_alignments(first: Canvas, second: Canvas, sweep: Sweep, count: int) -> list[np.ndarray]:
    """The best maps (3, 3) from a to b. a is turned and b is scaled, so each of those is done only once."""
    yield_point()
    side = 32 * round(1.5 * sweep.side / 32)
    turned, turns = _spectra(first, sweep.side, np.exp(1j * sweep.angles), side)
    scaled, scalings = _spectra(second, sweep.side, 1 / sweep.scales + 0j, side)
    found, scaled = [], scaled.conj_physical()
    for spectrum in turned:
        scores = correlations(spectrum, scaled).flatten(1)
        place, best, _ = two_greatest(scores)
        found.append(
            torch.stack([best / (torch.linalg.vector_norm(scores, dim=1) + 1e-6), place.float()], dim=1)
        )
    heights, places = torch.cat(found).cpu().numpy().T
    chosen, middle = list[np.ndarray](), np.append(np.divide(first.size, 2), 1)
    for index in np.argsort(-heights, kind="stable"):
        # The correlation wraps round, so take the shift that leaves the two middles nearest.
        down, across = (np.array(divmod(places[index], side)) + side / 2) % side - side / 2
        turn, scale = divmod(index, len(scalings))
        one = np.linalg.inv(scalings[scale]) @ [[1, 0, -across], [0, 1, -down], [0, 0, 1]] @ turns[turn]
        gaps = (np.linalg.norm((one - other) @ middle) * sweep.side / max(second.size) for other in chosen)
        chosen += [one] * all(gap > APART for gap in gaps)
        if len(chosen) == count:
            break
    return chosen


def _spectra(canvas: Canvas, longest: int, factors: np.ndarray, side: int) -> tuple[Tensor, np.ndarray]:
    """Of its edges in the middle of a square, turned and scaled by each complex factor: the spectra
    (factors, 2, side, side / 2 + 1), and the maps (factors, 3, 3) from the canvas, with 0 at that middle."""
    small, to_small = shrunk(canvas.rgb, longest)
    size = np.array(small.shape[1::-1])
    rgb, seen, shown = (
        on_device(one, canvas.device)
        for one in (small, within_frame(small), ~stretched(canvas.hidden, (*size,)))
    )
    directions = edge_directions(rgb.permute(2, 0, 1), seen) * shown
    linear = _as_matrices(factors)
    to_grid = directions.new_tensor(np.linalg.inv(linear) * (2 / size)[:, None])
    grid = centred_grid(side, canvas.device) @ to_grid.mT
    doubled = directions.new_tensor(_as_matrices((factors / np.abs(factors)) ** 2))
    moved = doubled @ sampled(directions, grid, "zeros").transpose(0, 1)
    centring = np.array([[1, 0, (1 - size[0]) / 2], [0, 1, (1 - size[1]) / 2]]) @ to_small
    maps = np.concatenate([linear @ centring, np.tile([0, 0, 1], (len(factors), 1, 1))], axis=1)
    return torch.fft.rfft2(moved.unflatten(2, (side, side))), maps


def _as_matrices(factors: np.ndarray) -> np.ndarray:
    """(k, 2, 2), which act as those complex numbers (k,) do."""
    return np.array([[factors.real, -factors.imag], [factors.imag, factors.real]]).transpose(2, 0, 1)
