"""Small matrix products. An entry is always summed in the same order, whatever lies around it."""

from certmatch_models.devices.compiling import part
from certmatch_models.devices.simd import WIDTH, Array, any_strides, load, splat, store


@part
def multiply(left: Array, right: Array, out: Array) -> None:
    """`out` (rows, padded) becomes `left` (rows or more, depth or more) times `right` (depth, padded)."""
    _multiply(any_strides(left), any_strides(right), any_strides(out))


@part
def _multiply(left: Array, right: Array, out: Array) -> None:
    """Five rows by two vectors fill the registers. Past the last row, that row is computed again."""
    last, columns = out.shape[0] - 1, out.shape[1]
    for j in range(0, columns, 2 * WIDTH):
        for i0 in range(0, last + 1, 5):
            i1, i2, i3, i4 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last), min(i0 + 4, last)
            p0 = p1 = p2 = p3 = p4 = q0 = q1 = q2 = q3 = q4 = splat(0.0)
            if j + WIDTH < columns:
                for k in range(len(right)):
                    p, q = load(right, k, j), load(right, k, j + WIDTH)
                    x0, x1, x2, x3, x4 = left[i0, k], left[i1, k], left[i2, k], left[i3, k], left[i4, k]
                    p0, p1, p2, p3, p4 = p0 + x0 * p, p1 + x1 * p, p2 + x2 * p, p3 + x3 * p, p4 + x4 * p
                    q0, q1, q2, q3, q4 = q0 + x0 * q, q1 + x1 * q, q2 + x2 * q, q3 + x3 * q, q4 + x4 * q
                for i, q in (i0, q0), (i1, q1), (i2, q2), (i3, q3), (i4, q4):
                    store(out, q, i, j + WIDTH)
            else:
                for k in range(len(right)):
                    p = load(right, k, j)
                    x0, x1, x2, x3, x4 = left[i0, k], left[i1, k], left[i2, k], left[i3, k], left[i4, k]
                    p0, p1, p2, p3, p4 = p0 + x0 * p, p1 + x1 * p, p2 + x2 * p, p3 + x3 * p, p4 + x4 * p
            for i, p in (i0, p0), (i1, p1), (i2, p2), (i3, p3), (i4, p4):
                store(out, p, i, j)
