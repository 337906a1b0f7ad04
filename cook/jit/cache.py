"""The on-disk cache of compiled kernels: an object file for each kernel and signature.

There is one folder for each version of a package's kernels, under `COOK_COMPILE_CACHE` or the user's cache
folder. It depends on no path and no mtime, so it works from a read-only install and can be kept between
CI runs.
"""

import functools
import hashlib
import os
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import llvmlite


def fetch(source: Path, name: str, compile_it: Callable[[], bytes]) -> bytes:
    """The object code called `name`, of a kernel in the file `source`. It is compiled if it is not kept."""
    if (root := cache_root()) is None:
        return compile_it()
    path = root / f"{source.parent.name}-{_sources_hash(source.parent)}" / f"{source.stem}.{name}.o"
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
def _sources_hash(folder: Path) -> str:
    """A hash of everything that affects the kernels in `folder`. They may call no other folder's."""
    checks = os.environ.get("NUMBA_BOUNDSCHECK", "0")
    digest = hashlib.sha256(f"{llvmlite.__version__} {checks} {sys.version}".encode())
    for source in [*sorted(Path(__file__).parent.glob("*.py")), *sorted(folder.glob("*.py"))]:
        text = source.read_bytes()
        if b"cook.jit" in text or source.parent != folder:
            digest.update(text)
    return digest.hexdigest()[:16]
