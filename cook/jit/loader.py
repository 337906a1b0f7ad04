"""Loading a kernel's object code into the process."""

import ctypes
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm

from cook.jit import cache
from cook.jit.callees import Inner
from cook.jit.signature import TupleType

Entry = Callable[[tuple[Any, ...], tuple[object, ...]], Any]  # See `entry.py`.

_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)
_LOADING = threading.Lock()
_LOADED: dict[tuple[Inner, TupleType], Entry] = {}


def load(kernel: Inner, signature: TupleType) -> Entry:
    """The kernel's entry point for one signature. Threads that want it at once compile it once."""
    if (key := (kernel, signature)) not in _LOADED:
        with _LOADING:
            if key not in _LOADED:
                _LOADED[key] = _load(kernel, signature)
    return _LOADED[key]


def _load(kernel: Inner, signature: TupleType) -> Entry:
    def compile_it() -> bytes:
        _announce()
        from cook.jit.compiler import compile_kernel

        return compile_kernel(kernel, signature, symbol, _target_machine())

    engine, symbol = _engine(), cache.symbol_of(kernel, signature, _processor())
    code = cache.fetch(kernel, symbol, compile_it)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return _ENTRY(engine.get_function_address(symbol))


@functools.cache
def _announce() -> None:
    logging.getLogger("cook").info("compiling the kernels; this happens once")


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


@functools.cache
def _processor() -> tuple[str, str, str]:
    """This machine's target triple, processor and features."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system.
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _target_machine() -> Any:
    triple, processor, features = _processor()
    target = llvm.Target.from_triple(triple)
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # As numba chooses.
    return target.create_target_machine(processor, features, opt=3, reloc=relocation, jit=True)
