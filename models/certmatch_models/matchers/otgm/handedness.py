"""A cost that tells left from right.

Distances cannot, since a mirror keeps them all. So each possible pair is asked whether a rotation or a mirror
better carries the one point's neighbours onto the other's, and a small network weighs the answers. It sees no
embedding, so what it learns holds for any class.
"""

import torch
from torch import Tensor, nn

from certmatch_models.matchers.otgm.encoder import relative_offsets
from certmatch_models.matchers.otgm.schedule import RATE

STEPS = (1, 2, 4)  # the transport steps that pay for it
MOST_POINTS = 64  # a side; points denser than that come from one scene, where the alignment does better
# The neighbourhoods before any training, as weights of log distance, similarity and distance:
# the nearest points, all points, look-alikes, and the fairly near.
FIRST_NEIGHBOURHOODS = [[-1, 0, 0], [0, 0, 0], [-0.3, 1, 0], [-0.5, 0, 0]]
GAIN = 3  # speeds up the learning of these few weights
HIDDEN, HINTS = 16, 6
LENGTH_GUARD = 0.002
SELF_PENALTY = 30  # keeps a point out of its own neighbourhood


class Handedness(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        answers = 4 * len(FIRST_NEIGHBOURHOODS)
        self.neighbourhoods = nn.Parameter(torch.tensor(FIRST_NEIGHBOURHOODS) / GAIN)
        self.direct = nn.Parameter(torch.zeros(len(STEPS), answers))
        self.hidden = nn.Linear(HINTS + answers, HIDDEN)
        self.output = nn.Parameter(torch.zeros(HIDDEN))

    def directions(self, points: Tensor, similarity: Tensor, real: Tensor | None = None) -> Tensor:
        """Points (batch, n, 2) and their similarity (batch, n, n) to the weighted unit vectors from each to
        its neighbours, as (batch, neighbourhoods, 2 n, n) with the x parts first."""
        dx, dy = relative_offsets(points, real)
        length = (dx * dx + dy * dy + LENGTH_GUARD).sqrt()
        described = torch.stack([length.log(), similarity * 4, length], dim=1).flatten(2)
        scores = (GAIN * self.neighbourhoods @ described).unflatten(2, dx.shape[1:])
        scores = scores - SELF_PENALTY * torch.eye(dx.shape[1], device=dx.device)
        if real is not None:
            scores = scores.masked_fill(real == 0, -torch.inf)
        weights = (scores.log_softmax(dim=3) / 2).exp() / length[:, None]
        return torch.cat([weights * dx[:, None], weights * dy[:, None]], dim=2)

    def forward(self, step: int, a: Tensor, b: Tensor, plan: Tensor, hints: list[Tensor]) -> Tensor:
        """Both sides' `directions`, the plan and the other costs, each (batch, n, m), to a cost like them."""
        n, m = plan.shape[1:]
        # For each pair, the 2 x 2 covariance of the directions to its matched neighbours.
        covariance = a @ plan[:, None] @ b.mT
        (xx, xy), (yx, yy) = (rows.split(m, dim=3) for rows in covariance.split(n, dim=2))
        rotated = ((xx + yy).square() + (xy - yx).square() + 1e-3).sqrt()
        mirrored = ((xx - yy).square() + (xy + yx).square() + 1e-3).sqrt()
        answers = 2 * torch.cat([rotated, mirrored, xx, yy], dim=1).flatten(2)
        inputs = torch.cat([torch.stack(hints, dim=1).flatten(2), answers], dim=1)
        cost = GAIN * self.hidden(inputs.mT).relu() @ self.output
        return (cost - RATE * self.direct[STEPS.index(step)] @ answers).view_as(plan)
