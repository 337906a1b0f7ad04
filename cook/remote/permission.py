"""Which addresses a command may open. A recipe or a VRT alone opens none."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from cook.errors import InputError
from cook.remote import is_web


class Permission(NamedTuple):
    prefixes: tuple[str, ...] = ()
    cache_dir: Path | None = None
    progress: Callable[[str, int, int], None] | None = None

    def is_allowed(self, address: str) -> bool:
        host, parts = split(address)
        return any(host == own and parts[: len(start)] == start for own, start in map(split, self.prefixes))

    def check(self, address: str) -> None:
        if not self.is_allowed(address):
            folder = re.sub(r"(?<=[^/]/)[^/]*([*?].*)?$", "", without_query(address), count=1)
            raise InputError(
                f"{without_query(address)}: an address is opened only if the command line allows it; "
                f"add --allow-url {shlex.quote(folder)}"
            )


_PERMISSION: ContextVar[Permission] = ContextVar("permission")


def current_permission() -> Permission:
    return _PERMISSION.get(Permission())


@contextmanager
def fetching(
    allow_urls: str | Iterable[str] = (),
    cache_dir: str | os.PathLike[str] | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Iterator[None]:
    """Let recipes name addresses under these prefixes, until the block ends. It adds to an outer block."""
    outer = current_permission()
    prefixes = [allow_urls] if isinstance(allow_urls, str) else list(allow_urls)
    for prefix in prefixes:
        split(prefix)
    folder = Path(os.path.abspath(cache_dir)) if cache_dir else outer.cache_dir
    token = _PERMISSION.set(Permission((*outer.prefixes, *prefixes), folder, progress or outer.progress))
    try:
        yield
    finally:
        _PERMISSION.reset(token)


def split(address: str) -> tuple[str, list[str]]:
    """The scheme and host, and the parts of the path. None of them may lead out of a folder."""
    found = re.fullmatch(r"(?i)((?:s3|gs|az|https?)://[^/\\?#]+)(/.*)?", without_query(address), re.DOTALL)
    if not found:
        raise InputError(
            f"{without_query(address)}: expected s3://, gs://, az:// or https://, then a bucket or host"
        )
    path = found[2] or ""
    parts = [part for part in (unquote(path) if is_web(address) else path).split("/") if part]
    if any(part in (".", "..") or "\0" in part or PureWindowsPath(part).name != part for part in parts):
        raise InputError(f"{without_query(address)}: its path holds . or .., or a name that no file can have")
    return found[1].lower(), parts


def without_query(address: str) -> str:
    """A query may hold a secret, so messages leave it out. In a store, ? is part of a name or a pattern."""
    return address.partition("?")[0] if is_web(address) else address
