"""Files as the build system needs them: signatures, hashes, atomic writes and relative paths."""

import hashlib
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path

from cook.errors import writing

INDEXES = ("layer.json", "tileset.json", "tiles.json")  # Of quantized-mesh, 3D Tiles and height tiles.
MANIFEST = "manifest.parquet"
OUTLINE = "outline.geojson"  # Of 3D Tiles that have no ground outside the data.
UNFINISHED = "UNFINISHED"  # It lies in a tileset while a build commits.
_FEW_FILES = 32  # Flushing more, one by one, takes longer than flushing all that the system holds.
# Seconds between tries to change a file that is in use: two in all. Only Windows refuses such a change.
_PAUSES = [0.002 * 2**n for n in range(10)] if sys.platform == "win32" else []

Signature = list[int]

if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _kernel32.CreateFileW.restype = ctypes.c_ssize_t
    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _FOLDERS_TOO = 0x80, 7, 3, 0x02000000
    _BASIC_INFO, _CHANGE_TIME = 0, 3  # FILE_BASIC_INFO is four times and the attributes.

    def _signature_of(path: str | Path) -> tuple[int, int, int]:
        """On Windows `st_ctime` is when a file was made, so the change time is asked of the system."""
        status, info = os.stat(path), (ctypes.c_int64 * 5)()
        handle = _kernel32.CreateFileW(
            os.fspath(path), _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None
        )
        if handle != -1:  # Otherwise the time stays 0, as on a file system that keeps none.
            _kernel32.GetFileInformationByHandleEx(HANDLE(handle), _BASIC_INFO, info, ctypes.sizeof(info))
            _kernel32.CloseHandle(HANDLE(handle))
        return status.st_size, status.st_mtime_ns, info[_CHANGE_TIME]

else:

    def _signature_of(path: str | Path) -> tuple[int, int, int]:
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def signature(path: str | Path) -> Signature | None:
    """A file's size, modification time and status change time; None if there is no such file.

    Unlike the modification time, the last cannot be set back.
    """
    try:
        return list(_signature_of(path))
    except OSError:
        return None


def have_signatures(paths: Iterable[str], signatures: Iterable[tuple[int, ...]]) -> bool:
    """Whether each file has its signature. It is a little quicker than `signature` of each."""
    try:
        return list(map(_signature_of, paths)) == list(signatures)
    except OSError:
        return False


def file_hash(path: str | Path) -> str | None:
    """The SHA-256 of a file; None if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def write_file(path: str, data: bytes, mode: str = "wb") -> None:
    """Write or append to a file in place, and make its folder if there is none."""
    with writing(path):
        try:
            with open(path, mode) as file:
                file.write(data)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, mode) as file:
                file.write(data)


def write_atomically(path: Path, data: bytes | Iterable[bytes], *, is_cache: bool = False) -> None:
    """Write `path` so that a reader, or a crash, sees the old content or the new.

    That holds after a power cut too, unless it `is_cache`, whose readers must notice damage.
    """
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        try:
            with open(temporary, "wb") as file:
                file.writelines([data] if isinstance(data, bytes) else data)
            if not is_cache:
                flush([temporary])
            when_free(os.replace, temporary, path)
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise


def when_free(change: Callable[..., None], *paths: str | Path) -> None:
    """Call `change`, which renames or removes a file, waiting a little for the file's readers to close it.

    A web server may be sending a tile, and a virus scanner opens each new file.
    """
    for pause in _PAUSES:
        try:
            return change(*paths)
        except PermissionError:
            time.sleep(pause)
    change(*paths)


def flush(files: Iterable[Path]) -> None:
    """Wait until the files' content is on the disk."""
    files = iter(files)
    first = list(islice(files, _FEW_FILES))
    if len(first) == _FEW_FILES and hasattr(os, "sync"):
        os.sync()
        return
    for path in chain(first, files):
        with open(path, "r+b") as file:  # Windows flushes only a file that is open for writing.
            os.fsync(file.fileno())


def relative_path(path: str | Path, start: str | Path) -> str:
    """`path` relative to `start`, or absolute if they are on different Windows drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
