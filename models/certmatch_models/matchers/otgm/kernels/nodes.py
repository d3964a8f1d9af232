"""From one side's points to their embeddings: the lookup and `otgm/encoder.py`."""

import math

from certmatch_models.devices.compiling import part
from certmatch_models.devices.simd import WIDTH, Array, at_least, load, magnitude, splat, sqrt, store, total
from certmatch_models.matchers.otgm.encoder import KNOTS, NEARNESS_GUARD, SQUASH_GUARD
from certmatch_models.matchers.otgm.kernels.buffers import SPLINES, Encoding, NodeWeights, Points
from certmatch_models.matchers.otgm.kernels.matrices import multiply
from certmatch_models.matchers.transport import TINY


@part
def place(given: Array, side: int, points: Points) -> None:
    """Finite points (n, 2) of the unit box, on a map of `side` by `side` cells."""
    n, unit, shares, cells = len(given), points.unit, points.shares, points.cells
    mean_x = mean_y = spread = 0.0
    for i in range(n):
        unit[0, i], unit[1, i] = given[i, 0], given[i, 1]
        mean_x, mean_y = mean_x + given[i, 0] / n, mean_y + given[i, 1] / n
        x = min(max(given[i, 0] * side - 0.5, 0.0), side - 1.0)
        y = min(max(given[i, 1] * side - 0.5, 0.0), side - 1.0)
        left, top = min(int(x), side - 2), min(int(y), side - 2)
        for corner in range(4):
            right, down = corner & 1, corner >> 1
            cells[i, corner] = (top + down) * side + left + right
            shares[i, corner] = (1 - abs(x - left - right)) * (1 - abs(y - top - down))
    for i in range(n):
        spread += ((given[i, 0] - mean_x) ** 2 + (given[i, 1] - mean_y) ** 2) / n
    scale = 1 / math.sqrt(spread + TINY)
    for i in range(n):
        points.scaled[0, i] = (given[i, 0] - mean_x) * scale
        points.scaled[1, i] = (given[i, 1] - mean_y) * scale


@part
def look_up(table: Array, cells: Array, shares: Array, out: Array) -> None:
    """A table (cells, channels) at one point."""
    for k in range(0, table.shape[1], WIDTH):
        blend = splat(0.0)
        for corner in range(4):
            blend += shares[corner] * load(table, cells[corner], k)
        store(out, blend, k)


@part
def embed(projected: Array, weights: NodeWeights, points: Points, scratch: Encoding) -> None:
    """`projected` (cells, width) is the map after the network's first layer."""
    nodes, first, second = points.nodes, scratch.hidden[0], scratch.hidden[1]
    for i in range(len(nodes)):
        look_up(projected, points.cells[i], points.shares[i], nodes[i])
    _spline_basis(points.scaled, points.real, scratch.basis)
    for layer in range(len(weights.messages)):
        _rectify(nodes, first)
        _linear(first, weights.messages[layer], scratch.messages)
        multiply(scratch.basis, scratch.messages, scratch.gathered)
        _pack(scratch.gathered, (weights.kernels.shape[1] - 1) // SPLINES, scratch.packed)
        _linear(scratch.packed, weights.kernels[layer], first)
        _add(first, nodes)
    _linear(nodes, weights.head[0], first)
    _rectify(first, first)
    _linear(first, weights.head[1], second)
    _add(second, nodes)
    _normalise(nodes, points.columns)

    multiply(weights.gate.T, points.columns, points.gates)
    for hidden in range(len(points.gates)):
        for j in range(0, len(points.real), WIDTH):
            store(points.gates, load(points.gates, hidden, j) + weights.gate[-1, hidden], hidden, j)


@part
def _spline_basis(scaled: Array, real: Array, basis: Array) -> None:
    for i in range(len(basis) // SPLINES):
        real[i], weight = 0, splat(0.0)  # no edge to itself
        for j in range(0, len(real), WIDTH):
            dx, dy = load(scaled, 0, j) - scaled[0, i], load(scaled, 1, j) - scaled[1, i]
            nearness = load(real, j) / (dx * dx + dy * dy + NEARNESS_GUARD)
            store(basis, nearness, i * SPLINES, j)
            weight += nearness
        real[i], scale = 1, 1 / (total(weight) + 1e-6)
        for j in range(0, len(real), WIDTH):
            dx, dy = load(scaled, 0, j) - scaled[0, i], load(scaled, 1, j) - scaled[1, i]
            squash = 1 / sqrt(dx * dx + dy * dy + SQUASH_GUARD)
            nearness = load(basis, i * SPLINES, j) * scale
            for across in range(KNOTS):
                share = nearness * at_least(1 - magnitude(dx * squash + (1 - across)), 0.0)
                for down in range(KNOTS):
                    hat = at_least(1 - magnitude(dy * squash + (1 - down)), 0.0)
                    store(basis, share * hat, i * SPLINES + across * KNOTS + down, j)


@part
def _linear(inputs: Array, layer: Array, out: Array) -> None:
    bias = len(layer) - 1
    multiply(inputs, layer[:bias], out)
    for i in range(len(out)):
        for k in range(0, out.shape[1], WIDTH):
            store(out, load(out, i, k) + load(layer, bias, k), i, k)


@part
def _rectify(values: Array, out: Array) -> None:
    for i in range(len(out)):
        for k in range(0, out.shape[1], WIDTH):
            store(out, at_least(load(values, i, k), 0.0), i, k)


@part
def _add(values: Array, out: Array) -> None:
    for i in range(len(out)):
        for k in range(0, out.shape[1], WIDTH):
            store(out, load(out, i, k) + load(values, i, k), i, k)


@part
def _pack(gathered: Array, width: int, packed: Array) -> None:
    """Each point's rows side by side. A row overwrites the padding of the one before."""
    for i in range(len(packed)):
        for spline in range(SPLINES):
            for k in range(0, width, WIDTH):
                store(packed, load(gathered, i * SPLINES + spline, k), i, spline * width + k)


@part
def _normalise(nodes: Array, columns: Array) -> None:
    for i in range(len(nodes)):
        squares = splat(0.0)
        for k in range(0, nodes.shape[1], WIDTH):
            squares += load(nodes, i, k) * load(nodes, i, k)
        scale = 1 / max(math.sqrt(total(squares)), 1e-12)
        for k in range(0, nodes.shape[1], WIDTH):
            store(nodes, load(nodes, i, k) * scale, i, k)
        for k in range(nodes.shape[1]):
            columns[k, i] = nodes[i, k]
