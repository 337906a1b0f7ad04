"""The commit: the one short step in which a tileset changes.

It begins by writing `UNFINISHED`, which lists the changes, and ends by removing it. A build that finds that
file knows which files are its own, and that those changes have not yet been reported.
"""

import errno
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from cook.encoders import INDEX_FILES, MANIFEST
from cook.errors import OutputError, writing
from cook.files import signature
from cook.pipeline.ownership import UNFINISHED, is_index_of_ours, refuse_links
from cook.pipeline.staging import Staging
from cook.pipeline.state import State
from formats.errors import FormatError

_TILE_FILE = re.compile(r"(\d+/\d+/\d+)\.(?:terrain|qm|glb|json|png|webp|splat\d+\.png)")
_TEXTURE = re.compile(r"textures/[0-9a-f]{16}\.(?:png|jpg|webp)")  # Named by a hash of its content.

Changes = dict[str, str]  # Path in the tileset: "A" if added, "M" if modified, "D" if deleted.


def format_changes(changes: Changes) -> str:
    """A line for each file. A path that would not survive on a line is written as a JSON string."""
    return "".join(
        f"{kind}\t{name if _is_plain(name) else json.dumps(name)}\n" for name, kind in sorted(changes.items())
    )


def _is_plain(name: str) -> bool:
    return (
        name.isprintable() and name == name.strip() and not name.startswith(('"', "#")) and "\\" not in name
    )


def merge_changes(earlier: Changes, later: Changes) -> Changes:
    return earlier | {
        name: "A" if (earlier.get(name), kind) == ("A", "M") else kind for name, kind in later.items()
    }


def commit(
    folder: Path, staging: Staging, state: State, wanted: dict[str, str], save: Callable[[Changes], None]
) -> Changes:
    """Make `folder` hold the `wanted` files, by name and SHA-256; those that it lacks are staged.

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

    owed = merge_changes(unfinished, changes)
    if changes:
        staging.put(UNFINISHED, format_changes(owed).encode())
        _move(staging, folder, UNFINISHED)
        for name in sorted(
            changes, key=lambda name: (changes[name] == "D", name in INDEX_FILES, name == MANIFEST)
        ):
            if changes[name] == "D":
                _remove(folder, name)
            else:
                _move(staging, folder, name)
    state.outputs = {name: (signature(f"{folder}/{name}"), content) for name, content in wanted.items()}
    save(owed)
    with writing(folder):
        for name in unfinished:
            _beside(folder / name).unlink(missing_ok=True)
            if name not in wanted:
                _prune(folder, name)
        (folder / UNFINISHED).unlink(missing_ok=True)
    staging.clear()
    return owed


def _read_unfinished(folder: Path) -> Changes:
    try:
        lines = (folder / UNFINISHED).read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {name: kind for kind, _, name in (line.partition("\t") for line in lines) if _is_our_kind(name)}


def _listed(folder: Path, state: State) -> list[str]:
    """The files that the manifest accounts for, unless the cache already knows this version of it."""
    if MANIFEST in state.outputs and state.output_hash(folder, MANIFEST) == state.outputs[MANIFEST][1]:
        return []
    from formats import manifest

    try:
        tiles = {f"{row.level}/{row.x}/{row.y}" for row in manifest.decode((folder / MANIFEST).read_bytes())}
    except (OSError, FormatError):
        tiles = set()
    names = (path.relative_to(folder).as_posix() for path in folder.glob("[0-9]*/*/*"))
    found = (_TILE_FILE.fullmatch(name) for name in names)
    indices = [name for name in INDEX_FILES if is_index_of_ours(folder / name)]
    textures = filter(_TEXTURE.fullmatch, (f"textures/{path.name}" for path in folder.glob("textures/*")))
    return [MANIFEST, *indices, *textures, *(match[0] for match in found if match and match[1] in tiles)]


def _is_our_kind(name: str) -> bool:
    """Whether a name read from a file is one that a build could have written."""
    return name in (MANIFEST, *INDEX_FILES) or bool(_TILE_FILE.fullmatch(name) or _TEXTURE.fullmatch(name))


def _is_plain_file(folder: Path, name: str) -> bool:
    return (folder / name).is_file() and not (folder / name).is_symlink()


def _move(staging: Staging, folder: Path, name: str) -> None:
    source, target = staging.path(name), folder / name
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
