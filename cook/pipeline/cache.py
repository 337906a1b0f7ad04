"""The layout of the cache, and what it keeps.

Each output has a private folder for its state, records and staging. The store is shared by all the outputs
that name one `--cache-dir`, and keeps what the last build of any of them used.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from cook import store
from cook.files import relative_path
from cook.pipeline.state import read_json, write_json

_USED = "used.json"


def private_folder(output: Path, cache_dir: Path | None) -> Path:
    if cache_dir is None:
        return output / ".cook"
    way = relative_path(output, cache_dir)
    return cache_dir / f"{output.name}-{hashlib.sha256(os.fsencode(way)).hexdigest()[:12]}"


def store_folder(output: Path, cache_dir: Path | None) -> Path:
    return output / ".cook" / "store" if cache_dir is None else cache_dir / ".cook-store"


def record_use(output: Path, cache_dir: Path | None, keys: Iterable[str], budget: int) -> None:
    """Note the entries that an output's build used. Edited pages are left out once `budget` bytes are spent.

    Those pages are the only entries that can outgrow the source, and they are quick to make again.
    """
    shared, kept = store_folder(output, cache_dir), []
    for key in sorted(keys, key=lambda key: (key.startswith(store.EXPENDABLE), key)):
        if os.path.exists(path := shared / store.file_name(key)):
            budget -= path.stat().st_size
            if budget >= 0 or not key.startswith(store.EXPENDABLE):
                kept.append(path.name)
    private = private_folder(output, cache_dir)
    write_json(private / _USED, {"output": relative_path(output, private), "entries": kept})


def prune(output: Path, cache_dir: Path | None) -> None:
    """Remove from the store that `output` uses every entry that no existing output's last build used."""
    lists = [output / ".cook" / _USED] if cache_dir is None else cache_dir.glob(f"*/{_USED}")
    keep: set[str] = set()
    for path in lists:
        used = read_json(path)
        if used and os.path.isdir(os.path.abspath(path.parent / used["output"])):
            keep.update(used["entries"])
    store.prune(store_folder(output, cache_dir), keep)
