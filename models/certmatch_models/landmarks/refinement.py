"""Landmarks to the pixel: patches of the templates' gradients are sought nearby, from coarse to fine."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.calibration.scorer import Signals
from certmatch_models.landmarks.encoded import LEVELS, Encoded, Template
from certmatch_models.pair.filters import centred_grid, sampled
from certmatch_models.yielding import yield_point

# In pixels of each level:
HALF_PATCH, WINDOW, SEARCH_RADIUS, USUAL_MOVE = 10, 6, 6, 2.5
SHARPNESS, POOLING = 20, 5  # log odds for each unit of similarity: between places, and between templates
NEARLY_EXACT = 0.9  # a correlation, from which a point goes to the very peak
NEIGHBOURHOOD, STIFFNESS = 0.15, 0.005  # of the local affine map, in the unit box
AT_ONCE = 64  # landmarks


def refined(points: np.ndarray, image: Encoded, templates: Sequence[Template]) -> tuple[np.ndarray, Signals]:
    """Estimates (k, 2) in the image's unit box to better ones, with signals (k,) of how well they fit.
    Where nothing correlates, a point stays."""
    signals: Signals = {}
    last = len(image.pyramid) - 1
    for level in [*range(last), last, last]:
        pixel, parts = 1 / (LEVELS[level] * image.pose.shape), []
        for first in range(0, len(points), AT_ONCE):
            yield_point()
            some = slice(first, first + AT_ONCE)
            maps = local_affine_maps(points, templates, some)[0]
            parts.append(_moves(_correlations(points, image, templates, some, maps, level)))
        moves, best, scatter = (torch.cat(one).double().cpu().numpy() for one in zip(*parts, strict=True))
        points = points + moves * pixel
        if level < len(LEVELS) - 1:
            signals |= {f"correlation_{level}": best, f"scatter_{level}": np.log(scatter + 0.1)}
    return points, signals


def local_affine_maps(
    points: np.ndarray, templates: Sequence[Template], some: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Around some of the points (k, 2), the affine maps onto each template that the other points suggest:
    their linear parts (templates, some, 2, 2), and where they put the point (templates, some, 2)."""
    nearness = np.exp(-np.square(points[some, None] - points).sum(axis=2) / (2 * NEIGHBOURHOOD**2)) + 1e-3
    nearness[np.arange(len(nearness)), np.arange(len(points))[some]] = 0
    has, labels = np.array([one.has for one in templates]), np.array([one.points for one in templates])
    terms = np.c_[points, np.ones(len(points))]
    shifts = np.nan_to_num(labels - points)
    products = (
        terms[:, :, None] * np.concatenate([np.broadcast_to(terms, (*has.shape, 3)), shifts], 2)[:, :, None]
    )
    sums = (nearness @ (products * has[..., None, None]).reshape(*has.shape, -1)).reshape(len(has), -1, 3, 5)
    solved = np.linalg.solve(sums[..., :3] + np.diag([STIFFNESS, STIFFNESS, 1e-9]), sums[..., 3:])
    return solved[..., :2, :] + np.eye(2), points[some] + (terms[some, None] @ solved)[..., 0, :]


def _correlations(
    points: np.ndarray,
    image: Encoded,
    templates: Sequence[Template],
    some: slice,
    maps: np.ndarray,
    level: int,
) -> Tensor:
    """(templates, some, moves), with NaN where a template lacks the landmark."""
    pixel = 1 / (LEVELS[level] * image.pose.shape)
    around = _gradients(
        _sampled(image, level, points[some], np.diag(pixel)[None], HALF_PATCH + SEARCH_RADIUS + 1)
    )
    each = [
        _sampled(one.image, level, np.nan_to_num(one.points[some]), pixel[:, None] * own, HALF_PATCH + 1)
        for one, own in zip(templates, maps, strict=True)
    ]
    patches, device = _gradients(torch.stack(each)), around.device
    window = (-centred_grid(2 * HALF_PATCH + 1, device).square().sum(dim=1) / (2 * WINDOW**2)).exp().repeat(2)
    # Every shift of a patch is one column of a product.
    size = 2 * HALF_PATCH + 1
    shifted = around.unfold(2, size, 1).unfold(3, size, 1).permute(0, 2, 3, 1, 4, 5).flatten(1, 2).flatten(2)
    weighted = patches.flatten(2) * window
    products = (weighted.transpose(0, 1) @ shifted.mT).transpose(0, 1)
    own = torch.linalg.vecdot(weighted, patches.flatten(2))[..., None]
    others = shifted.square_() @ window
    has = torch.from_numpy(np.array([one.has[some] for one in templates])).to(device)
    return (products / ((own + 0.01) * (others + 0.01)).sqrt()).where(has[..., None], torch.nan)


def _moves(correlations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each landmark's move (k, 2), its best correlation (k,), and the scatter of the likely moves (k,)."""
    offsets = centred_grid(side := 2 * SEARCH_RADIUS + 1, correlations.device)
    similarity = (POOLING * correlations.clamp(min=0) ** 1.5).nan_to_num(-50).logsumexp(dim=0) / POOLING
    chances = (SHARPNESS * similarity - offsets.square().sum(dim=1) / (2 * USUAL_MOVE**2)).softmax(dim=1)
    mean = chances @ offsets
    scatter = (chances @ offsets.square() - mean.square()).sum(dim=1).clamp(min=0).sqrt()

    # The mean is drawn towards the start and along any edge, which a near copy has no need of.
    known = correlations.nan_to_num(0)
    best, which = known.amax(dim=2).max(dim=0)
    surface = known[which, torch.arange(len(which), device=which.device)]
    top = (surface - 1e-4 * offsets.square().sum(dim=1)).argmax(dim=1, keepdim=True)
    peak = offsets[top[:, 0]]
    for axis, stride in enumerate((1, side)):
        before, at, after = (surface.gather(1, (top + by * stride) % side**2)[:, 0] for by in (-1, 0, 1))
        peak[:, axis] += ((after - before) / (2 * (2 * at - before - after)).clamp(min=1e-6)).clamp(-0.5, 0.5)
    exactness = ((best - NEARLY_EXACT) / ((1 - NEARLY_EXACT) / 2)).clamp(0, 1)
    return mean.lerp(peak, exactness[:, None]), best, scatter


def _sampled(image: Encoded, level: int, centres: np.ndarray, steps: np.ndarray, half: int) -> Tensor:
    """Patches (k, side, side) around the centres (k, 2), whose two steps are the rows of (k or 1, 2, 2)."""
    grey, side = image.pyramid[min(level, len(image.pyramid) - 1)].float(), 2 * half + 1
    frames = np.concatenate([np.broadcast_to(steps, (len(centres), 2, 2)), centres[:, None] - 0.5], axis=1)
    grid = functional.pad(centred_grid(side, grey.device), (0, 1), value=1) @ grey.new_tensor(2 * frames)
    return sampled(grey[None], grid)[0].unflatten(1, (side, side)) / 255


def _gradients(grey: Tensor) -> Tensor:
    """(..., side, side) to (..., 2, side - 2, side - 2). The square root lets faint edges count too."""
    dx, dy = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    return torch.stack([dx, dy], dim=-3) * ((dx * dx + dy * dy).sqrt() + 0.01).rsqrt().unsqueeze(-3)
