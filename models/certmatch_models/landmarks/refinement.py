"""Landmarks to the pixel. Places nearby are scored by the templates' gradients at four scales, by the
votes, and by the shape."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.smoothing import smoothed
from certmatch_models.landmarks.encoded import LEVELS, Pyramid, Template
from certmatch_models.landmarks.frame import Frame
from certmatch_models.landmarks.shape_prior import log_prior
from certmatch_models.pair.filters import centred_grid, sampled

SEARCH_RADIUS, SEARCH_LEVEL = 20, 336  # in pixels of that level
HALF_PATCH, WINDOW, CONTRAST_WINDOW, EXACT_RADIUS = 10, 6, 4, 4  # in pixels of each level
FAINTEST = 0.025  # a difference of grey, below which contrast is not raised
PATCH_WEIGHT = 17  # log odds for each unit of correlation, times how well the patches fit in all
SHARPENING = 1.4  # of the final log odds, which puts the mean nearer to the mode
USUAL_MOVE, STAYING = 0.019, 2  # of the frame; the power by which farther moves are less likely
NEARLY_EXACT, COPIES = (
    0.9,
    3,
)  # a correlation with one of so many templates, from which a point takes its peak


def refined(
    points: np.ndarray,
    pyramid: Pyramid,
    frame: Frame,
    voters: Sequence[Template],
    some: slice,
    scores_at: Callable[[np.ndarray], Tensor],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Some landmarks' estimates (k, 2) in pixels to better ones, with signals (k,) of how well they fit.
    `scores_at` takes places (k, n, 2) in pixels to the log odds (k, n) that the votes give them."""
    side, device = 2 * SEARCH_RADIUS + 1, pyramid.levels[0].device
    offsets = centred_grid(side, device).double() / SEARCH_LEVEL
    surfaces = []
    for index, level in enumerate(LEVELS):
        radius = SEARCH_RADIUS * level // SEARCH_LEVEL
        around = _gradients(pyramid, frame, points, index, HALF_PATCH + radius)
        patches = _patches(voters, some, index)
        found = _correlations(
            around,
            patches.sum(dim=0) / patches.flatten(2).any(dim=2).sum(dim=0).clamp(min=1).view(-1, 1, 1, 1),
        )
        surfaces.append(
            functional.interpolate(found[:, None], side, mode="bicubic", align_corners=True).flatten(1)
        )
    fit = torch.stack(surfaces).amax(dim=2).mean()
    scores = PATCH_WEIGHT * fit * sum(surfaces) - STAYING * (offsets / USUAL_MOVE).square().sum(dim=1).log1p()
    scores += scores_at(points[:, None] + offsets.cpu().numpy() @ _steps(frame, 1))
    labels = offsets.new_tensor(np.array([_in(one.close.frame, one.points[some], frame) for one in voters]))
    candidates = offsets.new_tensor(_in(frame, points, frame))[:, None] + offsets
    prior = log_prior(candidates, scores.softmax(dim=1), labels)
    chances = (SHARPENING * (scores + prior)).softmax(dim=1)
    moves = chances @ offsets
    scatter = (chances @ offsets.square() - moves.square()).sum(dim=1).clamp(min=0).sqrt()
    signals = {f"correlation_{index}": (chances * one).sum(dim=1) for index, one in enumerate(surfaces)}
    signals |= {"scatter": (scatter + 5e-4).log(), "off_shape": (0.1 - (chances * prior).sum(dim=1)).log()}
    points = points + moves.cpu().numpy() @ _steps(frame, 1)
    points, signals["best_correlation"] = at_exact_peaks(points, pyramid, frame, voters, some)
    return points, {name: one.double().cpu().numpy() for name, one in signals.items()}


def at_exact_peaks(
    points: np.ndarray, pyramid: Pyramid, frame: Frame, voters: Sequence[Template], some: slice
) -> tuple[np.ndarray, Tensor]:
    """A mean is drawn towards the shape and along any edge, which a near copy has no need of. Also gives
    each point's best correlation (k,)."""
    copies, heights = [one for one in voters if not one.is_estimate][:COPIES], []
    for index in (len(LEVELS) - 1, len(LEVELS))[: 1 + (frame.size > 1.5 * LEVELS[-1])]:
        around = _gradients(pyramid, frame, points, index, HALF_PATCH + EXACT_RADIUS)
        peaks, best = _peaks(_correlations(around, _patches(copies, some, index)))
        exactness = ((best - NEARLY_EXACT) / ((1 - NEARLY_EXACT) / 2)).clamp(0, 1)
        points = points + (exactness[:, None] * peaks).cpu().numpy() @ _steps(frame, LEVELS[0] << index)
        heights.append(best)
    return points, heights[0]


