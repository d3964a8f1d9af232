"""The costs that follow from a plan: `GromovCost`, `Alignment` and `Handedness`."""

import math

from certmatch_models.devices.compiling import part
from certmatch_models.devices.simd import (
    WIDTH,
    Array,
    at_least,
    at_most,
    load,
    log,
    splat,
    sqrt,
    store,
    total,
)
from certmatch_models.matchers.otgm.alignment import (
    BASIS_SCALE,
    LEAST_RIDGE,
    MOST_LEVERAGE,
    OUTLIER_SPREADS,
    RESOLUTION,
)
from certmatch_models.matchers.otgm.kernels.buffers import (
    ANSWERS,
    HINTS,
    NEIGHBOURHOODS,
    TERMS,
    Edges,
    Points,
    Steps,
    StepSettings,
)
from certmatch_models.matchers.otgm.kernels.matrices import multiply
from certmatch_models.matchers.otgm.schedule import NEUTRAL_MISFIT
from certmatch_models.matchers.transport import TINY

ALIKE, RAW, PLAN, UNLIKE, STRETCHED, ASTRAY = range(HINTS)  # the rows of `Steps.hints`
SHIFT, LANDED, WEIGHT, SURENESS = TERMS, TERMS + 2, TERMS + 4, TERMS + 5  # rows of `Steps.fit`


@part
def gromov(a: Edges, b: Edges, steps: Steps) -> None:
    """Writes UNLIKE, and STRETCHED at twice its size, as handedness takes it."""
    plan, vectors, hints = steps.plan[: len(steps.trust) : a.stride], steps.vectors, steps.hints
    rows, columns, own_a, own_b, wide = vectors[0], vectors[1], vectors[2], vectors[3], plan.shape[1]
    mass = TINY
    for j in range(0, wide, WIDTH):
        store(columns, splat(0.0), j)
    for i in range(len(plan)):
        row = splat(0.0)
        for j in range(0, wide, WIDTH):
            row += load(plan, i, j)
            store(columns, load(columns, j) + load(plan, i, j), j)
        rows[i] = total(row)
        mass += rows[i]

    for kind in range(2):
        _weighted_sum(rows, a.squares[kind], own_a)
        _weighted_sum(columns, b.squares[kind], own_b)
        scale_a = scale_b = scale = 1 / mass
        if kind == 0:
            multiply(plan, b.structure, steps.transferred)
            multiply(a.structure_rows.T, steps.transferred_rows, hints[UNLIKE])
        else:
            transferred = steps.transferred_rows[: len(plan)]
            multiply(plan, b.layout, transferred)
            multiply(a.layout.T, transferred, hints[STRETCHED])
            square_a = square_b = TINY
            for i in range(len(plan)):
                square_a += own_a[i * a.stride] * rows[i] * (scale * scale)
            for j in range(len(b.layout)):
                square_b += own_b[j] * columns[j] * (scale * scale)
            scale_a, scale_b = 2 * scale / square_a, 2 * scale / square_b
            scale = math.sqrt(scale_a * scale_b)
        for i in range(hints.shape[1]):
            for j in range(0, wide, WIDTH):
                own = own_a[i] * scale_a + load(own_b, j) * scale_b
                store(hints, own - load(hints, UNLIKE + kind, i, j) * (2 * scale), UNLIKE + kind, i, j)


@part
def _weighted_sum(weights: Array, table: Array, out: Array) -> None:
    for j in range(0, table.shape[1], WIDTH):
        store(out, splat(0.0), j)
    for i in range(len(table)):
        for j in range(0, table.shape[1], WIDTH):
            store(out, load(out, j) + weights[i] * load(table, i, j), j)


@part
def start_alignment(a: Points, steps: Steps) -> None:
    n, mean_x, mean_y = len(a.cells), 0.0, 0.0
    for i in range(n):
        mean_x, mean_y = mean_x + a.unit[0, i] / n, mean_y + a.unit[1, i] / n
        for j in range(0, steps.trust.shape[1], WIDTH):
            store(steps.trust, splat(1.0), i, j)
            store(steps.hints, splat(0.0), ASTRAY, i, j)
    for i in range(0, len(a.real), WIDTH):
        x, y = (load(a.unit, 0, i) - mean_x) * BASIS_SCALE, (load(a.unit, 1, i) - mean_y) * BASIS_SCALE
        for row, term in enumerate((splat(1.0), x, y, x * x, x * y, y * y)):
            store(steps.fit, term * load(a.real, i), row, i)


