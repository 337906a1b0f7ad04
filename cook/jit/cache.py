"""The on-disk cache of compiled kernels.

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
from pathlib import Path
from typing import Any

import numba
from numba.core import caching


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
def _sources_hash(folder: Path) -> str:
    """A hash of everything that affects the kernels in `folder`. They may call no other folder's."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {sys.version}".encode())
    for source in [*sorted(Path(__file__).parent.glob("*.py")), *sorted(folder.glob("*.py"))]:
        text = source.read_bytes()
        if b"cook.jit" in text or source.parent != folder:
            digest.update(text)
    return digest.hexdigest()[:16]


@functools.cache
def _announce() -> None:
    logging.getLogger("cook").info("compiling the kernels; this happens once")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self._py_file = str(folder)
        self._path = f"{cache_root()}/{folder.name}-{_sources_hash(folder)}"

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


class Cache(caching.FunctionCache):  # type: ignore[misc]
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
