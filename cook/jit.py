"""How kernels are compiled, and where the machine code is kept.

`kernel` marks a function that Python calls; `inner` marks one that only compiled code calls.
Neither may allocate: callers pass in every array, so there is no reference counting, and the GIL is free.

numba's own cache lives beside the source and misses edits to functions called from other files.
Ours is one folder per version of a package's kernels, under `COOK_COMPILE_CACHE` or the user's cache
folder. It depends on no path and no mtime, so it works from a read-only install and can be kept between
CI runs.
"""

import functools
import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching
from numba.extending import intrinsic, overload

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A")

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
OVERLOAD_OPTIONS = {"_nrt": False, "forceinline": True}


def kernel(function: F) -> F:
    """Compile `function` on its first call, or load it from the cache."""
    compiled = numba.njit(**_OPTIONS)(function)
    if not numba.config.DISABLE_JIT and _cache_root():
        compiled._cache = _Cache(function)
    return compiled


def inner(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    return _without_literals(numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Like `inner`, for a few lines on a hot path."""
    return _without_literals(numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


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


@functools.cache
def _cache_root() -> Path | None:
    """The first of the usual places that can be used; None if the kernels must be compiled every time."""
    chosen = os.environ.get("COOK_COMPILE_CACHE")
    if chosen and os.path.isdir(chosen):
        return Path(chosen)  # Even if read-only: it may have been filled when an image was built.
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    user = os.getuid() if hasattr(os, "getuid") else 0
    for root in (Path(chosen or Path(home, "cook")), Path(tempfile.gettempdir(), f"cook-{user}")):
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.stat().st_uid == user and os.access(root, os.W_OK):  # Never run another user's code.
                return root
        except OSError:
            continue
    return None


@functools.cache
def _sources_hash(folder: Path) -> str:
    """A hash of all that shapes the kernels in `folder`, which call no others."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {sys.version}".encode())
    for source in [Path(__file__), *sorted(folder.glob("*.py"))]:
        text = source.read_bytes()
        if b"cook.jit" in text:
            digest.update(text)
    return digest.hexdigest()[:16]


@functools.cache
def _announce() -> None:
    logging.getLogger("cook").info("compiling the kernels; this happens once")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self._py_file = str(folder)
        self._path = f"{_cache_root()}/{folder.name}-{_sources_hash(folder)}"

    @classmethod
    def from_function(cls, _function: Any, file: str) -> "_Locator":
        return cls(Path(file).parent)

    def get_cache_path(self) -> str:
        return self._path

    def get_source_stamp(self) -> int:
        return 0  # The folder's name is the stamp.

    def get_disambiguator(self) -> str:
        return "0"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Not `super().load_overload`, which first imports all that numba can compile, and scipy.
            compiled = self._load_overload(signature, context)
        except Exception:  # A damaged entry is only a miss.
            compiled = None
            self._cache_file.flush()
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        try:
            os.makedirs(self.cache_path, exist_ok=True)
            with FileLock(f"{self.cache_path}/lock"):  # numba's index is read, changed and written back.
                super().save_overload(signature, compiled)
        except OSError:
            pass  # A full or read-only cache costs the next run time, nothing more.
