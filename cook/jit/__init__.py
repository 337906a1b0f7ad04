"""Decorators that compile functions with numba.

`kernel` marks a function that Python calls; `inner` marks one that only compiled code calls. Neither may
allocate: callers pass in every array, so there is no reference counting, and the GIL is released.

This package alone uses private parts of numba, which is why pyproject.toml caps its version.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import intrinsic, overload

from cook.jit.cache import Cache, cache_root

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A")

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}
OVERLOAD_OPTIONS = {"_nrt": False, "forceinline": True}


def kernel(function: F) -> F:
    """Compile `function` on its first call, or load it from the cache."""
    compiled = numba.njit(**_OPTIONS)(function)
    if not numba.config.DISABLE_JIT and cache_root():
        compiled._cache = Cache(function)
    return compiled


def inner(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    return _without_literals(numba.njit(**_INNER_OPTIONS)(function))


def inline(function: F) -> F:
    """Like `inner`, for a few lines on a hot path."""
    return _without_literals(numba.njit(forceinline=True, **_INNER_OPTIONS)(function))


def _without_literals(compiled: Any) -> Any:
    """Stop numba from compiling a function again for each constant or narrow integer passed to it."""
    if not numba.config.DISABLE_JIT:
        resolve = compiled.get_call_template
        compiled.get_call_template = lambda given, named: resolve(tuple(map(_widened, given)), named)
    return compiled


def _widened(kind: Any) -> Any:
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind == numba.int32 else kind


def raw(arrays: A) -> A:
    """A named tuple of flat arrays as bare pointers: a word each to pass, and no test for negative indices.

    Under `NUMBA_BOUNDSCHECK=1` they stay arrays, so that tests check every index.
    """
    return arrays


@overload(raw, jit_options=OVERLOAD_OPTIONS)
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
