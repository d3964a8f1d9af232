"""Landmarks to the pixel: patches of the templates' gradients are sought nearby, from coarse to fine."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.landmarks.encoded import LEVELS, Encoded, Template
from certmatch_models.pair.filters import centred_grid, sampled
from certmatch_models.yielding import yield_point

# In pixels of each level:
HALF_PATCH, WINDOW, SEARCH_RADIUS, USUAL_MOVE = 10, 6, 6, 2.5
SHARPNESS, POOLING = 20, 5  # log odds for each unit of similarity: between places, and between templates
NEARLY_EXACT = 0.9  # a correlation, from which a point goes to the very peak
NEIGHBOURHOOD, STIFFNESS = 0.15, 0.005  # of the local affine map, in the unit box
AT_ONCE = 64  # landmarks


def refined(
    points: Tensor, image: Encoded, templates: Sequence[Template]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Estimates (k, 2) in the image's unit box to better ones, with signals (k,) of how well they fit.
    Where nothing correlates, a point stays."""
    signals, last = dict[str, Tensor](), len(image.pyramid) - 1
    labels, shape = (
        points.new_tensor(np.array([one.points for one in templates])),
        points.new_tensor(image.pose.shape),
    )
    for level in [*range(last), last, last]:
        pixel, parts = 1 / (LEVELS[level] * shape), []
        own, *others = (
            one.pyramid[min(level, len(one.pyramid) - 1)] / 255
            for one in (image, *(one.image for one in templates))
        )
        for some in _in_parts(points):
            steps = pixel[:, None] * _local_affine_maps(points, labels, some)[0]
            around = _sampled(own, points[some], pixel.diag(), HALF_PATCH + SEARCH_RADIUS + 1)
            each = zip(others, labels[:, some].nan_to_num(), steps, strict=True)
            found = _correlations(around, torch.stack([_sampled(*one, HALF_PATCH + 1) for one in each]))
            parts.append(_moves(found.masked_fill(labels[:, some, :1].isnan(), torch.nan)))
        moves, best, scatter = map(torch.cat, zip(*parts, strict=True))
        points = points + moves * pixel
        if level < len(LEVELS) - 1:
            signals |= {f"correlation_{level}": best, f"scatter_{level}": (scatter + 0.1).log()}
    misses = [_local_affine_maps(points, labels, some)[1] - labels[:, some] for some in _in_parts(points)]
    off_shape = torch.cat(misses, dim=1).norm(dim=2).nan_to_num(1).amin(dim=0)
    return points, signals | {"off_shape": (off_shape + 0.005).log()}


def _in_parts(points: Tensor) -> Iterator[slice]:
    for first in range(0, len(points), AT_ONCE):
        yield_point()
        yield slice(first, first + AT_ONCE)


def _local_affine_maps(points: Tensor, labels: Tensor, some: slice) -> tuple[Tensor, Tensor]:
    """Around some of the points (k, 2), the affine maps onto each template's labels (templates, k, 2) that
    the other points suggest: their linear parts (templates, some, 2, 2), and where they put the point
    (templates, some, 2)."""
    nearness = (-torch.cdist(points[some], points).square() / (2 * NEIGHBOURHOOD**2)).exp() + 1e-3
    nearness.diagonal(some.start).zero_()
    terms, shifts = functional.pad(points, (0, 1), value=1), (labels - points).nan_to_num()
    products = terms[:, :, None] * torch.cat([terms.expand(len(labels), -1, -1), shifts], dim=2)[:, :, None]
    sums = (nearness @ (products.flatten(2) * labels[..., :1].isfinite())).unflatten(2, (3, 5))
    stiffness = points.new_tensor([STIFFNESS, STIFFNESS, 1e-9]).diag()
    solved = torch.linalg.solve(sums[..., :3] + stiffness, sums[..., 3:])
    linear = solved[..., :2, :] + torch.eye(2, device=points.device)
    return linear, points[some] + (terms[some, None] @ solved)[..., 0, :]


def _correlations(around: Tensor, patches: Tensor) -> Tensor:
    """Of the image around some points (some, wide, wide) with the templates' patches (templates, some, side,
    side), as (templates, some, moves)."""
    size, patches = 2 * HALF_PATCH + 1, _gradients(patches).flatten(2)
    window = (-centred_grid(size, around.device).square().sum(dim=1) / (2 * WINDOW**2)).exp().repeat(2)
    # Every shift of a patch is one column of a product.
    shifted = _gradients(around).unfold(2, size, 1).unfold(3, size, 1).permute(0, 2, 3, 1, 4, 5)
    shifted, weighted = shifted.flatten(1, 2).flatten(2), patches * window
    products = (weighted.transpose(0, 1) @ shifted.mT).transpose(0, 1)
    own, others = torch.linalg.vecdot(weighted, patches)[..., None], shifted.square_() @ window
    return products / ((own + 0.01) * (others + 0.01)).sqrt()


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


def _sampled(grey: Tensor, centres: Tensor, steps: Tensor, half: int) -> Tensor:
    """Patches (k, side, side) around the centres (k, 2) in the unit box. The rows of (2, 2) or (k, 2, 2) are
    their two steps."""
    side = 2 * half + 1
    grid = centred_grid(side, grey.device) @ (2 * steps).float() + (2 * centres[:, None] - 1).float()
    return sampled(grey[None], grid)[0].unflatten(1, (side, side))


def _gradients(grey: Tensor) -> Tensor:
    """(..., side, side) to (..., 2, side - 2, side - 2). The square root lets faint edges count too."""
    dx, dy = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    return torch.stack([dx, dy], dim=-3) * ((dx * dx + dy * dy).sqrt() + 0.01).rsqrt().unsqueeze(-3)
