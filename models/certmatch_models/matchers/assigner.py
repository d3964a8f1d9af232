"""A network and its rounding: from a batch of graphs to plans and partners."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.devices.cuda_graphs import Graphed
from certmatch_models.matchers.dense_cost import PADDING_SCORE, worth
from certmatch_models.matchers.network import Graph, Network
from certmatch_models.matchers.rounding import LEAST_MASS, invert, round_on_device, round_plans
from certmatch_models.matchers.transport import LEAST_LOG_MASS

# Beyond these a batch's kernels take longer than launching them does, and recording gains nothing.
PADDED_POINTS, PADDED_BATCHES = (12, 16, 24, 32, 48, 64), (128, 1024)
MOST_RECORDED_PAIRS = 2**20


class Assigner:
    """Bound to whole or to partial matching."""

    def __init__(self, network: Network, partial: bool) -> None:
        self.solve = network.forward_partial if partial else network
        self.is_partial = partial

    def plan(self, a: Graph, b: Graph) -> Tensor:
        """The soft plan (batch, n, m), for any counts, differentiably."""
        n, m = a.points.shape[1], b.points.shape[1]
        if n > m:
            return self.plan(b, a).mT
        return self.solve(a, b).log_plan[:, :n, :m].clamp(min=LEAST_LOG_MASS).exp()

    def __call__(self, a: Graph, b: Graph, scores: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The plans, and the partners (batch, n). `scores` (batch, n, m) are the dense plan's, if any."""
        plans = self.plan(a, b)
        return plans, round_plans(*self.to_round(plans, scores))

    def to_round(self, plans: Tensor, scores: Tensor | None) -> tuple[Tensor, float | None]:
        """What rounding maximises, and the value up to which it drops a pair."""
        values, least = (plans, LEAST_MASS) if scores is None else (worth(plans, scores, self.is_partial), 0)
        return values, least if self.is_partial else None


class PaddingAssigner(Assigner):
    """For a GPU, and a network that heeds `Graph.real`. Small batches take one of a few shapes, which can be
    recorded ahead of any job."""

    def __init__(self, network: Network, partial: bool) -> None:
        super().__init__(network, partial)
        self.padded = Graphed(self._on_padded)

    def __call__(self, a: Graph, b: Graph, scores: Tensor | None = None) -> tuple[Tensor, Tensor]:
        (batch, n, _), m = a.points.shape, b.points.shape[1]
        if n > m:
            plans, partners = self(b, a, None if scores is None else scores.mT)
            return plans.mT, invert(partners, n)
        shape = next((one for one in shapes() if batch <= one[0] and m <= one[1]), None)
        if shape is None:
            return super().__call__(a, b, scores)
        plans, partners = self.padded(*_all_padded(a, b, scores, *shape))
        return plans[:batch, :n, :m], partners[:batch, :n]

    def record(self, example: Callable[[int, int], Graph], with_scores: bool = False) -> None:
        """`example` gives a random graph with that many samples and points."""
        for batch, points in shapes():
            a, b = example(batch, points - 2), example(batch, points - 1)
            scores = -torch.cdist(a.points, b.points) if with_scores else None
            self.padded.record(*_all_padded(a, b, scores, batch, points))

    def _on_padded(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        half, has_scores = divmod(len(tensors), 2)
        sides = tensors[:half], tensors[half : 2 * half]
        plans = self.plan(*(Graph(tuple(rest), points, real) for real, points, *rest in sides))
        values, least = self.to_round(plans, tensors[-1] if has_scores else None)
        return plans, round_on_device(values, least, (tensors[0], tensors[half]))


def shapes() -> list[tuple[int, int]]:
    """Samples and points a side, smallest first."""
    every = ((batch, points) for batch in PADDED_BATCHES for points in PADDED_POINTS)
    return [(batch, points) for batch, points in every if batch * points**2 <= MOST_RECORDED_PAIRS]


def _all_padded(a: Graph, b: Graph, scores: Tensor | None, batch: int, points: int) -> list[Tensor]:
    tensors = [*_padded(a, batch, points), *_padded(b, batch, points)]
    if scores is None:
        return tensors
    samples, n, m = scores.shape
    spacing = (0, points - m, 0, points - n, 0, batch - samples)
    return [*tensors, functional.pad(scores, spacing, value=PADDING_SCORE)]


def _padded(graph: Graph, batch: int, points: int) -> list[Tensor]:
    samples, count = graph.points.shape[:2]
    real = (torch.arange(points, device=graph.points.device) < count).float()
    spacing = (0, 0, 0, points - count, 0, batch - samples)
    return [real, *(functional.pad(one, spacing) for one in (graph.points, *graph.features))]
