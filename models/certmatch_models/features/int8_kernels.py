"""The passes between two 8-bit matrix products.

Row i stands for `levels[i] * scales[i, 0] + scales[i, 1]`. A layer's `columns` (3, outputs) hold each
output's step, the sum of its weights, and its bias. Widths are whole vectors.
"""

import math

from certmatch_models.devices.compiling import kernel, part
from certmatch_models.devices.simd import (
    WIDTH,
    Array,
    Vector,
    at_least,
    at_most,
    greatest,
    load,
    rounded,
    splat,
    store,
    total,
)

TOP_LEVEL = 254
# The normal distribution function up to SATURATION, where it is 1, as a half plus odd powers. GELU is then
# off by under 0.0006.
SATURATION, ODD = 3.6, (0.3961524, -0.062201046, 0.0077017181, -0.00059350072, 2.5128777e-05, -4.4232048e-07)


@kernel
def quantise(values: Array, epsilon: float, levels: Array, scales: Array) -> None:
    """With an `epsilon` over 0, each row is first brought to a mean square of 1."""
    for i in range(len(values)):
        _quantise(values[i], epsilon, levels[i], scales[i])


@kernel
def restore(products: Array, scales: Array, columns: Array, adds: bool, out: Array) -> None:
    """Products (rows, outputs) to the layer's output."""
    for i in range(len(products)):
        step, least = scales[i, 0], scales[i, 1]
        for k in range(0, products.shape[1], WIDTH):
            value = _restored(load(products, i, k), step, least, columns, k)
            store(out, value + load(out, i, k) if adds else value, i, k)


@kernel
def activate(products: Array, scales: Array, columns: Array, row: Array, levels: Array) -> None:
    """`restore`, GELU and `quantise`, through one `row` of scratch. The new scales replace the old."""
    for i in range(len(products)):
        step, least = scales[i, 0], scales[i, 1]
        for k in range(0, products.shape[1], WIDTH):
            store(row, _gelu(_restored(load(products, i, k), step, least, columns, k)), k)
        _quantise(row, 0.0, levels[i], scales[i])


@part
def _gelu(x: Vector) -> Vector:
    near = at_most(at_least(x, -SATURATION), SATURATION)
    s = near * near
    return x * (
        0.5 + near * (ODD[0] + s * (ODD[1] + s * (ODD[2] + s * (ODD[3] + s * (ODD[4] + s * ODD[5])))))
    )


@part
def _restored(products: Vector, step: float, least: float, columns: Array, k: int) -> Vector:
    return products * step * load(columns, 0, k) + least * load(columns, 1, k) + load(columns, 2, k)


@part
def _quantise(values: Array, epsilon: float, levels: Array, scales: Array) -> None:
    low = high = load(values, 0)
    squares = splat(0.0)
    for k in range(0, len(values), WIDTH):
        x = load(values, k)
        low, high, squares = at_most(low, x), at_least(high, x), squares + x * x
    least, most = -greatest(-low), greatest(high)
    step = (most - least) / TOP_LEVEL + 1e-30
    for k in range(0, len(values), WIDTH):
        store(levels, rounded((load(values, k) - least) * (1 / step)), k)
    norm = 1 / math.sqrt(total(squares) / len(values) + epsilon) if epsilon else 1.0
    scales[0], scales[1] = step * norm, least * norm
