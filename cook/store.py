"""The content-addressed cache of arrays that every stage shares."""

import functools
import importlib.util
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cook.errors import writing
from cook.files import signature, write_file

if TYPE_CHECKING:
    from cook.arrays import Array

Arrays = dict[str, "Array"]

OUTPUT_VERSION = 6  # Raise it with any change that gives other bytes for the same input.
EXPENDABLE = "edited-"  # Keys that start so are dropped first, to keep the store within its budget.
_SHARDS = "0123456789abcdef"  # Subfolders. One folder of ext4 holds only about ten million names.


class Store:
    """Named arrays by key, in a folder that workers share, or in memory without one.

    Any entry may be missing or damaged, and whoever wants it then makes it again. New entries go to `folder`.
    Those of earlier builds are read from `shared`, and `share` moves the new ones there once the build knows
    that its inputs did not change while they were read.
    """

    def __init__(self, folder: Path | None = None, shared: Path | None = None) -> None:
        self.folder, self._shared = folder, shared
        self.used: set[str] = set()  # The keys asked for in this process.
        self._memory: dict[str, Arrays] = {}

    def __contains__(self, key: str) -> bool:
        self.used.add(key)
        return key in self._memory or any(map(os.path.exists, self._paths(key)))

    def get(self, key: str) -> Arrays | None:
        from cook.packing import unpack

        self.used.add(key)
        for path in self._paths(key):
            try:
                with open(path, "rb", buffering=0) as file:
                    return unpack(file.read())
            except (OSError, ValueError):
                continue
        return self._memory.get(key)

    def put(self, key: str, arrays: Arrays) -> None:
        from cook.packing import pack

        self.used.add(key)
        if self.folder is None:
            self._memory[key] = arrays
        else:  # In place: a reader of half an entry sees a wrong checksum.
            write_file(_entry(self.folder, file_name(key)), pack(arrays))

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The entry under `key`, which is computed and kept if there is none."""
        if (arrays := self.get(key)) is None:
            self.put(key, arrays := compute())
        return arrays

    def _paths(self, key: str) -> list[str]:
        name = file_name(key)
        return [_entry(folder, name) for folder in (self.folder, self._shared) if folder]


class StoredTable:
    """Small JSON values by content key, kept together in one entry so that thousands cost one read.

    The entry is found by `name`, and `save` replaces it with the values that were asked for or added.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        entry = store.get(name)
        self._stored: dict[str, Any] = json.loads(entry["json"].tobytes()) if entry else {}
        self._wanted: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        """None if there is no such value."""
        if key in self._stored:
            self._wanted[key] = self._stored[key]
        return self._wanted.get(key)

    def put(self, key: str, value: Any) -> None:
        self._wanted[key] = value

    def save(self) -> None:
        import numpy as np

        if self._wanted.keys() != self._stored.keys():
            self._store.put(self._name, {"json": np.frombuffer(json.dumps(self._wanted).encode(), np.uint8)})


def toolchain() -> int:
    """A checksum of `OUTPUT_VERSION` and of the versions of PROJ and GEOS, which can move heights.

    GDAL's is in the key of each raster that it reads, so a build that reads none need not load it.
    """
    import shapely

    return _checksum(OUTPUT_VERSION, shapely.geos_version)


@functools.cache
def _checksum(*versions: object) -> int:
    """pyproj's version stands for the PROJ in its wheel, which many builds never load."""
    from importlib.metadata import version

    return zlib.crc32(repr((*versions, version("pyproj"))).encode())


def installation() -> list[object]:
    """What changes whenever the `toolchain` or GDAL is installed anew. It imports nothing."""
    packages = (importlib.util.find_spec(name) for name in ("pyproj", "rasterio", "shapely"))
    return [
        OUTPUT_VERSION,
        *(signature(package.origin) for package in packages if package and package.origin),
    ]


def file_name(key: str) -> str:
    return f"{key}.{toolchain():08x}"


def entry_path(folder: Path, name: str) -> Path:
    return Path(_entry(folder, name))


def _entry(folder: Path, name: str) -> str:
    return f"{folder}{os.sep}{_SHARDS[zlib.crc32(os.fsencode(name)) % len(_SHARDS)]}{os.sep}{name}"


def size(folder: Path, name: str) -> int:
    """An entry's bytes; 0 if it is missing."""
    return (signature(_entry(folder, name)) or [0])[0]


def names_in(folder: Path) -> Iterator[str]:
    """The file names of a folder's entries."""
    for shard in filter(Path.is_dir, map(folder.joinpath, _SHARDS)):
        with os.scandir(shard) as entries:
            yield from (entry.name for entry in entries)


def share(folder: Path, shared: Path) -> None:
    """Move the entries of `folder` to `shared`, which must exist."""
    with writing(shared):
        for shard in (shard for shard in _SHARDS if (folder / shard).is_dir()):
            try:
                os.replace(folder / shard, shared / shard)
            except OSError:  # It has entries already.
                (shared / shard).mkdir(exist_ok=True)
                with os.scandir(folder / shard) as entries:
                    for entry in entries:
                        os.replace(folder / shard / entry.name, shared / shard / entry.name)
    shutil.rmtree(folder, ignore_errors=True)
