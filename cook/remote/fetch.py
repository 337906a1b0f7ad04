"""Local copies of files at addresses. A copy is fetched again only when its ETag changes.

A copy lies at SCHEME/HOST/PATH in the cache, so that side files, archives and names work as on any disk. A
download grows in a partial file, from which the next try goes on. It replaces the copy once it is whole.
"""

import gzip
import json
import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

from filelock import FileLock

from cook.errors import InputError, writing
from cook.files import file_hash, flush, signature, write_atomically
from cook.inputs import Inputs
from cook.remote import is_web
from cook.remote.permission import current_permission, split, without_query
from cook.remote.retries import Redirect, RemoteError, TransientError
from cook.remote.stores import Bucket, Partial, Stream, Website
from cook.workspace import digest

_CONNECTIONS = 8
_MAX_REDIRECTS = 5


def fetch_files(addresses: Sequence[str], inputs: Inputs) -> list[Path | None]:
    """The copy of each file, or None if it is not there. They become inputs of the build."""
    inputs.fetched_files.update(addresses)
    copies = Copies()
    for address in addresses:
        copies.permission.check(address)
    found = copies.fetch([Wanted(address) for address in addresses])
    for address in addresses:
        inputs.exists(copies.path(address))
    return found


class Wanted(NamedTuple):
    address: str
    version: str | None = None  # If a listing has given it.
    is_optional: bool = False  # Whether a refusal may only mean that it is not there.


