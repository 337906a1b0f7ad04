"""From a kernel to object code. numba makes LLVM IR of each function; we link, optimise and emit it.

Left to itself, numba would optimise and emit every inner function, together with all that it calls. This
module and `entry` use private parts of numba, which is why pyproject.toml caps its version.
"""

import functools
from typing import Any
from unittest import mock

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import CodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, lower_builtin, overload, type_callable, typeof_impl

from cook.jit import simd_lowering  # noqa: F401
from cook.jit.callees import Inner, prefetch, raw
from cook.jit.entry import entry_module, numba_type
from cook.jit.signature import TupleType


def compile_kernel(kernel: Inner, signature: TupleType, symbol: str, machine: Any) -> bytes:
    """An object file that exports only `symbol`, and imports only from Python and the C library."""
    with mock.patch.object(numba.config, "DISABLE_JIT", 0):  # In plain Python, 32-bit products overflow.
        dispatcher, types = _dispatcher(kernel), tuple(map(numba_type, signature.members))
        dispatcher.compile(types)
    compiled = dispatcher.overloads[types]
    module = llvm.parse_assembly(str(entry_module(compiled, signature, symbol)))
    for library in _with_callees(compiled.library):
        module.link_in(_parsed(library), preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    _optimise(module, machine)
    if needed := [
        f.name for f in module.functions if f.is_declaration and f.name.startswith(("numba", "NRT"))
    ]:
        raise TypeError(f"{kernel.function.__name__} needs numba's runtime, for {', '.join(needed)}")
    return machine.emit_object(module)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


def _with_callees(root: Any) -> list[Any]:
    libraries = [root]
    for library in libraries:
        if isinstance(library, _Unoptimised):
            libraries += [callee for callee in library.callees if callee not in libraries]
    return libraries


@functools.cache
def _parsed(library: Any) -> Any:
    """A library's IR. Its functions may be defined again: numba's own libraries include their callees."""
    module = llvm.parse_assembly(library.get_llvm_str())
    for function in module.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.linkage = "weak_odr"
    return module


class _Unoptimised(CodeLibrary):  # type: ignore[misc]
    """Keeps a function's IR and the libraries that it calls, and makes no machine code."""

    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "cook")
        self.callees: dict[Any, None] = {}

    def add_ir_module(self, module: Any) -> None:
        self._text = str(module)

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None

    def get_llvm_str(self) -> str:
        return self._text

    @property
    def codegen(self) -> "_Unoptimised":
        return self  # numba asks it only to `set_env`.

    def _nothing(self, *_: object) -> int:
        return 0

    finalize = get_function = get_asm_str = get_pointer_to_function = set_env = _nothing


class _Pipeline(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen()), *others)


_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _Pipeline}


@functools.cache
def _dispatcher(inner: Inner) -> Any:
    compiled = numba.njit(
        inner.function, forceinline=inner.always_inline, no_cpython_wrapper=True, **_OPTIONS
    )
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda given, named: resolve(tuple(map(_widened, given)), named)
    return compiled


def _widened(kind: Any) -> Any:
    """Stop numba from compiling a function again for each constant or narrow integer passed to it."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind == numba.int32 else kind


typeof_impl.register(Inner, lambda inner, _context: numba.typeof(_dispatcher(inner)))


type_callable(prefetch)(lambda _context: lambda array, index: numba.void)


@lower_builtin(prefetch, numba.types.Array, numba.types.Integer)  # type: ignore[untyped-decorator]
def _compile_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    to_read, all_levels, as_data = map(cgutils.int32_t, (0, 3, 1))
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, to_read, all_levels, as_data])
    return context.get_dummy_value()


@overload(raw, jit_options=_OPTIONS | {"forceinline": True})
def _compile_raw(arrays):  # type: ignore[no-untyped-def]
    if numba.config.BOUNDSCHECK:
        return lambda arrays: arrays
    return lambda arrays: _data_pointers(arrays)


@intrinsic  # type: ignore[untyped-decorator]
def _data_pointers(_typing: Any, arrays: Any) -> Any:
    pointers = numba.types.BaseTuple.from_types(
        [numba.types.CPointer(a.dtype) for a in arrays], arrays.instance_class
    )

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        members = [builder.extract_value(arguments[0], k) for k in range(len(arrays))]
        data = [
            context.make_array(a)(context, builder, value).data
            for a, value in zip(arrays, members, strict=True)
        ]
        return context.make_tuple(builder, pointers, data)

    return (pointers(arrays), generate) if all(a.layout == "C" for a in arrays) else None
