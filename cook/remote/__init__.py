"""Files in a folder, an object store or a web server: publishing tilesets, and fetching sources."""

import re
from collections.abc import Iterable

from cook.errors import InputError

_FETCHED_KEYS = ("source.files", "tiles.base")


def is_url(path: object) -> bool:
    """Whether `path` starts with a URL scheme. A `Path` keeps only one of the two slashes."""
    return re.match(r"(?i)[a-z][a-z0-9+]+:[/\\]", str(path)) is not None


def is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def as_address(path: object) -> str:
    """A URL with the slash that a `Path` dropped put back."""
    return re.sub(r":[/\\]+", "://", str(path).replace("\\", "/"), count=1)


def addresses_in(settings: Iterable[str]) -> list[str]:
    """The addresses of sources and of a base that `--set` gives. They count as being on the command line."""
    values = (
        value for key, _, value in (one.partition("=") for one in settings) if key.strip() in _FETCHED_KEYS
    )
    return [address for value in values for address in re.findall(r"""\w+://[^"',\]]+""", value)]


def refuse_address(path: object, option: str) -> None:
    if is_url(path):
        raise InputError(f"{as_address(path)}: {option} takes a local path, not a URL")
