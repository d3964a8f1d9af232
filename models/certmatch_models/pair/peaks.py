"""Where scores are greatest."""

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 16


def two_greatest(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each row of (n, m): the column of its greatest, that value, and the next greatest. Each is (n,).

    A CPU finds a greatest value far sooner than its place, so the place is sought only in the best block.
    """
    if spare := -scores.shape[1] % BLOCK:
        scores = functional.pad(scores, (0, spare), value=-torch.inf)
    blocks = scores.unflatten(1, (BLOCK, -1))
    of_blocks = blocks.amax(dim=1)
    best, block = of_blocks.max(dim=1, keepdim=True)
    within = blocks.gather(2, block[:, None].expand(-1, BLOCK, 1))[..., 0]
    place = within.argmax(dim=1, keepdim=True)
    others = of_blocks.scatter_(1, block, -torch.inf), within.scatter_(1, place, -torch.inf)
    return (place * blocks.shape[2] + block)[:, 0], best[:, 0], torch.cat(others, dim=1).amax(dim=1)


def peaks(scores: Tensor) -> Tensor:
    """Scores (k, side, side) to where each is greatest (k, 2), between pixels by a parabola."""
    side, flat = scores.shape[1], scores.flatten(1)
    at, top = flat.max(dim=1, keepdim=True)

    def along(place: Tensor, stride: int) -> Tensor:
        inside = stride * ((place > 0) & (place < side - 1))
        before, after = flat.gather(1, top - inside), flat.gather(1, top + inside)
        return place + (after - before) / (4 * at - 2 * before - 2 * after + 1e-9)

    return torch.cat([along(top % side, 1), along(top // side, side)], dim=1)
