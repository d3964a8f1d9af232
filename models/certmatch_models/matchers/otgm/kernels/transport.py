"""The proximal steps: `matchers/transport.py`, with the cost that `otgm/schedule.py` states."""

import math

from certmatch_models.devices.compiling import part
from certmatch_models.devices.simd import (
    WIDTH,
    Array,
    at_least,
    exp,
    greatest,
    load,
    log,
    splat,
    store,
    total,
)
from certmatch_models.matchers.otgm import handedness
from certmatch_models.matchers.otgm.alignment import FIRST_SPREAD
from certmatch_models.matchers.otgm.kernels.buffers import Side, Steps, StepSettings
from certmatch_models.matchers.otgm.kernels.costs import (
    ASTRAY,
    STRETCHED,
    UNLIKE,
    add_handedness,
    align,
    gromov,
    start_alignment,
)
from certmatch_models.matchers.otgm.schedule import (
    COST_SCALE,
    FIRST_LOG_ALIGNMENT,
    LOG_SPREAD_RANGE,
    NEUTRAL_NODE_COST,
    TYPICAL_LOG_SPREAD,
)
from certmatch_models.matchers.transport import FAR, LOG_FLOOR

NODE, STRUCTURE, LAYOUT, ALIGNMENT, FADING, THRESHOLD, RELATIVE = range(7)  # the fields of StepWeights
MASS, USED, PEAK, SUM = range(4, 8)  # rows of `Steps.vectors`: one number for each column


@part
def transport(a: Side, b: Side, settings: StepSettings, steps: Steps) -> None:
    """From the node cost to the log plan."""
    n, m, real = len(a.points.cells), len(b.points.cells), b.points.real
    vectors, hints, cost, partial = steps.vectors, steps.hints, steps.cost, settings.partial
    spare = m if partial else m - n  # the dummy row's mass
    rows = n + (spare > 0)
    for j in range(len(real)):
        vectors[MASS, j] = n if partial and j == m else real[j]
        vectors[USED, j] = vectors[MASS, j] > 0
    for j in range(0, len(real), WIDTH):
        plan = (load(vectors, MASS, j) + (1 - load(vectors, USED, j))) / (n + spare)
        for i in range(rows):
            store(steps.log_plan, log(plan * (1 if i < n else spare)), i, j)
            store(steps.plan, plan * load(real, j), i, j)
    start_alignment(a.points, steps)

    log_spread, turn = math.log(FIRST_SPREAD), 0
    for step in range(len(settings.schedule)):
        weights = settings.schedule[step]
        gromov(a.edges, b.edges, steps)
        if step > 0:
            log_spread = align(a.points.unit, b.points.unit, settings.precision, log_spread, steps)
        node = COST_SCALE * settings.node_share * math.exp(weights[NODE])
        structure = COST_SCALE * (1 - settings.node_share) * math.exp(weights[STRUCTURE])
        layout = COST_SCALE * (1 - settings.node_share) * math.exp(weights[LAYOUT]) / 2
        fading = weights[FADING] * (log_spread - TYPICAL_LOG_SPREAD) / LOG_SPREAD_RANGE
        alignment = math.exp(weights[ALIGNMENT] + FIRST_LOG_ALIGNMENT - fading)
        for i in range(n):
            for j in range(0, len(real), WIDTH):
                one = node * (load(steps.node_cost, i, j) - NEUTRAL_NODE_COST)
                one += structure * load(hints, UNLIKE, i, j) + layout * load(hints, STRETCHED, i, j)
                store(cost, one + alignment * load(hints, ASTRAY, i, j), i, j)
        if len(a.edges.directions) and turn < len(handedness.STEPS) and step == handedness.STEPS[turn]:
            add_handedness(a.edges.directions, b.edges.directions, settings, turn, steps)
            turn += 1
        price = 0.0
        if partial:
            price = weights[THRESHOLD] + settings.unmatched_bias
            price -= math.tanh(weights[RELATIVE]) * _typical(cost, steps.plan[:n])
        for i in range(n):
            for j in range(0, len(real), WIDTH):
                paid = (load(cost, i, j) + price) * load(real, j)
                store(steps.log_plan, load(steps.log_plan, i, j) - paid, i, j)
        _sinkhorn(steps.log_plan[:rows], steps.plan, n, spare, settings.sweeps, real, vectors)


@part
def _typical(cost: Array, plan: Array) -> float:
    paid = mass = splat(0.0)
    for i in range(len(plan)):
        for j in range(0, plan.shape[1], WIDTH):
            paid, mass = paid + load(plan, i, j) * load(cost, i, j), mass + load(plan, i, j)
    return total(paid) / (total(mass) + 1)


@part
def _sinkhorn(
    log_plan: Array, plan: Array, n: int, spare: int, sweeps: int, real: Array, vectors: Array
) -> None:
    """The plan holds the kernel on the way, and ends as 0 in the dummy column and the padding."""
    wide, row_scale, column_scale = len(real), vectors[0], vectors[1]
    for j in range(0, wide, WIDTH):
        store(vectors, splat(-FAR), PEAK, j)
    for i in range(len(log_plan)):
        peaks = splat(-FAR)
        for j in range(0, wide, WIDTH):
            peaks = at_least(load(log_plan, i, j) + (load(vectors, USED, j) - 1) * FAR, peaks)
        peak = greatest(peaks)
        for j in range(0, wide, WIDTH):
            shifted = (load(log_plan, i, j) - peak) * load(vectors, USED, j)
            store(log_plan, shifted, i, j)
            store(vectors, at_least(shifted, load(vectors, PEAK, j)), PEAK, j)
    for j in range(0, wide, WIDTH):
        store(column_scale, exp(at_least(load(vectors, PEAK, j), LOG_FLOOR / 2)), j)
    for i in range(len(log_plan)):
        for j in range(0, wide, WIDTH):
            kernel = exp(at_least(load(log_plan, i, j) - load(vectors, PEAK, j), LOG_FLOOR))
            store(plan, kernel * load(vectors, USED, j), i, j)

    for sweep in range(sweeps + 1):
        for j in range(0, wide, WIDTH):
            padding = 1 - load(vectors, USED, j)
            if sweep > 0:
                store(column_scale, (load(vectors, MASS, j) + padding) / load(vectors, SUM, j), j)
            store(vectors, padding, SUM, j)
        for i in range(len(log_plan)):
            row = splat(0.0)
            for j in range(0, wide, WIDTH):
                row += load(plan, i, j) * load(column_scale, j)
            row_scale[i] = (1 if i < n else spare) / total(row)
        for i in range(len(log_plan)):
            for j in range(0, wide, WIDTH):
                store(vectors, load(vectors, SUM, j) + load(plan, i, j) * row_scale[i], SUM, j)

    for j in range(0, wide, WIDTH):
        store(column_scale, log(load(column_scale, j)) - load(vectors, PEAK, j), j)
        store(row_scale, log(load(row_scale, j)), j)
    for i in range(len(log_plan)):
        for j in range(0, wide, WIDTH):
            entry = load(log_plan, i, j) + row_scale[i] + load(column_scale, j)
            store(log_plan, entry, i, j)
            store(plan, exp(at_least(entry, LOG_FLOOR / 2)) * load(real, j), i, j)