class Copies:
    """The caller checks each address, or the folder or pattern that it comes from, with `permission`."""

    def __init__(self) -> None:
        self.permission = current_permission()
        _, cache_dir, self._progress = self.permission
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._root = cache_dir / ".cook-sources" if cache_dir else Path(home, "cook-sources").absolute()
        self._stores: dict[str, Bucket | Website] = {}
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._bytes = 0  # Downloaded so far.
        self._done = self._total = 0  # Files.

    def path(self, address: str) -> Path:
        host, parts = split(address)
        scheme, _, name = host.partition("://")
        return self._root.joinpath(scheme, re.sub(r"[^\w.-]|^\.", "_", name), *parts)

    def listing(self, folder: str, deep: bool) -> dict[str, str]:
        """The version of each file in a store's folder, which ends in a slash. Other copies are removed."""
        store, name = self._store(folder)
        assert isinstance(store, Bucket)
        versions, local = store.versions(name, deep), self.path(folder)
        for path in local.rglob("*") if deep else local.glob("*"):
            if path.is_file() and path.relative_to(local).as_posix() not in versions:
                with writing(path):
                    path.unlink(missing_ok=True)
        return versions

    def fetch(self, wanted: Sequence[Wanted]) -> list[Path | None]:
        """Bring the copies up to date, several at a time. None stands for a file that is not there."""
        owners: dict[Path, str] = {}
        for address, *_ in wanted:
            if owners.setdefault(self.path(address), address) != address:
                raise InputError(
                    f"{without_query(address)}: is named in two ways, which would share one copy"
                )
        self._total += len(wanted)
        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            return list(pool.map(self._update, wanted))
        except KeyboardInterrupt:
            self._stop.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _store(self, address: str) -> tuple[Bucket | Website, str]:
        """The store that holds an address, and its name there."""
        host, parts = split(address)
        with self._lock:
            if host not in self._stores:
                self._stores[host] = Website(host) if is_web(host) else Bucket(host)
        if is_web(address):
            return self._stores[host], address[len(host) + 1 :]
        name = "/".join(parts)
        return self._stores[host], f"{name}/" if name and address.endswith("/") else name

    def _update(self, wanted: Wanted) -> Path | None:
        path = self.path(wanted.address)
        with writing(path):
            work = self._root / ".state"
            work.mkdir(parents=True, exist_ok=True)
            copy = _Copy(path, work / digest(path.relative_to(self._root).as_posix()))
            with FileLock(copy.lock):
                held = copy.version()
                is_there = bool(held and held == wanted.version) or self._follow(wanted, copy, held)
                if not is_there and path.is_file():
                    path.unlink()
        self._advance(0, 1)
        return path if is_there else None

    def _follow(self, wanted: Wanted, copy: "_Copy", held: str | None) -> bool:
        """Download a file unless it has the version `held`. Returns whether it is there."""
        address = wanted.address
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                return self._download(address, copy, held)
            except Redirect as redirect:
                address = urljoin(address, redirect.location)
                if not (is_web(address) and self.permission.is_allowed(address)):
                    if wanted.is_optional:
                        return False
                    raise RemoteError(f"{redirect}; to follow it, add an --allow-url for that") from None
            except RemoteError as error:
                if wanted.is_optional and not isinstance(error, TransientError):
                    return False
                raise
        raise RemoteError(f"{without_query(wanted.address)}: redirects more than {_MAX_REDIRECTS} times")

    def _download(self, address: str, copy: "_Copy", held: str | None) -> bool:
        store, name = self._store(address)

        def request() -> bool | None:
            """None if it was cut short after some bytes came. The time limit on retries then starts again."""
            before = copy.partial()
            try:
                with store.stream(name, held, before) as stream:
                    if stream and not (held and held == stream.version):
                        copy.write(stream, self._counted(stream.chunks))
                    return stream is not None
            except TransientError:
                if (now := copy.partial()) and now.size > (before.size if before else 0):
                    return None
                raise

        while (is_there := store.retries(request)) is None:
            pass
        return is_there

    def _counted(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self._stop.is_set():
                raise KeyboardInterrupt
            yield chunk
            self._advance(len(chunk), 0)

    def _advance(self, size: int, files: int) -> None:
        with self._lock:
            self._bytes += size
            self._done += files
            if self._progress and self._bytes:
                self._progress(f"fetching ({self._bytes / 1e6:,.1f} MB)", self._done, self._total)


class _Copy:
    """A local copy, with the record of its version, and any partial download of another."""

    def __init__(self, path: Path, stem: Path) -> None:
        self.path, self.lock = path, stem.with_suffix(".lock")
        self._record, self._partial = stem.with_suffix(".json"), stem.with_suffix(".part")

    def version(self) -> str | None:
        """None if it is missing, or is not what was downloaded."""
        record = self._read_record()
        if not (record.get("version") and self.path.is_file()):
            return None
        if record["signature"] != signature(self.path):  # As after a CI job restores its cache.
            if record["sha256"] != file_hash(self.path):
                return None
            self._write_record(record | {"signature": signature(self.path)})
        return record["version"]

    def partial(self) -> Partial | None:
        version, found = self._read_record().get("partial"), signature(self._partial)
        size = found[0] - 1 if found else 0  # Less a byte: a server refuses an empty range.
        return Partial(version, size) if version and size > 0 else None

    def write(self, stream: Stream, chunks: Iterable[bytes]) -> None:
        with open(self._partial, "ab") as file:
            file.truncate(stream.start)
            self._write_record(self._read_record() | {"partial": stream.version})
            for chunk in chunks:
                file.write(chunk)
                file.flush()
        whole = self._partial
        if stream.is_gzipped and self.path.suffix.lower() not in (".gz", ".tgz"):
            whole = self._unpacked()
        flush([whole])
        content = file_hash(whole)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(whole, self.path)
        self._write_record({"version": stream.version, "sha256": content, "signature": signature(self.path)})

    def _unpacked(self) -> Path:
        whole = self._partial.with_suffix(".whole")
        try:
            with gzip.open(self._partial) as packed, open(whole, "wb") as file:
                shutil.copyfileobj(packed, file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise RemoteError(
                f"{self.path.name}: is sent with Content-Encoding: gzip, but is not gzip"
            ) from error
        finally:
            self._partial.unlink()
        return whole

    def _read_record(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return json.loads(self._record.read_bytes())
        return {}

    def _write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self._record, json.dumps(record).encode(), is_cache=True)
