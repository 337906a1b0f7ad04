"""Random access to the files in a tar archive, plain or gzipped, after one pass over it.

Neither format has an index, so `tarfile` alone unpacks all that comes before a file each time it is opened.
As in zlib's `zran.c`, the first pass keeps copies of the inflater's state, from which later reads resume.
"""

import bisect
import io
import tarfile
import zlib
from typing import IO, Any, NamedTuple, cast

_GZIP = 16 + zlib.MAX_WBITS
_CHUNK = 1 << 14  # Bytes that are inflated at a time. They grow a thousandfold at most.
# A checkpoint takes 40 kB, so they thin out: each is a share of its offset past the last.
_LEAST_GAP, _GAP_SHARE = 1 << 18, 1 / 256


class TarIndex:
    """It holds no file open and does not change once made, so threads may share it."""

    def __init__(self, archive: IO[bytes], *, gzipped: bool) -> None:
        self._checkpoints = [_Checkpoint(0, 0, zlib.decompressobj(_GZIP))] if gzipped else None
        self._entries: dict[str, tarfile.TarInfo] = {}
        for entry in self._tar(archive):
            if entry.isfile():
                self._entries.setdefault(name_of(entry), entry)

    def open(self, archive: IO[bytes], name: str) -> IO[bytes]:
        """The file `name` in `archive`, which must have the bytes that were indexed."""
        return cast(IO[bytes], self._tar(archive).extractfile(self._entries[name]))

    def _tar(self, archive: IO[bytes]) -> tarfile.TarFile:
        archive.seek(0)
        if self._checkpoints:
            archive = cast(IO[bytes], _Inflated(archive, self._checkpoints))
        return tarfile.TarFile(fileobj=archive)


def name_of(entry: tarfile.TarInfo) -> str:
    """An entry's name as GDAL spells it."""
    return entry.name.removeprefix("./")


class _Checkpoint(NamedTuple):
    inflated: int  # The offset in the inflated bytes.
    packed: int  # That in the gzip file.
    inflater: Any


class _Inflated(io.BufferedIOBase):
    """The content of a gzip file. Reading past the last of `checkpoints` adds to them."""

    def __init__(self, file: IO[bytes], checkpoints: list[_Checkpoint]) -> None:
        self._file, self._checkpoints, self._position = file, checkpoints, 0
        self._resume(checkpoints[0])

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        assert whence != io.SEEK_END
        self._position = offset if whence == io.SEEK_SET else self._position + offset
        after = bisect.bisect_right(self._checkpoints, self._position, key=lambda one: one.inflated)
        nearest = self._checkpoints[after - 1]
        if self._position < self._end - len(self._piece) or self._end < nearest.inflated:
            self._resume(nearest)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
        parts, stop = [], self._position + size
        while self._position < stop:
            if self._position < self._end:
                start = self._end - len(self._piece)
                parts.append(self._piece[self._position - start : stop - start])
                self._position += len(parts[-1])
            elif not self._advance():
                break
        return b"".join(parts)

    def _resume(self, checkpoint: _Checkpoint) -> None:
        self._file.seek(checkpoint.packed)
        self._inflater = checkpoint.inflater.copy()
        self._piece, self._end = b"", checkpoint.inflated  # The bytes last inflated, and where they end.

    def _advance(self) -> bool:
        """Inflate the next piece; False at the end of the file."""
        if not (chunk := self._file.read(_CHUNK)):
            return False
        pieces = []
        while chunk:
            if self._inflater.eof:  # Another gzip stream may follow, after any zeros.
                if not (chunk := chunk.lstrip(b"\0")):
                    break
                self._inflater = zlib.decompressobj(_GZIP)
            pieces.append(self._inflater.decompress(chunk))
            chunk = self._inflater.unused_data
        self._piece = b"".join(pieces)
        self._end += len(self._piece)
        if self._end - self._checkpoints[-1].inflated > max(_LEAST_GAP, _GAP_SHARE * self._end):
            self._checkpoints.append(_Checkpoint(self._end, self._file.tell(), self._inflater.copy()))
        return True
