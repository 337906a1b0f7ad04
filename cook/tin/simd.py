"""SIMD on eight float64 lanes, which LLVM maps to the widest vector instructions of the processor.

Its auto-vectoriser only pays off on long loops, and most of ours are short. Each lane computes exactly what
scalar code would. With NUMBA_DISABLE_JIT, the functions run on numpy arrays.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, overload, register_model

from cook.arrays import Array
from cook.jit import OVERLOAD_OPTIONS

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_WORD = ir.IntType(64)


def load_lanes(array: Array, start: int) -> Array:
    """Eight floats of an array, which must hold that many from `start`. They support +, − and ×."""
    return array[start : start + LANES]


def at_least(left: Array, right: Array | float) -> int:
    """A bit for each lane, set where left ≥ right."""
    return int(np.packbits(left >= right, bitorder="little")[0])


def lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


class _Lanes(numba.types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: Any, value: Any) -> Any:
    """Broadcast a float to every lane; return a vector unchanged."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _emit_load(_typing: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = arguments[0]
        if isinstance(array, numba.types.Array):
            data = context.make_array(array)(context, builder, data).data
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer()), align=8)

    return _lanes(array, numba.int64), generate


def _emit_at_least(_typing: Any, left: Any, right: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered(">=", arguments[0], _spread(builder, arguments[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _WORD)

    return numba.int64(left, right), generate


def _emit_lowest_bit(_typing: Any, bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _c, builder, _s, arguments: builder.cttz(
        arguments[0], ir.IntType(1)(1)
    )


def _emit_arithmetic(instruction: str) -> Any:
    def emit(_typing: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*(_spread(builder, value) for value in arguments))

        return _lanes(left, right), generate

    return emit


def _define(function: Any, emit: Any, of_lanes: bool) -> None:
    """Compile a function of two arguments with `emit`; if `of_lanes`, only where the first is a vector."""
    emitted = intrinsic(emit)
    overload(function, jit_options=OVERLOAD_OPTIONS)(
        lambda left, right: (
            (lambda left, right: emitted(left, right)) if left == _lanes or not of_lanes else None
        )
    )


_define(load_lanes, _emit_load, of_lanes=False)
_define(at_least, _emit_at_least, of_lanes=True)
for _operator, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(_operator, _emit_arithmetic(_instruction), of_lanes=True)
_lowest_bit = intrinsic(_emit_lowest_bit)
overload(lowest_bit, jit_options=OVERLOAD_OPTIONS)(lambda bits: lambda bits: _lowest_bit(bits))
