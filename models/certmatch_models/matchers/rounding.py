"""From soft plans to one-to-one assignments: exactly on the CPU, and by an auction on a GPU."""

import math

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from certmatch_models.devices.threads import on_threads
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.matchers.transport import TINY

# Of a pair that partial matching keeps. Among dense points a true pair shares its mass with neighbours,
# and at one half most were dropped.
LEAST_MASS = 0.25
FEW_POINTS = 16  # so few are assigned sooner than a thread starts
ROUNDS_UP_TO = {16: 32, 64: 128, math.inf: 256}  # of the auction, by the points of the larger side
FIRST_RAISE, LAST_RAISE = 1e-4, 0.01  # the least by which a bid raises a price, in its row's greatest mass


def round_plans(plans: Tensor, least_mass: float | None = None) -> Tensor:
    """Plans (batch, n, m) to partners (batch, n), less the pairs with no more than `least_mass`.

    A plan that is not finite matches nothing.
    """
    _, n, m = plans.shape
    if n > m:
        return invert(round_plans(plans.mT, least_mass), n)
    if not plans.is_cpu:
        return round_on_device(plans, least_mass)
    scores = plans.nan_to_num(0, 0, 0).numpy()
    partners = scores.argmax(axis=2)
    # Row maxima in distinct columns are already the optimum.
    contested = np.flatnonzero((np.diff(np.sort(partners, axis=1), axis=1) == 0).any(axis=1))

    def assign(part: slice) -> None:
        for sample in contested[part]:
            partners[sample] = linear_sum_assignment(scores[sample], maximize=True)[1]

    if n > FEW_POINTS:
        on_threads(assign, len(contested))
    else:
        assign(slice(None))
    return _kept(plans, torch.from_numpy(partners), least_mass)


def round_on_device(
    plans: Tensor, least_mass: float | None = None, real: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """As `round_plans`, for n <= m, in a fixed number of steps for which the host never waits.

    It is Bertsekas's auction, which may miss the optimum where a plan is nearly flat. `real` (n,) and (m,)
    are 0 for padding, which takes no part.
    """
    batch, n, m = plans.shape
    rows, columns = (torch.arange(count, device=plans.device) for count in (n, m))
    has_row, has_column = (rows >= 0, columns >= 0) if real is None else (real[0] > 0, real[1] > 0)
    values = plans.nan_to_num(0, 0, 0).masked_fill(~has_column, -torch.inf)
    owners, waiting = columns.new_full((batch, 1, m), UNMATCHED), has_row[:, None]
    peaks = values.amax(dim=2, keepdim=True) + TINY
    rounds = next(rounds for most, rounds in ROUNDS_UP_TO.items() if m <= most)
    for least_raise in np.geomspace(FIRST_RAISE, LAST_RAISE, rounds).tolist():
        best, wanted = values.max(dim=2, keepdim=True)
        is_wanted = columns == wanted
        second = values.masked_fill(is_wanted, -torch.inf).amax(dim=2, keepdim=True)
        bids = (best - second + least_raise * peaks).clamp(max=2)  # a single column has no second
        raises, bidders = (bids * (is_wanted & waiting)).max(dim=1, keepdim=True)
        values, owners = values - raises, bidders.where(raises > 0, owners)
        waiting = has_row[:, None] & (owners != rows[:, None]).all(dim=2, keepdim=True)
    # Any row that still waits takes the next free column.
    free = (owners == UNMATCHED) & has_column
    leftovers = waiting & free & (waiting.cumsum(dim=1) == free.cumsum(dim=2))
    partners = ((owners == rows[:, None]) | leftovers).int().argmax(dim=2)
    return _kept(plans, partners, least_mass)


def invert(partners: Tensor, size: int) -> Tensor:
    """Partners (batch, n) among `size` points, seen from the other side: (batch, size)."""
    inverse = partners.new_full((len(partners), size + 1), UNMATCHED)
    own = torch.arange(partners.shape[1], device=partners.device).expand_as(partners)
    return inverse.scatter(1, partners.masked_fill(partners == UNMATCHED, size), own)[:, :size]


def _kept(plans: Tensor, partners: Tensor, least_mass: float | None) -> Tensor:
    dropped = ~plans.sum(dim=(1, 2)).isfinite()[:, None]
    if least_mass is not None:
        dropped = dropped | (plans.gather(2, partners[..., None])[..., 0] <= least_mass)
    return partners.masked_fill(dropped, UNMATCHED)
