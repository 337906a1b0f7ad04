"""One family of errors. The command line prints them without a traceback and exits with status 2."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from formats.errors import FormatError


class CookError(Exception):
    """Something the user can fix. The message names the file, the position, the cause and the remedy."""


class InputError(CookError):
    """A source, recipe, tileset or argument that cannot be used."""


class OutputError(CookError):
    """An output that cannot be written, or is not ours to write."""


class BoundError(CookError):
    """An error bound that the tile format cannot hold."""


class MeshingError(CookError):
    """A tile that the mesher failed to fit, though the format could hold it: a fault in cook."""


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Turn a failure to read or parse `path` into an `InputError` that names it."""
    try:
        yield
    except FormatError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


@contextmanager
def writing(path: str | PathLike[str]) -> Iterator[None]:
    """Turn a failure to write `path` into an `OutputError` that names it."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write: {error.strerror or error}") from error
