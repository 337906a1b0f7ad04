"""Copy tilesets to where they are served from, uploading only what differs."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from cook.api import side_files
from cook.errors import InputError, OutputError
from cook.inputs import Inputs
from cook.recipe.discover import StrPath
from cook.remote import is_url
from cook.remote.files import list_files, with_public_url
from cook.remote.ledger import PublishLedger, read_ledger, write_ledger
from cook.remote.stores import Bucket
from cook.remote.sync import Sync, remove_partial_files
from cook.runtime.tileset import find_tilesets
from cook.workers import Threads
from formats.change_list import change_lines

_CONNECTIONS = 16


@dataclass
class PublishReport:
    """Paths are relative to the destination. In a dry run, it says what would be done."""

    destination: str
    uploaded: list[str]
    deleted: list[str]
    stale: list[str]  # Published before, in no tileset now, and kept for want of `prune`.
    unchanged: int
    bytes: int  # Uploaded.
    changes: dict[str, str]  # What a cache must forget: "A" if added, "M" if modified, "D" if deleted.


def publish(
    path: StrPath,
    destination: StrPath,
    *,
    prune: bool = False,
    dry_run: bool = False,
    changes: StrPath | None = None,
    relist: bool = False,
    max_age: int = 3600,
    public_url: str | None = None,
    jobs: int | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> PublishReport:
    """Make `destination` serve the tileset, or the folder of tilesets, at `path`.

    The destination is a folder, or an s3://, gs:// or az:// URL. The options are those of `cook publish`.
    """
    root, destination, runner = Path(path), os.fspath(destination), Threads(jobs or _CONNECTIONS)
    sources = _find_tilesets(root, destination)
    files = {folder: list_files(source, runner) for folder, source in sources.items()}
    if public_url is not None:
        if not re.fullmatch(r"(?i)https?://[^\s?#{}]+", public_url):
            raise InputError(f"--public-url {public_url}: expected https://HOST/PATH, with no space, ? or #")
        for folder, source in sources.items():
            if "tiles.json" in files[folder]:
                url = f"{public_url.rstrip('/')}/{quote(folder)}"
                files[folder]["tiles.json"] = with_public_url(source, url)
    if changes is not None:
        side_files.protect_inputs(Path(changes), [root, destination], Inputs())
    bucket = Bucket(destination)
    top = read_ledger(bucket, "")
    if top.tilesets if "" in sources else top.files:
        held, given = ("a folder of tilesets", "one") if top.tilesets else ("one tileset", "several")
        raise OutputError(f"{destination}: holds {held}, and {path} is {given}; publish to another path")
    folders = [*sources, *(folder for folder in top.tilesets if folder not in sources)]
    syncs = [Sync(root / each, files.get(each, {}), bucket, each, max_age, prune) for each in folders]
    report = _report(bucket.address, syncs, relist)

    if not dry_run:
        if bucket.is_folder:
            for folder in {"", *folders}:
                remove_partial_files(Path(destination, folder))
        _list_tilesets(bucket, top, folders)
        steps = (step for sync in syncs for step in sync.run(runner))
        for done, _ in enumerate(steps, 1):
            if progress:
                progress("publishing", done, len(report.uploaded) + len(report.deleted))
    if changes is not None:
        side_files.write(Path(changes), change_lines(sorted(report.changes.items())))
    if not dry_run:
        for sync in syncs:
            sync.finish()
        _list_tilesets(bucket, top, list(sources) if prune else folders)
    return report


def _find_tilesets(root: Path, destination: str) -> dict[str, Path]:
    """The tilesets under `root`, by their folder at the destination: "", or a path that ends in a slash."""
    if is_url(root):
        raise InputError(f"{root}: the tileset comes first, and must be a local folder")
    if not (found := find_tilesets(root)):
        reason = "holds no tileset; `cook build` writes one" if root.exists() else "no such folder"
        raise InputError(f"{root}: {reason}")
    if not is_url(destination):
        here, there = root.resolve(), Path(destination).resolve()
        if here.is_relative_to(there) or there.is_relative_to(here):
            raise OutputError(f"{destination}: overlaps {root}; publish to a folder outside it")
    sources = {"" if one == root else f"{one.relative_to(root).as_posix()}/": one for one in found}
    for name in sources:
        if not name.isprintable() or "?" in name:
            raise InputError(f"{root}: the name {name!r} cannot be part of a URL; rename that asset")
    return sources


def _list_tilesets(bucket: Bucket, top: PublishLedger, folders: list[str]) -> None:
    """Record which tilesets a folder of them holds, so that one that is dropped can be pruned."""
    if folders != [""] and top.tilesets != sorted(folders):
        top.tilesets = sorted(folders)
        write_ledger(bucket, "", top)


def _report(destination: str, syncs: list[Sync], relist: bool) -> PublishReport:
    changes = {sync.folder + name: kind for sync in syncs for name, kind in sync.changes(relist).items()}
    return PublishReport(
        destination,
        uploaded=[sync.folder + name for sync in syncs for name in sync.uploads],
        deleted=[sync.folder + name for sync in syncs for name in sync.deletions],
        stale=[sync.folder + name for sync in syncs if not sync.deletions for name in sync.stale],
        unchanged=sum(len(sync.files) - len(sync.uploads) for sync in syncs),
        bytes=sum(sync.files[name].size for sync in syncs for name in sync.uploads),
        changes=dict(sorted(changes.items())),
    )