def _in(own: Frame, points: np.ndarray, like: Frame) -> np.ndarray:
    """Pixels (k, 2) to places in their own frame, once that has the other's shape and a longer side of 1."""
    return np.asarray(own.to_unit(points) * like.extent / like.size)


def _steps(frame: Frame, level: int) -> np.ndarray:
    """The rows (2, 2) are one pixel of that level across the frame and down it, in the image's pixels."""
    return np.asarray((frame.matrix[:2, :2] / frame.extent).T * frame.size / level)


def _gradients(pyramid: Pyramid, frame: Frame, points: np.ndarray, index: int, half: int) -> Tensor:
    """Around points (k, 2) in pixels, on that level and along the frame's axes, as (k, 2, side, side). Each
    is divided by the contrast nearby, so that faint edges count too."""
    grey, side = pyramid.levels[index][None] / 255, 2 * half + 3
    steps = _steps(frame, LEVELS[0] << index) @ np.linalg.inv(pyramid.frame.matrix[:2, :2]).T
    centres = grey.new_tensor(2 * pyramid.frame.to_unit(np.nan_to_num(points)) - 1)
    grid = centred_grid(side, grey.device) @ grey.new_tensor(2 * steps) + centres[:, None]
    grey = sampled(grey, grid)[0].unflatten(1, (side, side))
    dx, dy = grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2], grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1]
    contrast = smoothed((dx * dx + dy * dy).permute(1, 2, 0), CONTRAST_WINDOW).permute(2, 0, 1).sqrt()
    return torch.stack([dx, dy], dim=1) / (contrast[:, None] + FAINTEST)


def _patches(templates: Sequence[Template], some: slice, index: int) -> Tensor:
    """Around their labels (templates, k, 2, side, side), of unit length in the window, or 0 where missing."""
    patches = torch.stack(
        [_gradients(one.pyramid, one.close.frame, one.points[some], index, HALF_PATCH) for one in templates]
    )
    has = patches.new_tensor(np.array([one.has[some] for one in templates]))
    energy = (patches.square() * _window(patches)).sum(dim=(2, 3, 4))
    return patches * (has / (energy + 0.01).sqrt())[..., None, None, None]


def _window(patches: Tensor) -> Tensor:
    side = patches.shape[-1]
    return (-centred_grid(side, patches.device).square().sum(dim=1) / (2 * WINDOW**2)).exp().view(side, side)


def _correlations(around: Tensor, patches: Tensor) -> Tensor:
    """Of gradients (k, 2, wide, wide) with patches (..., k, 2, side, side), as (..., k, moves, moves)."""
    moves, window = around.shape[-1] - patches.shape[-1] + 1, _window(patches)
    size = (next_fast_len(around.shape[-1], real=True),) * 2

    def correlated(maps: Tensor, kernels: Tensor) -> Tensor:
        spectra = torch.fft.rfft2(maps, size) * torch.fft.rfft2(kernels, size).conj_physical()
        return torch.fft.irfft2(spectra.sum(dim=-3), size)[..., :moves, :moves]

    energy = correlated(around.square().sum(dim=1, keepdim=True), window)
    return correlated(around, patches * window) / (energy.clamp(min=0) + 0.01).sqrt()


def _peaks(correlations: Tensor) -> tuple[Tensor, Tensor]:
    """(templates, k, side, side) to the move (k, 2) to the highest peak of any, and its height (k,)."""
    side = correlations.shape[-1]
    offsets, (best, which) = centred_grid(side, correlations.device), correlations.amax(dim=(2, 3)).max(dim=0)
    surface = correlations[which, torch.arange(len(which), device=which.device)].flatten(1)
    top = (surface - 1e-4 * offsets.square().sum(dim=1)).argmax(dim=1, keepdim=True)
    peak = offsets[top[:, 0]]
    for axis, stride in enumerate((1, side)):
        before, at, after = (surface.gather(1, (top + by * stride) % side**2)[:, 0] for by in (-1, 0, 1))
        peak[:, axis] += ((after - before) / (2 * (2 * at - before - after)).clamp(min=1e-6)).clamp(-0.5, 0.5)
    return peak, best
