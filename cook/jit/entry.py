"""A kernel's entry point: the code between Python's objects and the function that numba compiled.

It takes the tuple of arguments, and the `identities` of a call that had the right signature. It returns the
kernel's result; NotImplemented if the arguments are of other types; or the pickle of an exception.
"""

import ctypes
import itertools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.np.arrayobj import populate_array

from cook.jit.signature import ALIGNED, CONTIGUOUS, FLAGS, WRITEABLE, ArrayType, TupleType, Type

_OBJECT, _INT, _SIZE = (
    ir.IntType(8).as_pointer(),
    ir.IntType(32),
    ir.IntType(8 * ctypes.sizeof(ctypes.c_size_t)),
)
_CLASS_OFFSET = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
# A PyArrayObject from its class on: data, nd, dimensions, strides, base, descr and flags. It is numpy's ABI.
_ARRAY = ir.LiteralStructType(
    [_OBJECT, _OBJECT, _INT, _SIZE.as_pointer(), _SIZE.as_pointer(), _OBJECT, _OBJECT, _INT]
)


def numba_type(kind: Type) -> Any:
    if isinstance(kind, TupleType):
        return numba.types.BaseTuple.from_types(list(map(numba_type, kind.members)), kind.python_class)
    if isinstance(kind, ArrayType):
        layout = "C" if kind.flags & CONTIGUOUS else "A"
        readonly, aligned = not kind.flags & WRITEABLE, bool(kind.flags & ALIGNED)
        return numba.types.Array(numba_type(kind.dtype), kind.ndim, layout, readonly, aligned=aligned)
    if not kind.isnative:
        raise TypeError(f"a kernel takes numbers in the machine's byte order, not {kind}")
    return numba.from_dtype(kind)


def entry_module(compiled: Any, signature: TupleType, symbol: str) -> Any:
    """The IR of an entry point called `symbol`, for one of numba's compile results."""
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module(symbol)
    function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT]), symbol)
    builder = ir.IRBuilder(function.append_basic_block())
    python = context.get_python_api(builder)
    arguments = _Unpacker(context, builder, function.args[1]).members(function.args[0], signature)
    with builder.if_then(python.c_api_error(), likely=False):  # An integer was too large.
        builder.ret(_OBJECT(None))

    thread = python.save_thread()
    callee = context.declare_function(module, description)
    status, result = context.call_conv.call_function(
        builder, callee, description.restype, description.argtypes, arguments, attrs=("noinline",)
    )
    python.restore_thread(thread)
    with builder.if_then(status.is_error, likely=False):
        pickled, size = (builder.extract_value(builder.load(status.excinfoptr), k) for k in range(2))
        builder.ret(python.bytes_from_string_and_size(pickled, builder.sext(size, _SIZE)))
    builder.ret(python.from_native_value(description.restype, result))
    return module


class _Unpacker:
    """Emits the code that checks each argument, and converts it to numba's representation."""

    def __init__(self, context: Any, builder: Any, identities: Any) -> None:
        self._context, self._builder, self._python = context, builder, context.get_python_api(builder)
        self._identities = (self._python.tuple_getitem(identities, k) for k in itertools.count())
        self._mismatch = builder.append_basic_block()
        with builder.goto_block(self._mismatch):
            self._python.incref(answer := self._python.get_c_object("_Py_NotImplementedStruct"))
            builder.ret(answer)

    def members(self, value: Any, kind: TupleType) -> list[Any]:
        self._check_class(value)
        self._require(self._python.tuple_size(value), _SIZE(len(kind.members)))
        return [self._unpack(self._python.tuple_getitem(value, k), one) for k, one in enumerate(kind.members)]

    def _unpack(self, value: Any, kind: Type) -> Any:
        if isinstance(kind, TupleType):
            return self._context.make_tuple(self._builder, numba_type(kind), self.members(value, kind))
        self._check_class(value)
        if isinstance(kind, np.dtype):
            return self._python.to_native_value(numba_type(kind), value).value
        return self._array(value, kind)

    def _array(self, value: Any, kind: ArrayType) -> Any:
        builder, fields = self._builder, self._from_class_on(value, _ARRAY)
        _, data, ndim, shape, strides, _, dtype, flags = (builder.extract_value(fields, k) for k in range(8))
        self._require(dtype, next(self._identities))
        self._require(ndim, _INT(kind.ndim))
        self._require(builder.and_(flags, _INT(FLAGS)), _INT(kind.flags))
        array = self._context.make_array(numba_type(kind))(self._context, builder)
        shape, strides = (
            [builder.load(builder.gep(sizes, [_INT(axis)])) for axis in range(kind.ndim)]
            for sizes in (shape, strides)
        )
        populate_array(
            array, builder.bitcast(data, array.data.type), shape, strides, kind.dtype.itemsize, None
        )
        return array._getvalue()

    def _check_class(self, value: Any) -> None:
        self._require(self._from_class_on(value, _OBJECT), next(self._identities))

    def _from_class_on(self, value: Any, layout: Any) -> Any:
        address = self._builder.gep(value, [_INT(_CLASS_OFFSET)])
        return self._builder.load(self._builder.bitcast(address, layout.as_pointer()))

    def _require(self, found: Any, expected: Any) -> None:
        builder = self._builder
        following = builder.append_basic_block()
        builder.cbranch(builder.icmp_unsigned("==", found, expected), following, self._mismatch)
        builder.position_at_end(following)
