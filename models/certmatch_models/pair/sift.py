"""RootSIFT on the device (Lowe, 2004; Arandjelović and Zisserman, 2012).

It differs from OpenCV's in two ways, which make it twice as fast on a CPU: the picture is not enlarged
first, and each patch is read on a fixed grid. A picture is grey (height, width), from 0 to 1.
"""

from functools import cache
from itertools import accumulate, pairwise
from math import cos, pi, sqrt

import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.pair.filters import blurred, centred_grid, sampled

LEVELS, FIRST_SIGMA, OWN_SIGMA = 3, 0.8, 0.5  # of an octave; the last is the blur that any picture has
LEAST_CONTRAST, MOST_ELONGATED = 0.005, 10
BORDER, MARGIN, SMALLEST_OCTAVE = 3, 12, 20  # pixels of an octave
ANGLES, ANGLE_SIGMAS, SECOND_PEAK = 36, 1.5, 0.8
CELLS, DIRECTIONS, CELL_SIGMAS, MOST_OF_A_BIN = 4, 8, 3, 0.2
ANGLE_PATCH, DESCRIPTOR_PATCH = 8, 14  # gradients along a side, one sigma apart
AT_ONCE = 256  # descriptors


def positions(grey: Tensor, most: int) -> Tensor:
    """Of the keypoints (k, 2), the strongest first."""
    x, y, _, octave = _strongest(_scale_space(grey), most)
    return torch.stack([x, y], dim=1) * 2 ** octave[:, None]


