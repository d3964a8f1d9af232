"""Fused Wasserstein and Gromov-Wasserstein transport by proximal-point steps (Xu et al., 2019).

Every point has mass 1. Step and sweep counts are fixed, so no sample's plan depends on its batch.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

LOG_FLOOR = -40.0  # far below any mass that matters, and clear of slow denormal numbers
LEAST_LOG_MASS = -60.0  # in a finished plan
TINY, FAR = 1e-9, 1e30
MOST_ANCHORS = 128


def transport(
    cost_at: Callable[[int, Tensor], Tensor],
    like: Tensor,
    steps: int,
    sweeps: int,
    partial: bool = False,
    real: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Repeat T <- argmin <cost_at(step, T), T'> + KL(T' | T), and return log T.

    `like` gives the shape (batch, n, m), n <= m. Where m > n, a dummy row takes the spare columns' mass.
    With `partial` a dummy row and a dummy column take any point at no cost, so only pairs of
    negative cost attract mass. Dummies come last in the result. `real` (n,) and (m,) are 0 for padding.
    """
    batch, n, m = like.shape
    dummy_row, dummy_column = int(partial or m > n or real is not None), int(partial)
    rows, columns = real or (like.new_ones(n), like.new_ones(m))
    spare = columns.sum(dim=0, keepdim=True) - (0 if partial else rows.sum())
    row_mass = torch.cat([rows, spare])[: n + dummy_row, None, None]
    column_mass = torch.cat([columns, rows.sum(dim=0, keepdim=True)])[None, : m + dummy_column, None]
    absent = None if real is None else row_mass * column_mass == 0
    # Samples go last: a sum over ten points then runs along whole vectors of samples.
    log_plan = (row_mass * column_mass / row_mass.sum()).log().expand(-1, -1, batch)
    plan = log_plan.exp()
    for step in range(steps):
        cost = cost_at(step, plan[:n, :m].permute(2, 0, 1).contiguous())
        cost = functional.pad(cost, (0, dummy_column, 0, dummy_row)).permute(1, 2, 0).contiguous()
        log_plan, plan = sinkhorn(log_plan - cost, row_mass, column_mass, sweeps, absent)
    return log_plan.permute(2, 0, 1)


def sinkhorn(
    log_kernel: Tensor, row_mass: Tensor, column_mass: Tensor, sweeps: int, absent: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Scale exp(log_kernel) (rows, columns, batch) towards the masses; returns the log plan and the plan.

    The kernel is first shifted in the log domain until each row and column peaks at 1. The sweeps then
    cannot overflow, and need no exponential of their own. Entries that are `absent` get no mass.
    """

    def without_absent(values: Tensor, filling: float) -> Tensor:
        return values if absent is None else values.masked_fill(absent, filling)

    row_peak = without_absent(log_kernel.detach(), -FAR).amax(dim=1, keepdim=True)
    log_kernel = without_absent(log_kernel - row_peak, -FAR)
    column_peak = log_kernel.detach().amax(dim=0, keepdim=True)
    log_kernel = log_kernel - column_peak
    kernel = without_absent(log_kernel, -FAR).clamp(min=LOG_FLOOR).exp()
    # Starting from the undone column shift keeps the previous step's potentials as the warm start.
    column_scale = column_peak.clamp(min=LOG_FLOOR / 2).exp()
    row_scale = row_mass / (kernel * column_scale).sum(dim=1, keepdim=True)
    for _ in range(sweeps):
        column_scale = column_mass / (kernel * row_scale).sum(dim=0, keepdim=True)
        row_scale = row_mass / (kernel * column_scale).sum(dim=1, keepdim=True)
    log_plan = log_kernel + row_scale.log() + column_scale.log()
    return log_plan, without_absent(log_plan.clamp(min=LOG_FLOOR / 2).exp(), 0)


def anchor_stride(n: int) -> int:
    """The Gromov-Wasserstein cost is a mean over the plan, for which every so many of its rows will do."""
    return -(-n // MOST_ANCHORS)


class GromovCost:
    """cost[i, j] = mean over T[i', j'] of |A[i, i'] - B[j, j']|^2, in O(n^2 m + n m^2) (Peyre et al., 2016).

    Edges are (batch, n, n, channels) and (batch, m, m, channels). With `rescale`, each side's edges are
    divided by their root mean square over the points that the plan uses, which survives missing points.
    The mean is over every `stride`-th i'.
    """

    def __init__(self, edges_a: Tensor, edges_b: Tensor, rescale: bool = False, stride: int = 1) -> None:
        edges_a, self.stride = edges_a[:, :, ::stride], stride
        self.edges_a = edges_a.flatten(2)
        self.edges_b = edges_b.permute(0, 2, 3, 1).flatten(2)
        self.squares_a = torch.linalg.vecdot(edges_a, edges_a)
        self.squares_b = torch.linalg.vecdot(edges_b, edges_b)
        self.rescale = rescale

    def __call__(self, plan: Tensor) -> Tensor:
        """Plan (batch, n, m) to cost (batch, n, m)."""
        batch, _, m = plan.shape
        plan = plan[:, :: self.stride]
        plan = plan / (plan.sum(dim=(1, 2), keepdim=True) + TINY)
        rows, columns = plan.sum(dim=2, keepdim=True), plan.sum(dim=1, keepdim=True)
        own_a, own_b = self.squares_a @ rows, columns @ self.squares_b.mT
        cross = self.edges_a @ (plan @ self.edges_b).view(batch, -1, m)
        if self.rescale:
            scale_a = (own_a[:, :: self.stride] * rows).sum(dim=1, keepdim=True) + TINY
            scale_b = (own_b * columns).sum(dim=2, keepdim=True) + TINY
            own_a, own_b, cross = own_a / scale_a, own_b / scale_b, cross * (scale_a * scale_b).rsqrt()
        return (own_a + own_b).sub(cross, alpha=2)


def centred(points: Tensor, real: Tensor | None = None) -> Tensor:
    """Points (batch, n, 2) less their mean. Padding, where `real` (n,) is 0, goes to the origin."""
    if real is None:
        return points - points.mean(dim=1, keepdim=True)
    return (points - (points * real[:, None]).sum(dim=1, keepdim=True) / real.sum()) * real[:, None]


def offsets(origins: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Points (batch, n, 2) and (batch, m, 2) to the x and y of target minus origin, each (batch, n, m)."""
    (x0, y0), (x1, y1) = (points.permute(2, 0, 1).contiguous() for points in (origins, targets))
    return x1[:, None] - x0[:, :, None], y1[:, None] - y0[:, :, None]


def distances(points: Tensor) -> Tensor:
    """Points (batch, n, 2) to (batch, n, n), with a finite gradient at zero."""
    dx, dy = offsets(points, points)
    return (dx * dx + dy * dy + TINY).sqrt()
