"""Download a published tileset as a client would, and check each reply's headers and bytes."""

import hashlib
import posixpath
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cook.errors import InputError, reading, writing
from cook.files import INDEXES, MANIFEST
from cook.remote.files import gunzip, is_tileset_file
from cook.remote.ledger import read_ledger
from cook.remote.retries import RemoteError
from cook.remote.stores import Bucket, Download, Website
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify.findings import TilesetReport, Violation, Violations
from cook.workers import Runner
from formats import manifest, quantized_mesh, raster_dem
from formats.errors import FormatError
from formats.text import parse_json


class Mirror:
    """A local copy, in `into`, of the tileset in a store's `folder`. Findings go to `report`."""

    def __init__(self, store: Bucket | Website, folder: str, into: Path, report: TilesetReport) -> None:
        self._store, self._folder, self._into, self._report = store, folder, into, report
        self._hashes: dict[str, str] = {}  # By "level/x/y".
        self.sampled: list[str] = []  # The paths of the tiles of a sample.

    def download(
        self, indexes: Iterable[str], sample: int | None, runner: Runner
    ) -> Iterator[tuple[int, int]]:
        """Fetch the first of `indexes` that exists, and all it lists or a `sample`. Yields (done, total)."""
        self._report.checks += ["download", "encoding", *["cors"] * isinstance(self._store, Website)]
        index = self._fetch_index(indexes)
        tried: set[str] = set()
        listed: set[str] = set()
        new = [index]
        while new:
            with reading(f"{self._report.path}/{index}"):
                # The index is read each time: tiles may extend its list, by `metadataAvailability`.
                listed |= {url for name in {index, *new} for url in self._references(name, sample)}
            subtrees = sorted(url for url in listed - tried if url.partition("?")[0].endswith(".json"))
            urls = subtrees or (sorted(listed - tried) if sample is None else _spread(listed - tried, sample))
            tried.update(urls)
            new = []
            for done, (name, found) in enumerate(runner.map(Mirror._fetch, self, urls), 1):
                self._report.add(name.partition(".")[0], found)
                new += [name] if (self._into / name).exists() else []
                yield done, len(urls)
            if sample is not None and not subtrees:
                self.sampled = new
                return

    def _fetch_index(self, indexes: Iterable[str]) -> str:
        for index in indexes:
            if download := self._store.get(self._folder + index):
                break
        else:
            raise InputError(
                f"{self._report.path}: serves no {', '.join(INDEXES[:-1])} or {INDEXES[-1]} to this client"
            )
        self._report.add(index, self._keep(index, download))
        if download := self._store.get(self._folder + MANIFEST):
            self._write(MANIFEST, data := gunzip(download.body) or download.body)
            with reading(f"{self._report.path}/{MANIFEST}"):
                self._hashes = {f"{row.level}/{row.x}/{row.y}": row.sha256 for row in manifest.decode(data)}
            self._report.checks.append("hash")
        if read_ledger(self._store, self._folder).pending:
            self._report.add(index, [Violation("commit", "a publish did not finish; run it again")])
        return index

    def _references(self, name: str, sample: int | None) -> Iterator[str]:
        """The URLs, relative to the tileset, that a downloaded file makes a client request."""
        if name == "layer.json":
            try:
                yield from _quantized_mesh_urls(Tileset(self._into), sample)
            except InputError as error:
                raise FormatError(str(error).removeprefix(f"{self._into / name}: ")) from error
            return
        if not name.endswith(".json"):
            return
        data = (self._into / name).read_bytes()
        if name == "tiles.json":
            index = raster_dem.decode_index(data)
            template = index.template
            self._note_public_url(index.tiles[0].removesuffix(template))
            if not self._hashes:
                raise FormatError(f"there is no {MANIFEST} beside it, so nothing says which tiles exist")
            urls = [template.replace("{z}/{x}/{y}", tile) for tile in self._hashes]
        else:
            found = [*_strings(parse_json(data))]
            urls = [text for key, text in found if key == "uri"]
            if sample is None:  # The splat images and textures that `extras.cook` names.
                splats = [text for key, text in found if key == "splats"]
                urls += [
                    template.replace("{z}/{x}/{y}", tile) for template in splats for tile in self._hashes
                ]
                urls += [text for key, text in found if key == "images"]
        for url in urls:
            url = posixpath.normpath(posixpath.join(posixpath.dirname(name), url))
            if not is_tileset_file(url.partition("?")[0]):
                raise FormatError(
                    f"{name} names {url!r:.100}, which is no file of a tileset that cook writes"
                )
            yield url

    def _note_public_url(self, url: str) -> None:
        note = f"tiles.json sends clients to {url}, which was not opened; verify that address too"
        if url and unquote(url) != unquote(self._report.path + "/") and note not in self._report.notes:
            self._report.notes.append(note)

    def _fetch(self, url: str) -> tuple[str, list[Violation]]:
        name = url.partition("?")[0]
        try:
            download = self._store.get(self._folder + (url if isinstance(self._store, Website) else name))
        except RemoteError as error:
            return name, [Violation("download", str(error))]
        if download is None:
            return name, [Violation("download", f"{name} is listed, but is missing or forbidden")]
        return name, list(self._keep(name, download))

    def _keep(self, name: str, download: Download) -> Violations:
        """Check a reply, and write the file as the build wrote it."""
        body, said = download.body, download.headers.get("content-encoding", "identity").lower()
        content = gunzip(body) if said == "gzip" else body
        if content is None or said not in ("gzip", "identity"):
            yield Violation("encoding", f"Content-Encoding is {said!r}, but the body is not gzip")
        elif gunzip(content) is not None:
            cause = "twice" if said == "gzip" else "but the server does not send Content-Encoding: gzip"
            yield Violation("encoding", f"it is gzipped {cause}, so clients cannot read it")
        if isinstance(self._store, Website):
            yield from _check_cors(download, self._store.origin)
        content = body if content is None else content
        stem, _, suffix = name.partition(".")
        if stem in self._hashes and suffix.isalpha() and suffix != "json":
            # A server may compress a plain tile, or decompress a gzipped one.
            forms = chain((body, content), map(quantized_mesh.compress, [content]))
            same = next((one for one in forms if hashlib.sha256(one).hexdigest() == self._hashes[stem]), None)
            if same is None:
                yield Violation("hash", "it is not the manifest's tile: a cache is stale, or it is damaged")
            content = content if same is None else same
        self._write(name, content)

    def _write(self, name: str, data: bytes) -> None:
        with writing(path := self._into / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def _check_cors(download: Download, origin: str) -> Violations:
    allowed = download.headers.get("access-control-allow-origin")
    if allowed not in ("*", origin):
        said = "is missing" if allowed is None else f"is {allowed!r}"
        yield Violation("cors", f"Access-Control-Allow-Origin {said}, so a page at {origin} cannot read it")


def _quantized_mesh_urls(tileset: Tileset, sample: int | None) -> Iterator[str]:
    """The URLs of the listed tiles and their splat images. A `sample` needs only some of a large level."""
    layer, choose = tileset.layer, random.Random(0)
    if sample is None and sum(map(tileset.count, tileset.levels)) > manifest.MAX_ROWS:
        raise FormatError(f"lists over {manifest.MAX_ROWS:,} tiles; check some of them with --sample")
    for level in tileset.levels:
        tiles: Iterable[TileId] = tileset.tiles(level)
        if sample is not None and tileset.count(level) > 100 * sample:
            ranges = choose.choices(tileset.available[level].ranges, k=sample)
            tiles = [TileId(level, choose.randint(a, c), choose.randint(b, d)) for a, b, c, d in ranges]
        for tile in tiles:
            for template in (layer.tiles, *(() if sample else tileset.properties.get("splats") or ())):
                query = template.replace("{version}", layer.version).partition("?")
                yield tileset.path(tile, template).relative_to(tileset.folder).as_posix() + "".join(query[1:])


def _strings(node: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a JSON document, with the key that it is under. All under "images" have that key."""
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, list):
        for child in node:
            yield from _strings(child, key)
    elif isinstance(node, dict):
        for own, child in node.items():
            yield from _strings(child, key if key == "images" else own)


def _spread(urls: Iterable[str], sample: int) -> list[str]:
    """A repeatable random sample that takes from each level in turn."""
    levels, shuffled = defaultdict(list), sorted(urls)
    random.Random(0).shuffle(shuffled)
    for url in shuffled:
        levels[url.partition("/")[0]].append(url)
    return sorted(islice(filter(None, chain.from_iterable(zip_longest(*levels.values()))), sample))
