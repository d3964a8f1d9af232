"""What is known of each pair of points before the transport: similarities, gates, edges and directions."""

import math

from numpy import float32

from certmatch_models.devices.compiling import part
from certmatch_models.devices.simd import (
    WIDTH,
    Array,
    Vector,
    at_least,
    at_most,
    exp,
    load,
    log,
    splat,
    sqrt,
    store,
)
from certmatch_models.matchers.otgm import gates, handedness
from certmatch_models.matchers.otgm.kernels.buffers import (
    NEIGHBOURHOODS,
    STRUCTURE_CHANNELS,
    Edges,
    PairWeights,
    Points,
)
from certmatch_models.matchers.otgm.kernels.matrices import multiply
from certmatch_models.matchers.otgm.kernels.nodes import look_up
from certmatch_models.matchers.otgm.network import LENGTH_GUARD
from certmatch_models.matchers.transport import TINY

FEW_POINTS = 24  # for so few, reading single cells is quicker than blending whole rows


@part
def measure(products: Array, points: Points) -> None:
    """`products` (cells, cells) are those of a raw map's cells with each other."""
    cells, shares = points.cells, points.shares
    for i in range(len(cells)):
        square = 1e-12
        for first in range(4):
            for second in range(4):
                square += shares[i, first] * shares[i, second] * products[cells[i, first], cells[i, second]]
        points.lengths[i] = 1 / math.sqrt(square)


@part
def compare(
    products: Array, share: float, a: Points, b: Points, stride: int, blend: Array, raw: Array, out: Array
) -> None:
    """The raw cosines and the whole similarity (n, m), for every `stride`-th of a's points.

    `products` (cells, cells) are those of a's raw cells with b's, so no wide feature is ever looked up.
    """
    cells, shares = b.cells, b.shares
    multiply(a.nodes[::stride], b.columns, out[::stride])
    for i in range(0, len(a.cells), stride):
        for j in range(raw.shape[1]):
            raw[i, j] = 0
        if len(cells) > FEW_POINTS:
            look_up(products, a.cells[i], a.shares[i], blend)
            _add_at_points(blend, float32(1), cells, shares, raw[i])
        else:
            for corner in range(4):
                _add_at_points(products[a.cells[i, corner]], a.shares[i, corner], cells, shares, raw[i])
    for i in range(0, len(a.cells), stride):
        for j in range(0, raw.shape[1], WIDTH):
            cosine = load(raw, i, j) * load(b.lengths, j) * a.lengths[i]
            store(raw, cosine, i, j)
            store(out, cosine + share * (load(out, i, j) - cosine), i, j)


@part
def _add_at_points(row: Array, weight: float, cells: Array, shares: Array, out: Array) -> None:
    for j in range(len(cells)):
        upper = shares[j, 0] * row[cells[j, 0]] + shares[j, 1] * row[cells[j, 1]]
        out[j] += weight * (upper + shares[j, 2] * row[cells[j, 2]] + shares[j, 3] * row[cells[j, 3]])


@part
def gated(similarity: Vector, weights: Array, rows: Array, columns: Array, i: int, j: int) -> Vector:
    logit = splat(weights[2, 0])
    for hidden in range(gates.HIDDEN):
        unit = load(columns, hidden, j) + rows[hidden, i] + weights[0, hidden] * similarity
        logit += weights[1, hidden] * at_least(unit, 0.0)
    gate = (gates.HIGH - gates.LOW) / (1 + exp(-logit)) + gates.LOW
    return similarity * at_most(at_least(gate, 0.0), 1.0)


@part
def describe_edges(weights: PairWeights, points: Points, raw: Array, similarity: Array, edges: Edges) -> None:
    scaled, unit, inward, outward = points.scaled, points.unit, weights.edges_in, weights.edges_out
    hidden_units = len(outward) - 1
    for row in range(len(edges.layout)):
        i = row * edges.stride
        for j in range(0, len(points.real), WIDTH):
            dx, dy = scaled[0, i] - load(scaled, 0, j), scaled[1, i] - load(scaled, 1, j)
            length = sqrt(dx * dx + dy * dy + LENGTH_GUARD)
            inverse, alike = 1 / length, load(raw, i, j) * 4 - 2
            across, down, stretch = dx * inverse, dy * inverse, length - 1
            first, second = splat(outward[hidden_units, 0]), splat(outward[hidden_units, 1])
            third = splat(outward[hidden_units, 2])
            for h in range(hidden_units):
                hidden = inward[6, h] + inward[0, h] * across + inward[1, h] * down + inward[2, h] * dx
                hidden = hidden + inward[3, h] * dy + inward[4, h] * stretch + inward[5, h] * alike
                hidden = at_least(hidden, 0.0)
                first, second = first + outward[h, 0] * hidden, second + outward[h, 1] * hidden
                third += outward[h, 2] * hidden
            within = gated(load(similarity, i, j), weights.gate, points.gates, points.gates, i, j)
            channel, square = row * STRUCTURE_CHANNELS, splat(0.0)
            for value in within, first, second, third:
                store(edges.structure_rows, value, channel, j)
                channel, square = channel + 1, square + value * value
            store(edges.squares, square, 0, row, j)

            dx, dy = unit[0, i] - load(unit, 0, j), unit[1, i] - load(unit, 1, j)
            square = dx * dx + dy * dy + TINY
            store(edges.layout, sqrt(square), row, j)
            store(edges.squares, square, 1, row, j)


@part
def directions(neighbourhoods: Array, points: Points, similarity: Array, out: Array) -> None:
    """`Handedness.directions`. It overwrites `similarity`."""
    scaled, n, span = points.scaled, len(out), len(points.real)
    for j in range(0, span, WIDTH):
        for i in range(n):
            dx, dy = scaled[0, i] - load(scaled, 0, j), scaled[1, i] - load(scaled, 1, j)
            length = sqrt(dx * dx + dy * dy + handedness.LENGTH_GUARD)
            log_length, alike = log(length), load(similarity, i, j) * 4
            store(similarity, 1 / length, i, j)
            for kind in range(NEIGHBOURHOODS):
                score = neighbourhoods[kind, 0] * log_length + neighbourhoods[kind, 1] * alike
                store(out, score + neighbourhoods[kind, 2] * length, i, 2 * kind * span + j)
                if j <= i < j + WIDTH:
                    out[i, 2 * kind * span + i] -= handedness.SELF_PENALTY
        for x in range(j, 2 * NEIGHBOURHOODS * span, 2 * span):
            peak, mass = load(out, 0, x), splat(0.0)
            for i in range(n):
                peak = at_least(load(out, i, x), peak)
            for i in range(n):
                root = exp(at_least((load(out, i, x) - peak) * 0.5, -40.0))
                store(out, root, i, x)
                mass += root * root
            scale = 1 / sqrt(mass)
            for i in range(n):
                weight = load(out, i, x) * scale * load(similarity, i, j)
                store(out, weight * (scaled[0, i] - load(scaled, 0, j)), i, x)
                store(out, weight * (scaled[1, i] - load(scaled, 1, j)), i, x + span)
