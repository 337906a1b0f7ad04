"""Create an asset's folder atomically, without overwriting anything."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from cook.errors import OutputError, writing
from cook.files import flush, when_free
from formats.terrain_json import ChunkedDocument, Document

N = TypeVar("N", int, float)


def as_pair(value: N | tuple[N, N]) -> tuple[N, N]:
    """A size along x and along z; one number is both."""
    return (value[0], value[1]) if isinstance(value, tuple | list) else (value, value)


def asset_folder(path: str | os.PathLike[str]) -> Path:
    """`path`, ending in .terrain, if an asset may be made there."""
    folder = Path(path)
    if folder.name in ("", ".."):
        raise OutputError(f"{folder}: expected the name of a new asset, such as Hills.terrain")
    if folder.suffix.lower() != ".terrain":
        folder = folder.with_name(f"{folder.name}.terrain")
    with writing(folder):
        if os.path.lexists(folder) and (folder.is_symlink() or not folder.is_dir() or any(folder.iterdir())):
            raise OutputError(
                f"{folder}: exists, and is never overwritten; choose another name, or remove it"
            )
    return folder


@contextmanager
def creating(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, which becomes `folder` unless the block raises."""
    staging = folder.with_name(f".{uuid.uuid4().hex[:8]}.tmp")
    with writing(folder):
        try:
            staging.mkdir(parents=True)
            yield staging
            flush(filter(Path.is_file, staging.rglob("*")))
            if folder.is_dir():
                folder.rmdir()  # Fails unless it is still empty.
            when_free(os.rename, staging, folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def describe(document: Document) -> str:
    """A document's extent, as a phrase."""
    apart = " × ".join(f"{metres:.6g}" for metres in dict.fromkeys(document.spacing))
    if isinstance(document, ChunkedDocument):
        count, (x, z) = len(document.chunks), document.chunk_samples
        return f"{count:,} chunk{'s' * (count != 1)} of {x} × {z} samples, {apart} m apart"
    return f"{document.width:,} × {document.depth:,} samples, {apart} m apart"


def readme(folder: Path, document: Document, origin: str) -> bytes:
    """A first README.md; `origin` is a sentence on where the heights came from."""
    file = getattr(document, "heights", None)
    text = (
        f"# {folder.stem}\n\nA terrain of {describe(document)}. {origin}\n\n"
        f"The heights are in `{file if isinstance(file, str) else 'terrain.json'}`. "
        "To shape or paint them, add steps to `recipe.toml` beside it;\n"
        "`cook tools` lists what a step can do.\n"
    )
    return text.encode(errors="backslashreplace")
