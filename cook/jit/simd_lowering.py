"""The LLVM instructions for the functions of `simd`. Importing this module teaches them to numba."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cook.jit import simd
from cook.jit.simd import LANES


class _Lanes(numba.types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


_WORD = ir.IntType(64)
_ORDER = ir.VectorType(ir.IntType(32), LANES)
_ROW = ir.VectorType(ir.DoubleType(), 4)
# From a builder and the arguments to the result. An array is its data's address.
Emitter = Callable[..., Any]


def _define(function: Any, count: int, result: Callable[[Any], Any], emit: Emitter) -> None:
    """Compile a call with `count` arguments. `result` maps the first one's type to the result's, or None."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, numba.types.Array)
            else context.cast(builder, value, kind, numba.int64)
            if isinstance(kind, numba.types.Integer)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *values) or context.get_dummy_value()

    typers = (
        lambda a: result(a),
        lambda a, b: result(a),
        lambda a, b, c: result(a),
        lambda a, b, c, d: result(a),
    )
    type_callable(function)(lambda _context: typers[count - 1])
    first = _Lanes if result(numba.float64[::1]) is None else numba.types.Any
    lower_builtin(function, first, *[numba.types.Any] * (count - 1))(lower)


def _if_lanes(result: Any = None) -> Callable[[Any], Any]:
    return lambda kind: (result or kind) if isinstance(kind, _Lanes) else None


def _spread(builder: Any, value: Any) -> Any:
    """Broadcast a number to every lane; return a vector unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _WORD(0))
    return builder.shuffle_vector(first, first, _ORDER(None))


def _address(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(data.type.pointee, LANES).as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, order: Iterable[int]) -> Any:
    return builder.shuffle_vector(left, right, _ORDER(list(order)))


def _emit_load_rows(builder: Any, table: Any, rows: Any, start: Any) -> Any:
    """A load for each row, and then a transpose. It is quicker than the processors' own gathers."""
    listed = (builder.load(builder.gep(rows, [builder.add(start, _WORD(lane))])) for lane in range(LANES))
    return _emit_columns(builder, table, [builder.sext(row, _WORD) for row in listed])


def _emit_load_run(builder: Any, table: Any, first: Any) -> Any:
    return _emit_columns(builder, table, [builder.add(first, _WORD(lane)) for lane in range(LANES)])


def _emit_columns(builder: Any, table: Any, rows: list[Any]) -> Any:
    addresses = (builder.gep(table, [builder.mul(row, _WORD(4))]) for row in rows)
    loaded = [builder.load(builder.bitcast(address, _ROW.as_pointer()), align=1) for address in addresses]
    a, b, c, d = (_shuffle(builder, loaded[k], loaded[k + 2], range(8)) for k in (0, 1, 4, 5))
    columns = []
    for column in range(4):
        singles = [k + column % 2 for k in (0, 8, 2, 10, 4, 12, 6, 14)]
        pairs = [k + column // 2 * 2 for k in (0, 1, 4, 5, 8, 9, 12, 13)]
        first, second = _shuffle(builder, a, b, singles), _shuffle(builder, c, d, singles)
        columns.append(_shuffle(builder, first, second, pairs))
    return cgutils.pack_array(builder, columns)


def _emit_store(builder: Any, data: Any, start: Any, values: Any) -> None:
    builder.store(values, _address(builder, data, start), align=1)


def _element(builder: Any, data: Any, value: Any) -> Any:
    """A number as an array holds it, in every lane."""
    is_integer = isinstance(value.type, ir.IntType)
    return _spread(builder, builder.trunc(value, data.type.pointee) if is_integer else value)


def _flags(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _emit_fill(builder: Any, data: Any, start: Any, value: Any) -> None:
    _emit_store(builder, data, start, _element(builder, data, value))


def _emit_where(builder: Any, bits: Any, values: Any, others: Any) -> Any:
    return builder.select(_flags(builder, bits), _spread(builder, values), _spread(builder, others))


def _emit_absolute(builder: Any, values: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{LANES}f64", values.type, values)


def _emit_at_least(builder: Any, left: Any, right: Any) -> Any:
    flags = builder.fcmp_ordered(">=", left, _spread(builder, right))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _WORD)


def _emit_choice(comparison: str) -> Emitter:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        right = _spread(builder, right)
        return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)

    return emit


def _emit_reduction(combine: Emitter) -> Emitter:
    def emit(builder: Any, values: Any) -> Any:
        for distance in (4, 2, 1):
            swapped = builder.shuffle_vector(values, values, _ORDER([k ^ distance for k in range(LANES)]))
            values = combine(builder, values, swapped)
        return builder.extract_element(values, _WORD(0))

    return emit


def _emit_arithmetic(instruction: str) -> Emitter:
    return lambda builder, left, right: getattr(builder, instruction)(left, _spread(builder, right))


_define(simd.load_lanes, 2, lambda a: _Lanes(a.dtype), lambda b, *at: b.load(_address(b, *at), align=1))
_define(simd.load_rows, 3, lambda a: numba.types.UniTuple(_Lanes(a.dtype), 4), _emit_load_rows)
_define(simd.load_run, 2, lambda a: numba.types.UniTuple(_Lanes(a.dtype), 4), _emit_load_run)
_define(simd.same_lanes, 1, lambda _value: _Lanes(numba.float64), _spread)
_define(simd.store_lanes, 3, lambda _array: numba.none, _emit_store)
_define(simd.fill_lanes, 3, lambda _array: numba.none, _emit_fill)
_define(simd.at_least, 2, _if_lanes(numba.int64), _emit_at_least)
_define(simd.greater, 2, _if_lanes(), _emit_choice(">"))
_define(simd.lesser, 2, _if_lanes(), _emit_choice("<"))
_define(simd.where, 3, lambda _bits: _Lanes(numba.float64), _emit_where)
_define(simd.absolute, 1, _if_lanes(), _emit_absolute)
_define(simd.greatest_lane, 1, _if_lanes(numba.float64), _emit_reduction(_emit_choice(">")))
_define(simd.lane_sum, 1, _if_lanes(numba.float64), _emit_reduction(_emit_arithmetic("fadd")))
_define(simd.lowest_bit, 1, lambda _bits: numba.int64, lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))
_define(operator.add, 2, _if_lanes(), _emit_arithmetic("fadd"))
_define(operator.sub, 2, _if_lanes(), _emit_arithmetic("fsub"))
_define(operator.mul, 2, _if_lanes(), _emit_arithmetic("fmul"))
_define(operator.truediv, 2, _if_lanes(), _emit_arithmetic("fdiv"))
