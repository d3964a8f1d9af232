"""One vector register of float32 as a Numba type, with arithmetic. A plain number stands for all its lanes.

Left to itself, the compiler vectorises rows of ten numbers badly. Rows are padded to whole vectors.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from certmatch_models.devices.compiling import part

FEATURES = {name for name, present in binding.get_host_cpu_features().items() if present}
WIDTH = 16 if "avx512f" in FEATURES else 8
FLOATS, INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
Vector = Any
Array = Any  # of float32, unless said


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Its rows are padded, and it starts on a cache line."""
    shape = (*shape[:-1], padded(shape[-1]))
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def padded_copy(values: Any) -> np.ndarray:
    copy = zeros(*values.shape)
    copy[..., : values.shape[-1]] = np.asarray(values)
    return copy


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def _define(function: Callable[..., Any], build: Callable[..., Any], result: Any = _VECTOR) -> None:
    """`build` gets LLVM's builder and one vector for each argument."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_vector(context, builder, value, kind) for value, kind in pairs))

    def of_one(x: Any) -> Any:
        return result if x == _VECTOR else None

    def of_two(x: Any, y: Any) -> Any:
        return result if _VECTOR in (x, y) else None

    if build.__code__.co_argcount == 2:
        type_callable(function)(lambda _: of_one)
        lower_builtin(function, _VectorType)(lower)
    else:
        type_callable(function)(lambda _: of_two)
        for kinds in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
            lower_builtin(function, *kinds)(lower)


def _operation(build: Callable[..., Any], result: Any = _VECTOR) -> Any:
    def function(*lanes: Vector) -> Vector:
        raise TypeError("only a kernel can call this")

    _define(function, build, result)
    return function


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    number, zero = context.cast(builder, value, kind, types.float32), ir.IntType(32)(0)
    first = builder.insert_element(FLOATS(ir.Undefined), number, zero)
    return builder.shuffle_vector(first, first, INTEGERS(None))


def _llvm(builder: Any, name: str, x: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [x])


def _folded(builder: Any, x: Any, combine: Callable[..., Any]) -> Any:
    for half in (WIDTH >> shift for shift in range(1, WIDTH.bit_length())):
        x = combine(builder, x, builder.shuffle_vector(x, x, INTEGERS([i ^ half for i in range(WIDTH)])))
    return builder.extract_element(x, ir.IntType(32)(0))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, x, y: getattr(builder, name)(x, y, flags=["contract"])


def _greater(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), y, x)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_define(operator.neg, lambda builder, x: builder.fneg(x))

# These two keep a NaN in their first argument.
at_least = _operation(_greater)
at_most = _operation(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), y, x))
sqrt = _operation(lambda builder, x: _llvm(builder, "sqrt", x))
magnitude = _operation(lambda builder, x: _llvm(builder, "fabs", x))
rounded = _operation(lambda builder, x: _llvm(builder, "rint", x))
total = _operation(lambda builder, x: _folded(builder, x, _arithmetic("fadd")), types.float32)
greatest = _operation(lambda builder, x: _folded(builder, x, _greater), types.float32)
_bits_as_number = _operation(lambda builder, x: builder.sitofp(builder.bitcast(x, INTEGERS), FLOATS))
_number_as_bits = _operation(lambda builder, x: builder.bitcast(builder.fptosi(x, INTEGERS), FLOATS))


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return _VECTOR(number), lambda context, builder, _, values: _vector(context, builder, values[0], number)


@intrinsic
def any_strides(typing: Any, array: Any) -> Any:
    """The same array under one type for all layouts, so that a part is compiled once."""
    return array.copy(layout="A")(array), lambda context, builder, _, values: values[0]


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of the array and the index, which are the first and the last argument."""
    kind, indices = signature.args[0], cgutils.unpack_tuple(builder, values[-1])
    indices = [
        context.cast(builder, *one, types.intp) for one in zip(indices, signature.args[-1], strict=True)
    ]
    array = context.make_array(kind)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    vector = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
    return builder.bitcast(pointer, vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, *index: Any) -> Any:
    """`load(x, i, j)` is `x[i, j : j + WIDTH]`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _VECTOR(array, types.StarArgTuple.from_types(index)), lower


@intrinsic
def store(typing: Any, array: Any, lanes: Any, *index: Any) -> Any:
    """`store(x, lanes, i, j)` writes `x[i, j : j + WIDTH]`, of float32, or of uint8 for whole numbers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, vector = _address(context, builder, signature, values), values[1]
        if array.dtype == types.uint8:
            vector = builder.trunc(builder.fptosi(vector, INTEGERS), ir.VectorType(ir.IntType(8), WIDTH))
        builder.store(vector, address, align=1)

    return types.none(array, lanes, types.StarArgTuple.from_types(index)), lower


MANTISSA, BIAS, LN2 = 2.0**23, 127.0, math.log(2)
LN2_HIGH = 355 / 512  # so short that its product with an exponent is exact


@part
def _power_of_two(whole: Vector) -> Vector:
    return _number_as_bits((at_least(splat(-BIAS), whole) + BIAS) * MANTISSA)


@part
def exp(x: Vector) -> Vector:
    """To float32's precision for |x| up to 80, and constant beyond."""
    x = at_most(at_least(x, -80.0), 80.0)
    whole = rounded(x * (1 / LN2))
    r = x - whole * LN2_HIGH - whole * (LN2 - LN2_HIGH)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(whole)


@part
def log(x: Vector) -> Vector:
    """Of positive numbers."""
    whole = rounded(_bits_as_number(x) * (1 / MANTISSA) - BIAS)
    near_one = x * _power_of_two(-whole)
    r = (near_one - 1) / (near_one + 1)
    s = r * r
    return whole * LN2 + r * (2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9)))))