@part
def align(at_a: Array, at_b: Array, precision: Array, log_spread: float, steps: Steps) -> float:
    """Writes ASTRAY and the trust, and returns the new log spread. Points are (2, n) and (2, m)."""
    fit, trust, hints, wide, mass = steps.fit, steps.trust, steps.hints, at_b.shape[1], TINY
    for i in range(len(trust)):
        weight = x = y = splat(0.0)
        for j in range(0, wide, WIDTH):
            trusted = load(steps.plan, i, j) * load(trust, i, j)
            store(trust, trusted, i, j)
            weight, x, y = weight + trusted, x + trusted * load(at_b, 0, j), y + trusted * load(at_b, 1, j)
        fit[WEIGHT, i], mass = total(weight) + TINY, mass + total(weight)
        fit[SHIFT, i] = total(x) / fit[WEIGHT, i] - at_a[0, i]
        fit[SHIFT + 1, i] = total(y) / fit[WEIGHT, i] - at_a[1, i]
    _regress(fit, precision, math.exp(log_spread), steps.normal)
    _predict_from_the_others(at_a, steps.normal, fit)

    logs = splat(0.0)
    for i in range(len(trust)):
        for j in range(0, wide, WIDTH):
            dx, dy = load(at_b, 0, j) - fit[LANDED, i], load(at_b, 1, j) - fit[LANDED + 1, i]
            residual = (dx * dx + dy * dy) * fit[SURENESS, i] + RESOLUTION
            store(hints, residual, ASTRAY, i, j)
            logs += load(trust, i, j) * log(residual)
    log_spread = total(logs) / mass
    scale = math.exp(-log_spread) / OUTLIER_SPREADS
    for i in range(len(trust)):
        for j in range(0, wide, WIDTH):
            cauchy = 1 + load(hints, ASTRAY, i, j) * scale
            store(trust, 1 / cauchy, i, j)
            store(hints, log(cauchy) - NEUTRAL_MISFIT, ASTRAY, i, j)
    return log_spread


@part
def _predict_from_the_others(at_a: Array, solved: Array, fit: Array) -> None:
    for i in range(0, fit.shape[1], WIDTH):
        variance = splat(0.0)
        for row in range(TERMS):
            product = splat(0.0)
            for column in range(TERMS):
                product += solved[row, column] * load(fit, column, i)
            variance += product * load(fit, row, i)
        own = at_most(variance * load(fit, WEIGHT, i), MOST_LEVERAGE)
        store(fit, 1 / (1 + at_least(variance, 0.0) / (1 - own)), SURENESS, i)
        for axis in range(2):
            shift = -own * load(fit, SHIFT + axis, i)
            for row in range(TERMS):
                shift += solved[row, SHIFT + axis] * load(fit, row, i)
            store(fit, load(at_a, axis, i) + shift / (1 - own), LANDED + axis, i)


@part
def _regress(fit: Array, precision: Array, spread: float, system: Array) -> None:
    """Sets up the normal equations [A | B], and turns them into [A^-1 | A^-1 B] by Gauss and Jordan."""
    for row in range(TERMS):
        for column in range(row, TERMS + 2):
            products = splat(0.0)
            for i in range(0, fit.shape[1], WIDTH):
                products += load(fit, row, i) * load(fit, WEIGHT, i) * load(fit, column, i)
            system[row, column] = total(products)
            if column < TERMS:
                system[column, row] = system[row, column]
        system[row, row] += spread * precision[row] + LEAST_RIDGE
    for pivot in range(TERMS):
        scale, system[pivot, pivot] = 1 / system[pivot, pivot], 1
        for column in range(TERMS + 2):
            system[pivot, column] *= scale
        for row in range(TERMS):
            if row != pivot:
                factor, system[row, pivot] = system[row, pivot], 0
                for column in range(TERMS + 2):
                    system[row, column] -= factor * system[pivot, column]


@part
def add_handedness(a: Array, b: Array, settings: StepSettings, turn: int, steps: Steps) -> None:
    """Both sides' directions, and how many steps have paid for it before."""
    hints, covariance, hidden = steps.hints, steps.covariance, steps.sided_hidden
    n, wide, span = hints.shape[1], hints.shape[2], a.shape[1] // (2 * NEIGHBOURHOODS)
    multiply(steps.plan, b, steps.turned)
    for kind in range(NEIGHBOURHOODS):
        for axis in range(2):
            of_a, of_b = a[:, (2 * kind + axis) * span :], steps.turned[:, 2 * kind * wide :]
            multiply(of_a.T, of_b, covariance[axis])
        for i in range(n):
            for j in range(0, wide, WIDTH):
                xx, xy = load(covariance, 0, i, j), load(covariance, 0, i, wide + j)
                yx, yy = load(covariance, 1, i, j), load(covariance, 1, i, wide + j)
                turned = sqrt((xx + yy) * (xx + yy) + (xy - yx) * (xy - yx) + 1e-3)
                mirrored = sqrt((xx - yy) * (xx - yy) + (xy + yx) * (xy + yx) + 1e-3)
                row = HINTS + kind
                for answer in turned, mirrored, xx, yy:
                    store(hints, 2 * answer, row, i, j)
                    row += NEIGHBOURHOODS
                store(hints, 2 * load(steps.plan, i, j), PLAN, i, j)
    multiply(settings.sided_hidden, steps.hint_rows, hidden)
    for i in range(n):
        for j in range(0, wide, WIDTH):
            cost = load(steps.cost, i, j)
            for unit in range(len(hidden)):
                cost += settings.sided_output[unit] * at_least(load(hidden, unit, i * wide + j), 0.0)
            for answer in range(ANSWERS):
                cost -= settings.sided_direct[turn, answer] * load(hints, HINTS + answer, i, j)
            store(steps.cost, cost, i, j)
