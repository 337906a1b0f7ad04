"""Bring one tileset at a destination up to date, so that a publish may stop at any moment.

The ledger is a write-ahead log. Before any file is touched, its fingerprint there becomes `UNKNOWN` and its
change `pending`. So the ledger never vouches for a file that may differ, and no change is forgotten.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cook.errors import CookError, InputError, OutputError, reading, writing
from cook.files import INDEXES, MANIFEST
from cook.remote.files import LocalFile, cache_control, headers, is_tileset_file
from cook.remote.ledger import LEDGER, UNKNOWN, read_ledger, write_ledger
from cook.remote.stores import Bucket
from cook.workers import Runner
from formats.change_list import Changes

# The ledger is saved whole. So a checkpoint waits for this long, and for this many times its size in uploads.
CHECKPOINT_SECONDS = 30
_CHECKPOINT_RATIO = 10
_PARTIAL = re.compile(r"(.+)#\d+")


class Sync:
    """The plan for one tileset: `uploads` and `deletions`, in order. Making it writes nothing."""

    def __init__(
        self,
        source: Path,
        files: dict[str, LocalFile],
        bucket: Bucket,
        folder: str,
        max_age: int,
        prune: bool,
    ) -> None:
        """`files` are those of the tileset at `source`. It goes to `folder` of the bucket."""
        self.folder, self.files = folder, files
        self._source, self._bucket, self._max_age = source, bucket, max_age
        self._ledger = ledger = read_ledger(bucket, folder)
        self._checkpoint_time, self._checkpoint_bytes = 0.0, 0
        ages = {fingerprint.rpartition("=")[2] for fingerprint in ledger.files.values() if "=" in fingerprint}
        self._longest_age = max([max_age, *map(int, filter(str.isdecimal, ages))])
        self._sizes = sizes = bucket.sizes(folder)
        if MANIFEST not in sizes:  # A tileset of cook's may be taken over, however it was copied there.
            self._refuse_foreign_files()
        self.uploads = [
            name
            for name, file in files.items()
            if ledger.files.get(name) != self._fingerprint(name) or sizes.get(name) != file.size
        ]
        self.uploads.sort(key=_stage)
        self.stale = sorted(ledger.files.keys() & sizes.keys() - files.keys(), key=_stage, reverse=True)
        self.deletions = self.stale if prune else []

    def changes(self, relist: bool) -> Changes:
        """This publish's changes, with those of any that did not finish and, if `relist`, of the last."""
        changes: Changes = {**(self._relisted() if relist else {}), **self._ledger.pending}
        for name in self.uploads:
            changes[name] = "M" if name in self._sizes and changes.get(name) != "A" else "A"
        absent = changes.keys() - self.files.keys() - self._sizes.keys()
        return changes | dict.fromkeys([*self.deletions, *absent], "D")

    def _relisted(self) -> Changes:
        """The last publish's changes: all if there are no new ones, else those that caches may yet hold."""
        ledger = self._ledger
        if not (self.uploads or self.deletions):
            return dict(ledger.last)
        if ledger.last_expires and ledger.last_expires < time.time():
            return {}
        return {name: kind for name, kind in ledger.last.items() if kind != "A"}

    def run(self, runner: Runner) -> Iterator[None]:
        """Upload the tiles, then the index, then delete. Yields after each file."""
        ledger = self._ledger
        if not (self.uploads or self.deletions):
            return
        ledger.pending = self.changes(relist=False)  # type: ignore[assignment]
        ledger.files |= dict.fromkeys([*self.uploads, *self.deletions], UNKNOWN)
        self._save()
        try:
            for stage in sorted(set(map(_stage, self.uploads))):
                names = [name for name in self.uploads if _stage(name) == stage]
                for name in runner.map(Sync._upload, self, names):
                    ledger.files[name] = self._fingerprint(name)
                    self._checkpoint_bytes -= self.files[name].size
                    if self._checkpoint_bytes < 0 and time.monotonic() >= self._checkpoint_time:
                        self._save()
                    yield
            yield from runner.map(
                Bucket.delete, self._bucket, [self.folder + name for name in self.deletions]
            )
        except BaseException:
            with suppress(CookError):  # It only saves the next run some work.
                self._save()
            raise

    def finish(self) -> None:
        """Record that the changes are complete, and have been reported."""
        ledger = self._ledger
        gone = ledger.files.keys() - self.files.keys() - (set(self.stale) - set(self.deletions))
        for name in gone:
            del ledger.files[name]
        if not ledger.files:
            if LEDGER in self._sizes:
                self._bucket.delete(self.folder + LEDGER)
        elif ledger.pending:
            ledger.last, ledger.pending = ledger.pending, {}
            ledger.last_expires = time.time() + self._longest_age
            self._save()
        elif gone:
            self._save()

    def _refuse_foreign_files(self) -> None:
        unlisted = self._sizes.keys() - self._ledger.files.keys()
        if name := min(unlisted & self.files.keys(), default=None):
            raise OutputError(
                f"{self._bucket.address}/{self.folder}{name}: is in the way, and cook did not write it; "
                "publish to another path, or remove it"
            )

    def _fingerprint(self, name: str) -> str:
        return f"{self.files[name].sha256} {cache_control(name, self._max_age)}"

    def _upload(self, name: str) -> str:
        path = self._source / name
        with reading(path):
            data = self.files[name].content or path.read_bytes()
        if hashlib.sha256(data).hexdigest() != self.files[name].sha256:
            raise InputError(f"{path}: changed during the publish; let the build finish, and publish again")
        self._bucket.put(self.folder + name, data, headers(name, data, self._max_age))
        return name

    def _save(self) -> None:
        self._checkpoint_bytes = _CHECKPOINT_RATIO * write_ledger(self._bucket, self.folder, self._ledger)
        self._checkpoint_time = time.monotonic() + CHECKPOINT_SECONDS


def remove_partial_files(folder: Path) -> None:
    """obstore writes NAME#1 in a folder and then renames it, so a killed publish may have left one."""
    for here, folders, names in os.walk(folder):
        prefix = Path(here).relative_to(folder)
        folders[:] = folders if len(prefix.parts) < 2 else []
        for partial in filter(None, map(_PARTIAL.fullmatch, names)):
            name, path = (prefix / partial[1]).as_posix(), Path(here, partial[0])
            if name == LEDGER or is_tileset_file(name):
                with writing(path):
                    path.unlink()


def _stage(name: str) -> tuple[int, int]:
    """A sort key that puts each file after all those it refers to: textures, tiles, subtrees, the index."""
    if name in (MANIFEST, *INDEXES):
        return 3, name != MANIFEST
    if name.endswith(".json"):
        return 2, -int(name.partition("/")[0]) if name[0].isdigit() else 0
    return int(name[0].isdigit()), 0
