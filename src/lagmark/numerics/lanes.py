"""A Numba number that holds `WIDTH` floats and computes on all of them at once.

A kernel written for one subject (or one feature) with these numbers serves `WIDTH` of them in SIMD registers,
whatever the lengths of its inner loops. Arithmetic mixes freely with floats. There are no branches on lanes:
use `where_positive`. `as_lanes` views a C-contiguous float array (..., WIDTH) as an array (...) of lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import make_array, populate_array

from lagmark.numerics.compiling import lean_piece

WIDTH = 16
Lanes = Any  # For annotations: the type exists only in compiled code.

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FUSE = ("contract",)
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52

# glibc keeps freed memory up to twice the largest block that it has freed. Without this one, it returns a fit's
# temporary arrays to the system and faults them in again, which takes a tenth of the fit's time.
np.empty(30 << 20, dtype=np.uint8)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")

    def can_convert_from(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None

    def unify(self, typing_context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _VECTOR)


def _constant(value: float, vector: Any = _VECTOR) -> Any:
    return ir.Constant(vector, [value] * WIDTH)


@lower_cast(types.Number, _LanesType)
def _spread(context: Any, builder: Any, from_type: Any, to_type: Any, value: Any) -> Any:
    scalar = context.cast(builder, value, from_type, types.float64)
    first = builder.insert_element(_constant(0.0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _constant(0, ir.VectorType(ir.IntType(32), WIDTH)))


def _call_llvm(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, arguments)


def _choose(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """`right` where it compares so to `left`; otherwise `left`, so that a NaN on the left survives."""
    return builder.select(builder.fcmp_ordered(comparison, right, left), right, left)


def _emit_exp(builder: Any, x: Any) -> Any:
    """exp(x) = 2^k exp(r) with |r| ≤ ln(2)/2, to about one unit in the last place. x is clamped to ±708."""
    x = _choose(builder, "<", _choose(builder, ">", x, _constant(-708.0)), _constant(708.0))
    shifted = _call_llvm(builder, "fmuladd", x, _constant(1 / math.log(2)), _constant(_ROUNDER))
    k = builder.fsub(shifted, _constant(_ROUNDER))
    r = _call_llvm(builder, "fmuladd", k, _constant(-_LN2_HIGH), x)
    r = _call_llvm(builder, "fmuladd", k, _constant(-_LN2_LOW), r)
    series = _constant(1 / math.factorial(12))
    for power in range(11, -1, -1):
        series = _call_llvm(builder, "fmuladd", series, r, _constant(1 / math.factorial(power)))
    biased = builder.add(builder.bitcast(shifted, _BITS), _constant(1023, _BITS))
    return builder.fmul(series, builder.bitcast(builder.shl(biased, _constant(52, _BITS)), _VECTOR))


def _emit_log(builder: Any, x: Any) -> Any:
    """log(x) = k ln 2 + 2 atanh((m − 1)/(m + 1)) with m in [√½, √2), for positive normal x; NaN and ∞ give NaN."""
    bits = builder.bitcast(x, _BITS)
    exponent = builder.ashr(builder.sub(bits, _constant(0x3FE6A09E667F3BCD, _BITS)), _constant(52, _BITS))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, _constant(52, _BITS))), _VECTOR)
    z = builder.fdiv(builder.fsub(m, _constant(1.0)), builder.fadd(m, _constant(1.0)))
    square, series = builder.fmul(z, z), _constant(2 / 21)
    for odd in range(19, 0, -2):
        series = _call_llvm(builder, "fmuladd", series, square, _constant(2 / odd))
    k = builder.sitofp(builder.trunc(exponent, ir.VectorType(ir.IntType(32), WIDTH)), _VECTOR)
    logarithm = _call_llvm(builder, "fmuladd", k, _constant(math.log(2)), builder.fmul(series, z))
    return builder.fadd(logarithm, builder.fsub(x, x))


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach Numba `function` on lanes. Plain numbers among its arguments are spread over the lanes."""

    def result_type(*arguments: Any) -> Any:
        usable = all(argument == _LANES or isinstance(argument, types.Number) for argument in arguments)
        return _LANES(*[_LANES] * arity) if usable and _LANES in arguments else None

    typers = {1: lambda a: result_type(a), 2: lambda a, b: result_type(a, b), 3: lambda a, b, c: result_type(a, b, c)}
    type_callable(function)(lambda context: typers[arity])
    lower_builtin(function, *[_LanesType] * arity)(lambda context, builder, signature, values: emit(builder, *values))


def where_positive(test: Lanes, positive: Lanes, otherwise: Lanes) -> Lanes:
    """Lane by lane, `positive` where test > 0 and `otherwise` elsewhere, NaN included."""
    return np.where(test > 0, positive, otherwise)


def larger(left: Lanes, right: Lanes) -> Lanes:
    """Lane by lane, the larger of the two."""
    return np.maximum(left, right)


for _operators, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv, operator.itruediv), "fdiv"),
):
    for _operator in _operators:
        _define(_operator, 2, lambda builder, a, b, name=_instruction: getattr(builder, name)(a, b, flags=_FUSE))
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
_define(abs, 1, lambda builder, a: _call_llvm(builder, "fabs", a))
_define(math.sqrt, 1, lambda builder, a: _call_llvm(builder, "sqrt", a))
_define(math.exp, 1, _emit_exp)
_define(math.log, 1, _emit_log)
_define(larger, 2, lambda builder, a, b: _choose(builder, ">", a, b))
_define(where_positive, 3, lambda builder, t, a, b: builder.select(builder.fcmp_ordered(">", t, _constant(0.0)), a, b))


def spread(value: float) -> Lanes:
    """The same number in every lane."""
    return np.full(WIDTH, value)


type_callable(spread)(lambda context: lambda value: _LANES(_LANES))
lower_builtin(spread, _LanesType)(lambda context, builder, signature, values: values[0])


@intrinsic
def _lane(typing_context: Any, lanes: Any, index: Any) -> Any:
    """The float in one lane."""
    return types.float64(_LANES, index), lambda context, builder, signature, values: builder.extract_element(*values)


@intrinsic
def _reduce(typing_context: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = ir.DoubleType()
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(double, [double, _VECTOR]), name)
        return builder.call(function, [double(0.0), *values], fastmath=("reassoc",))

    return types.float64(_LANES), emit


@intrinsic
def _as_lanes(typing_context: Any, floats: Any) -> Any:
    """View floats (..., WIDTH) as lanes (...). The view does not keep the floats alive: pass them in from Python."""
    if not (isinstance(floats, types.Array) and floats.layout == "C" and floats.dtype == types.float64):
        return None
    view_type = types.Array(_LANES, floats.ndim - 1, "C", aligned=False)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, view = make_array(floats)(context, builder, values[0]), make_array(view_type)(context, builder)
        populate_array(
            view,
            data=builder.bitcast(source.data, view.data.type),
            shape=cgutils.unpack_tuple(builder, source.shape)[:-1],
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=8 * WIDTH,
            meminfo=None,
        )
        return view._getvalue()

    return view_type(floats), emit


lane: Callable[[Lanes, int], float] = _lane
as_lanes: Callable[[Any], Any] = _as_lanes


@lean_piece
def lane_sum(lanes: Lanes) -> float:
    """The sum over the lanes."""
    return _reduce(lanes)


def lane_zeros(*shape: int) -> Any:
    """Zeros (*shape, WIDTH) that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * WIDTH
    memory = np.zeros(size + 8)
    skip = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[skip : skip + size].reshape(*shape, WIDTH)
