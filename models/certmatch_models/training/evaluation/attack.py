"""A projected-gradient attack on keypoints, through the soft plan and averaged over noise."""

import torch
from torch import Tensor

from certmatch_models.certify.noise import NoisePair
from certmatch_models.matchers.dense.matcher import PreparedDense
from certmatch_models.matchers.network_matcher import PreparedPair

STEPS, DRAWS = 12, 4


def margins(plan: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Plan (batch, n, m) to the log-odds (batch, pairs) of those pairs, which keep a slope near certainty."""
    log_plan = plan[:, rows].log()
    own = torch.nn.functional.one_hot(columns, plan.shape[2]).bool()
    return log_plan[:, own] - log_plan.masked_fill(own, -torch.inf).logsumexp(dim=2)


def attack(
    prepared: PreparedPair | PreparedDense,
    points: tuple[Tensor, Tensor],
    pairs: tuple[Tensor, Tensor],
    to_break: int,
    budgets: Tensor,
    move_b: bool,
    noises: NoisePair | None,
    generator: torch.Generator,
) -> Tensor:
    """Shifts (budgets, n + m, 2) in pixels, each of that L2 length, against the weakest `to_break` pairs.

    `pairs` are the rows and columns to attack. Without `noises` the target is the plain matcher.
    """
    clean, n = torch.cat(points), len(points[0])
    movable = ((torch.arange(len(clean)) < n) | move_b)[:, None]
    lengths, draws = budgets[:, None, None], DRAWS if noises else 1
    shifts = (
        0.05
        * lengths
        * _unit(torch.randn(len(budgets), *clean.shape, generator=generator).double() * movable)
    )
    for step in range(STEPS):
        shifts.requires_grad_()
        moved = (clean + shifts).repeat_interleave(draws, dim=0)
        if noises:
            standard = torch.randn(moved.shape, generator=generator).double()
            moved = moved + torch.cat(
                [noises[0].colour(standard[:, :n]), noises[1].colour(standard[:, n:])], dim=1
            )
        odds = (
            margins(prepared.plan(moved[:, :n], moved[:, n:]).cpu(), *pairs)
            .unflatten(0, (-1, draws))
            .mean(dim=1)
        )
        (gradient,) = torch.autograd.grad(odds.topk(to_break, largest=False).values.sum(), shifts)
        shifts = shifts.detach() - 0.5 * (1 - step / STEPS) * lengths * _unit(gradient.nan_to_num() * movable)
        shifts *= (lengths / shifts.norm(dim=(1, 2), keepdim=True)).clamp(max=1)
    return lengths * _unit(shifts)


def _unit(shifts: Tensor) -> Tensor:
    return shifts / (shifts.norm(dim=(1, 2), keepdim=True) + 1e-30)
