"""The commit: the one short step in which a tileset changes.

It begins by writing `UNFINISHED`, which lists the changes, and ends by removing it. A build that finds that
file knows which files are its own, and that the list is still owed to whoever mirrors the tileset.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from cook.errors import OutputError, writing
from cook.pipeline.claim import UNFINISHED, refuse_links
from cook.pipeline.stage import Stage
from cook.pipeline.state import State
from cook.workspace import signature
from formats.errors import FormatError

LAYER, MANIFEST = "layer.json", "manifest.parquet"

Changes = dict[str, str]  # Path in the tileset: "A" if added, "M" if modified, "D" if deleted.


def format_changes(changes: Changes) -> str:
    return "".join(f"{kind}\t{name}\n" for name, kind in sorted(changes.items()))


def merge_changes(earlier: Changes, later: Changes) -> Changes:
    return earlier | {
        name: "A" if (earlier.get(name), kind) == ("A", "M") else kind for name, kind in later.items()
    }


def commit(
    folder: Path, stage: Stage, state: State, wanted: dict[str, str], save: Callable[[Changes], None]
) -> Changes:
    """Make `folder` hold the `wanted` files, by name and SHA-256; those that it lacks are on the stage.

    `state.outputs` is brought up to date, and `save` is called while the commit can still be completed.
    """
    unfinished = _read_unfinished(folder)
    owned = {*state.outputs, *unfinished, *_listed(folder, state)}
    changes = {name: "D" for name in owned - wanted.keys() if _is_plain_file(folder, name)}
    for name, content in wanted.items():
        if state.output_hash(folder, name) != content:
            changes[name] = "M" if os.path.lexists(folder / name) else "A"
            if changes[name] == "M" and name not in owned:
                raise OutputError(
                    f"{folder / name}: is in a tile's place, but cook did not write it; move it away"
                )
    refuse_links(folder, changes)

    every = merge_changes(unfinished, changes)
    if changes:
        stage.put(UNFINISHED, format_changes(every).encode())
        _move(stage, folder, UNFINISHED)
        for name in sorted(changes, key=lambda name: (changes[name] == "D", name == LAYER, name == MANIFEST)):
            if changes[name] == "D":
                _remove(folder, name)
            else:
                _move(stage, folder, name)
    state.outputs = {name: (signature(f"{folder}/{name}"), content) for name, content in wanted.items()}
    save(every)
    with writing(folder):
        for name in unfinished:
            _beside(folder / name).unlink(missing_ok=True)
            if name not in wanted:
                _prune(folder, name)
        (folder / UNFINISHED).unlink(missing_ok=True)
    stage.clear()
    return every


def _read_unfinished(folder: Path) -> Changes:
    try:
        lines = (folder / UNFINISHED).read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {name: kind for kind, _, name in (line.partition("\t") for line in lines) if _is_our_kind(name)}


def _listed(folder: Path, state: State) -> list[str]:
    """The files that the tileset itself lists, if the cache does not know this version of it."""
    if MANIFEST in state.outputs and state.output_hash(folder, MANIFEST) == state.outputs[MANIFEST][1]:
        return []
    from formats import layer_json, manifest

    names = [LAYER, MANIFEST]
    with suppress(OSError, FormatError):
        layer = layer_json.decode((folder / LAYER).read_bytes())
        rows = manifest.decode((folder / MANIFEST).read_bytes())
        for template in (layer.tiles, *(layer.cook or {}).get("splats", ())):
            names += [template.replace("{z}/{x}/{y}", f"{row.level}/{row.x}/{row.y}") for row in rows]
    return [name for name in names if _is_our_kind(name)]


def _is_our_kind(name: str) -> bool:
    """Whether a name read from a file is one that a build could have written."""
    parts = name.partition(".")[0].split("/")
    return name in (LAYER, MANIFEST) or (
        len(parts) == name.count("/") + 1 == 3 and all(map(str.isdecimal, parts))
    )


def _is_plain_file(folder: Path, name: str) -> bool:
    return (folder / name).is_file() and not (folder / name).is_symlink()


def _move(stage: Stage, folder: Path, name: str) -> None:
    source, target = stage.path(name), folder / name
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.replace(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            copy = _beside(target)  # The cache is on another file system.
            copy.unlink(missing_ok=True)
            copy.write_bytes(source.read_bytes())
            os.replace(copy, target)


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


def _remove(folder: Path, name: str) -> None:
    with writing(folder / name):
        (folder / name).unlink()
    _prune(folder, name)


def _prune(folder: Path, name: str) -> None:
    for parent in PurePosixPath(name).parents[:-1]:
        with suppress(OSError):
            (folder / parent).rmdir()