def described(grey: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Keypoints (k, 4) as x, y, sigma and angle, and their unit descriptors (k, 128). One that has several
    angles is listed for each."""
    octaves = _scale_space(grey)
    x, y, level, octave = _strongest(octaves, most)
    sigma, (atlas, tops) = FIRST_SIGMA * 2 ** (level / LEVELS), _atlas(octaves)
    top = tops[(octave * LEVELS + (level.round() - 1).clamp(0, LEVELS - 1)).long()]
    upright = torch.stack([x + MARGIN, y + MARGIN + top, sigma, torch.zeros_like(sigma)], dim=1)
    rows, angle = (one[:most] for one in _angles(_gradients(atlas, upright, ANGLE_PATCH)))
    frames = torch.column_stack([upright[rows, :2], sigma[rows] * angle.cos(), sigma[rows] * angle.sin()])
    keypoints = torch.column_stack([(torch.stack([x, y, sigma]) * 2**octave).T[rows], angle])
    return keypoints, _descriptors(_gradients(atlas, frames, DESCRIPTOR_PATCH))


def mirrored(descriptors: Tensor) -> Tensor:
    """Those (k, 128) of the same keypoints in the picture's mirror image."""
    return descriptors.view(-1, CELLS, CELLS, DIRECTIONS).flip(1, 3).roll(1, 3).flatten(1)


def _scale_space(grey: Tensor) -> list[Tensor]:
    """Each octave's levels (LEVELS + 3, height, width)."""
    sigmas = [FIRST_SIGMA * 2 ** (level / LEVELS) for level in range(LEVELS + 3)]
    steps = [sqrt(after**2 - before**2) for before, after in pairwise(sigmas)]
    first, octaves = blurred(grey[None], sqrt(FIRST_SIGMA**2 - OWN_SIGMA**2)), list[Tensor]()
    while not octaves or min(first.shape[1:]) >= SMALLEST_OCTAVE:
        octaves.append(torch.cat([*accumulate(steps, blurred, initial=first)]))
        first = octaves[-1][LEVELS, None, ::2, ::2]
    return octaves


def _strongest(octaves: list[Tensor], most: int) -> Tensor:
    """(4, k): x, y and level, each between its steps, and the octave that they are of."""
    places, around = (
        torch.cat(one, dim=-1) for one in zip(*map(_extrema, octaves, range(len(octaves))), strict=True)
    )
    lines = around[1, 1], around[1, :, 1], around[:, 1, 1]
    slope = torch.stack([(one[2] - one[0]) / 2 for one in lines])
    xx, yy, ss = (one[2] + one[0] - 2 * one[1] for one in lines)
    planes = around[1], around[:, 1], around[:, :, 1]
    xy, xs, ys = ((one[2, 2] + one[0, 0] - one[0, 2] - one[2, 0]) / 4 for one in planes)
    hessian = torch.stack([xx, xy, xs, xy, yy, ys, xs, ys, ss]).unflatten(0, (3, 3))
    cofactors = torch.linalg.cross(hessian.roll(-1, 0), hessian.roll(1, 0), dim=1)
    move = -(cofactors * slope).sum(dim=1) / (cofactors[0] * hessian[0]).sum(dim=0)
    contrast = (around[1, 1, 1] + (slope * move).sum(dim=0) / 2).abs()
    is_round = MOST_ELONGATED * (xx + yy) ** 2 < (MOST_ELONGATED + 1) ** 2 * cofactors[2, 2]
    (kept,) = (is_round & (contrast >= LEAST_CONTRAST) & (move.abs().amax(dim=0) < 1)).nonzero().T
    kept = kept[contrast[kept].argsort(descending=True, stable=True)[:most]]
    return places[:, kept] + torch.cat([move[:, kept], move.new_zeros(1, len(kept))])


def _extrema(levels: Tensor, octave: int) -> tuple[Tensor, Tensor]:
    """Of the differences of Gaussians: x, y, level and octave (4, k), and the values around (3, 3, 3, k)."""
    differences = levels[1:] - levels[:-1]
    (_, height, width), size = differences.shape, differences.abs()
    greatest = size[:, BORDER - 1 : 1 - BORDER, BORDER - 1 : 1 - BORDER]
    for axis in range(3):
        before, at, after = (greatest.narrow(axis, start, greatest.shape[axis] - 2) for start in range(3))
        greatest = torch.maximum(before, after).clamp_(min=at)
    is_peak = size[1:-1, BORDER:-BORDER, BORDER:-BORDER] >= greatest.clamp_(min=0.8 * LEAST_CONTRAST)
    level, y, x = is_peak.nonzero().T
    level, y, x = level + 1, y + BORDER, x + BORDER
    steps = torch.arange(-1, 2, device=levels.device)
    around = (steps[:, None, None] * height + steps[:, None]) * width + steps
    values = differences.take(around[..., None] + (level * height + y) * width + x)
    return torch.stack([x, y, level, torch.full_like(x, octave)]), values


def _atlas(octaves: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The levels that keypoints lie on, one below the other (1, height, width), and the first row of each."""
    widest = octaves[0].shape[2] + MARGIN
    tiles = [
        functional.pad(one[1 : LEVELS + 1], (MARGIN, widest - one.shape[2], MARGIN, MARGIN), "replicate")
        for one in octaves
    ]
    tops = accumulate((one.shape[1] for one in tiles for _ in range(LEVELS)), initial=0)
    return torch.cat([one.flatten(0, 1) for one in tiles])[None], tiles[0].new_tensor([*tops])


def _gradients(atlas: Tensor, frames: Tensor, side: int) -> Tensor:
    """Frames (k, 4), each a centre and the step along its first axis, to the gradients in each frame
    (k, 3, side * side): along that axis, across it, and their length."""
    (x, y), size = centred_grid(side + 1, atlas.device).T, atlas.new_tensor(atlas.shape[:0:-1])
    basis = torch.stack([x**0, x * 0, x * 0, x**0, x, y, -y, x]).view(4, 2, -1).mT * (2 / size)
    centred = frames - functional.pad(size - 1, (0, 2)) / 2
    patches = sampled(atlas, (centred @ basis.flatten(1)).unflatten(1, (-1, 2)))[0].unflatten(
        1, (side + 1, -1)
    )
    falling, rising = patches[:, 1:, 1:] - patches[:, :-1, :-1], patches[:, :-1, 1:] - patches[:, 1:, :-1]
    along, across = falling + rising, falling - rising
    return torch.stack([along, across, (along * along).addcmul_(across, across).sqrt_()], dim=1).flatten(2)


def _angles(gradients: Tensor) -> tuple[Tensor, Tensor]:
    """Each peak among a patch's directions: its patch (peaks,), and its angle."""
    (along, across, length), step = gradients.unbind(dim=1), 2 * pi / ANGLES
    window = (-centred_grid(ANGLE_PATCH, length.device).square().sum(dim=1) / (2 * ANGLE_SIGMAS**2)).exp()
    # Votes are summed as whole numbers, since a GPU adds in any order.
    bins = (across.atan2(along) / step + (ANGLES + 1) / 2).long()
    votes = bins.new_zeros(len(bins), ANGLES + 1).scatter_add_(1, bins, (length * (window * 2**24)).long())
    centres = torch.arange(ANGLES + 1, device=length.device) * step - pi
    votes = votes.float() @ (((centres[:, None] - centres[:-1]).cos() - 1) / (1.3 * step) ** 2).exp()
    before, after = votes.roll(1, 1), votes.roll(-1, 1)
    is_peak = (votes > before) & (votes >= after) & (votes >= SECOND_PEAK * votes.amax(dim=1, keepdim=True))
    rows, peaks = is_peak.nonzero().T
    before, at, after = (one[rows, peaks] for one in (before, votes, after))
    return rows, centres[peaks] + (after - before) / (2 * at - before - after) * (step / 2)


def _descriptors(gradients: Tensor) -> Tensor:
    directions, shares = _histogram(gradients.device)
    bins = torch.cat([(directions @ some).relu_() @ shares for some in gradients.split(AT_ONCE)])
    return functional.normalize(functional.normalize(bins.mT.flatten(1)).clamp_(max=MOST_OF_A_BIN).sqrt_())


@cache
def _histogram(device: torch.device) -> tuple[Tensor, Tensor]:
    """A gradient's weight for each direction (DIRECTIONS, 3), which is positive up to the next direction;
    and each gradient's share in each cell (gradients, cells)."""
    step = 2 * pi / DIRECTIONS
    angles = torch.arange(DIRECTIONS, device=device) * step
    places = centred_grid(DESCRIPTOR_PATCH, device) / CELL_SIGMAS
    shares = (1 - (places[:, None] - centred_grid(CELLS, device)).abs()).clamp(min=0).prod(dim=2)
    window = (-places.square().sum(dim=1, keepdim=True) / (2 * (CELLS / 2) ** 2)).exp()
    return torch.stack(
        [angles.cos(), angles.sin(), torch.full_like(angles, -cos(step))], dim=1
    ), shares * window
