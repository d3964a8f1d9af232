"""Points to soft plans. A sample's plan is the same to the last bit in any batch, and on any thread."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from certmatch_models.devices.compiling import kernel, part
from certmatch_models.devices.simd import WIDTH, Array, at_least, exp, load, padded_copy, store
from certmatch_models.devices.threads import on_threads
from certmatch_models.matchers.otgm.kernels.buffers import Side, Steps, Weights, buffers_for, weights_of
from certmatch_models.matchers.otgm.kernels.costs import ALIKE, RAW
from certmatch_models.matchers.otgm.kernels.nodes import embed, place
from certmatch_models.matchers.otgm.kernels.pairs import compare, describe_edges, directions, gated, measure
from certmatch_models.matchers.otgm.kernels.transport import transport
from certmatch_models.matchers.otgm.network import Otgm
from certmatch_models.matchers.transport import LEAST_LOG_MASS

BYTES_PER_POINT, BYTES_PER_PAIR = 3072, 96  # with the lookup of a dense plan


class Map(NamedTuple):
    side: int
    projected: Array  # (cells, width)
    products: Array  # (cells, cells): of the raw cells with each other


@dataclass
class FusedOtgm:
    """For one pair of images. `maps` are `Otgm.project`'s, of each image."""

    network: Otgm
    maps: tuple[tuple[Tensor, ...], tuple[Tensor, ...]]
    partial: bool
    _spare: dict[tuple[int, int], list[tuple[Side, Side, Steps]]] = field(default_factory=dict)

    def plans(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Points (batch, n, 2) and (batch, m, 2) in the unit box to plans (batch, n, m)."""
        if points_a.shape[1] > points_b.shape[1]:
            return self._swapped.plans(points_b, points_a).mT
        a, b = (np.array(side.numpy(), np.float32, order="C") for side in (points_a, points_b))
        (batch, n, _), m = a.shape, b.shape[1]
        assert 0 < n <= m and len(b) == batch, "the kernels check no bounds"
        failed = ~(np.isfinite(a).all(axis=(1, 2)) & np.isfinite(b).all(axis=(1, 2)))
        a[failed] = b[failed] = 0
        plans, spare, tables = (
            np.empty((batch, n, m), np.float32),
            self._spare.setdefault((n, m), []),
            self._tables,
        )

        def solve(samples: slice) -> None:
            try:
                buffers = spare.pop()
            except IndexError:
                buffers = buffers_for(
                    self.network, n, m, max(len(one.projected) for one in tables[1:3]), self.partial
                )
            _solve(a[samples], b[samples], *tables, *buffers, plans[samples])
            spare.append(buffers)

        on_threads(solve, batch)
        plans[failed] = np.nan
        return torch.from_numpy(plans)

    @staticmethod
    def batch_size(n: int, m: int, budget: int) -> int:
        """As many samples for each thread, and few enough that a batch takes a tenth of a second."""
        threads = torch.get_num_threads()
        each = max((n + m) * BYTES_PER_POINT + n * m * BYTES_PER_PAIR, 1)  # a blank image has no points
        return max(budget // each // threads, 1) * threads

    @cached_property
    def _swapped(self) -> "FusedOtgm":
        return FusedOtgm(self.network, (self.maps[1], self.maps[0]), self.partial)

    @cached_property
    def _tables(self) -> tuple[Weights, Map, Map, Array]:
        raw_a, raw_b = (raw.flatten(0, 2) for raw, _ in self.maps)
        a, b = (
            Map(projected.shape[1], padded_copy(projected.flatten(0, 2)), padded_copy(raw @ raw.T))
            for raw, (_, projected) in zip((raw_a, raw_b), self.maps, strict=True)
        )
        return weights_of(self.network, self.partial), a, b, padded_copy(raw_a @ raw_b.T)


@kernel
def _solve(
    points_a: Array,
    points_b: Array,
    weights: Weights,
    map_a: Map,
    map_b: Map,
    across: Array,
    a: Side,
    b: Side,
    steps: Steps,
    plans: Array,
) -> None:
    hints, pairs, wide = steps.hints, weights.pairs, steps.plan.shape[1]
    for sample in range(len(plans)):
        _describe(points_a[sample], map_a, weights, a)
        _describe(points_b[sample], map_b, weights, b)
        compare(across, pairs.head_share, a.points, b.points, 1, b.encoding.blend, hints[RAW], hints[ALIKE])
        for i in range(plans.shape[1]):
            for j in range(0, wide, WIDTH):
                alike = load(hints, ALIKE, i, j)
                store(
                    steps.node_cost, 1 - gated(alike, pairs.gate, a.points.gates, b.points.gates, i, j), i, j
                )
                store(hints, alike * 4 - 2, ALIKE, i, j)
                store(hints, load(hints, RAW, i, j) * 4 - 2, RAW, i, j)
        transport(a, b, weights.steps, steps)
        for i in range(plans.shape[1]):
            for j in range(0, wide, WIDTH):
                store(steps.plan, exp(at_least(load(steps.log_plan, i, j), LEAST_LOG_MASS)), i, j)
            for j in range(plans.shape[2]):
                plans[sample, i, j] = steps.plan[i, j]


@part
def _describe(given: Array, seen: Map, weights: Weights, side: Side) -> None:
    points, edges, scratch, pairs = side.points, side.edges, side.encoding, weights.pairs
    place(given, seen.side, points)
    embed(seen.projected, weights.nodes, points, scratch)
    measure(seen.products, points)
    raw, similarity = scratch.raw, scratch.similarity
    compare(seen.products, pairs.head_share, points, points, edges.stride, scratch.blend, raw, similarity)
    describe_edges(pairs, points, raw, similarity, edges)
    if len(edges.directions):
        directions(pairs.neighbourhoods, points, similarity, edges.directions)
