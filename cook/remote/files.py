"""Which files make up a tileset of any format, and the headers that each is served with."""

import hashlib
import os
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from cook.errors import InputError, reading
from cook.files import INDEXES, MANIFEST, OUTLINE, UNFINISHED
from cook.workers import Runner
from formats import manifest, raster_dem

MAX_FILE = 512 << 20  # Bytes, also once decompressed.
MAX_LISTING = 8 << 30  # The same for a manifest or a ledger, which may list 50 million files.

_CONTENT = re.compile(r"\d+/\d+/\d+(\.splat\d+)?\.[a-z]+|textures/\w+\.[a-z]+", re.ASCII)
CONTENT_TYPES = {
    "terrain": "application/vnd.quantized-mesh",
    "qm": "application/vnd.quantized-mesh",
    "glb": "model/gltf-binary",
    "json": "application/json",
    "geojson": "application/geo+json",
    "jpg": "image/jpeg",
    "png": "image/png",
    "webp": "image/webp",
    "parquet": "application/vnd.apache.parquet",
}


class LocalFile(NamedTuple):
    size: int
    sha256: str
    content: bytes | None = None  # If it is published in another form than it has on disk.


def is_tileset_file(name: str) -> bool:
    """Whether a path within a tileset is one that a build writes for clients."""
    return name in (*INDEXES, MANIFEST, OUTLINE) or _CONTENT.fullmatch(name) is not None


def list_files(folder: Path, runner: Runner) -> dict[str, LocalFile]:
    """A tileset's files by their path in it. Raises if it is unfinished, or does not match its manifest."""
    if (folder / UNFINISHED).exists():
        raise InputError(f"{folder}: a build left its commit unfinished; run the build again")
    names: list[str] = []
    for here, folders, found in os.walk(folder, followlinks=True):
        prefix = Path(here).relative_to(folder)
        folders[:] = [name for name in folders if not name.startswith(".") and len(prefix.parts) < 2]
        names += filter(is_tileset_file, ((prefix / name).as_posix() for name in found))
    names.sort()
    files = dict(zip(names, runner.map(_describe, folder, names), strict=True))
    if not any("/" in name for name in files):
        raise InputError(f"{folder}: holds no tiles, which are named LEVEL/X/Y.SUFFIX")
    if MANIFEST in files:
        with reading(folder / MANIFEST):
            rows = manifest.decode((folder / MANIFEST).read_bytes())
        present = {(name.partition(".")[0], file.sha256) for name, file in files.items()}
        for row in rows:
            if (tile := f"{row.level}/{row.x}/{row.y}", row.sha256) not in present:
                raise InputError(f"{folder}: tile {tile} is missing or damaged; build the tileset again")
    return files


def with_public_url(folder: Path, url: str) -> LocalFile:
    """The tiles.json in `folder`, naming its tiles under `url`: TileJSON allows no relative template."""
    path = folder / "tiles.json"
    with reading(path):
        index = raster_dem.decode_index(path.read_bytes())
    data = raster_dem.encode_index(index.model_copy(update={"tiles": [url + index.template]}))
    return LocalFile(len(data), hashlib.sha256(data).hexdigest(), data)


def _describe(folder: Path, name: str) -> LocalFile:
    with reading(folder / name):
        data = (folder / name).read_bytes()
    return LocalFile(len(data), hashlib.sha256(data).hexdigest())


def gunzip(data: bytes, limit: int = MAX_FILE) -> bytes | None:
    """The content of a whole gzip stream; None for anything else. A raw tile may start like one."""
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    try:
        content = stream.decompress(data, limit)
    except zlib.error:
        return None
    return content if stream.eof else None


def cache_control(name: str, max_age: int) -> str:
    """Caches may keep tiles for `max_age` seconds, but must revalidate the files that list them."""
    return f"public, max-age={max_age}" if "/" in name else "no-cache"


def headers(name: str, data: bytes, max_age: int) -> dict[str, str]:
    return {
        "Content-Type": CONTENT_TYPES.get(name.rpartition(".")[2], "application/octet-stream"),
        "Cache-Control": cache_control(name, max_age),
        **({} if gunzip(data) is None else {"Content-Encoding": "gzip"}),
    }
