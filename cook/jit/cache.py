"""The on-disk cache of compiled kernels: an object file for each kernel and signature.

It lies under `COOK_COMPILE_CACHE` or the user's cache folder. A file's name hashes the kernel, and its
folder's name the compiler. Neither depends on a path or an mtime, so it works from a read-only install and
can be kept between CI runs.
"""

import functools
import hashlib
import importlib.util
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numpy as np

from cook.jit.callees import Inner
from cook.jit.signature import TupleType, Type

# numba's settings that change no kernel's code. `compiler` overrides the first.
_IDLE_SETTINGS = {"NUMBA_DISABLE_JIT", "NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER"}


def symbol_of(kernel: Inner, signature: TupleType, processor: tuple[str, ...]) -> str:
    """A name for a kernel's object code, which changes with the code and constants that the kernel uses."""
    function = kernel.function
    uses = [*_ingredients(kernel, set()), *_field_names(signature)]
    return f"{function.__name__}_{_hash(function.__module__, signature, processor, uses)}"


def fetch(kernel: Inner, symbol: str, compile_it: Callable[[], bytes]) -> bytes:
    """A kernel's object code. It is compiled if it is not kept."""
    if (root := cache_root()) is None:
        return compile_it()
    path = root / f"kernels-{_compiler_hash()}" / f"{kernel.function.__module__}.{symbol}.o"
    with suppress(OSError):
        entry = path.read_bytes()
        if (code := entry[4:]) and entry[:4] == _checksum(code):
            return code
    code = compile_it()
    with suppress(OSError):  # A full or read-only cache costs the next run time, nothing more.
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(_checksum(code) + code)  # A reader of half an entry sees a wrong checksum.
    return code


def _checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(4)


@functools.cache
def cache_root() -> Path | None:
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
def _compiler_hash() -> str:
    """A hash of all that turns a kernel into object code: this package, the libraries and their settings."""
    sources = [_file_hash(source) for source in sorted(Path(__file__).parent.glob("*.py"))]
    versions = sys.version, llvmlite.__version__, np.__version__, _numba_version()
    return _hash(sources, versions, _numba_settings())


def _numba_version() -> str:
    """A hash of the file that holds it. Importing numba, or reading its metadata, would be slow."""
    spec = importlib.util.find_spec("numba")
    assert spec and spec.origin
    return _file_hash(Path(spec.origin).with_name("_version.py"))


def _numba_settings() -> list[object]:
    """numba reads them from the environment, and from a file in the working folder."""
    variables = {"NUMBA_BOUNDSCHECK": "0"} | os.environ.copy()
    names = sorted(name for name in variables.keys() - _IDLE_SETTINGS if name.startswith("NUMBA_"))
    file = Path(".numba_config.yaml")
    return [[(name, variables[name]) for name in names], file.is_file() and _file_hash(file)]


def _ingredients(value: Any, seen: set[Inner]) -> Iterator[object]:
    """What numba compiles in for a global: a constant's value, or a function's file and all that it names."""
    if isinstance(value, Inner):
        function = value.function
        yield function.__qualname__, _file_hash(function.__code__.co_filename)
        if value not in seen:
            seen.add(value)
            yield from _ingredients(function.__defaults__, seen)
            for named in _named(_names_in(function.__code__), function.__globals__):
                yield from _ingredients(named, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for member in value:
            yield from _ingredients(member, seen)
    elif callable(value):  # A named tuple's class, or a function that the compiler supplies.
        yield value.__name__, getattr(value, "_fields", None)
    else:
        yield value


def _names_in(code: CodeType) -> list[str]:
    """The globals and attributes that a function names, with those of the functions within it."""
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for one in nested for name in _names_in(one))]


def _named(names: list[str], namespace: dict[str, Any]) -> Iterator[object]:
    """The values of these names. A module stands for those of its attributes that are among them."""
    for value in (namespace[name] for name in names if name in namespace):
        if not isinstance(value, ModuleType):
            yield value
        elif value is not np:  # Its version stands for it, since it loads some attributes on first use.
            yield from _named([name for name in names if namespace.get(name) is not value], vars(value))


def _field_names(kind: Type) -> Iterator[object]:
    """Those of the named tuples in a signature. A kernel finds a field by its position."""
    if isinstance(kind, TupleType):
        yield getattr(kind.python_class, "_fields", None)
        for member in kind.members:
            yield from _field_names(member)


@functools.cache
def _file_hash(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
