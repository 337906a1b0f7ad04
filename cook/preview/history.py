"""Writes the page's changes to the user's files, and takes them back."""

import stat
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

from cook.errors import CookError, InputError, OutputError, reading
from cook.recipe.merging import Conflict

Direction = Literal["undo", "redo"]


class EditedFile(ABC):
    """A file that the page may write. Where its bytes are None, there is no file."""

    path: Path

    def read(self) -> bytes | None:
        with reading(self.path):
            return self.path.read_bytes() if self.path.exists() else None

    def replace(self, old: bytes | None, new: bytes | None) -> None:
        """Write `new` if the file still holds `old`."""
        if self.read() != old:
            raise self.changed_meanwhile()
        if old is not None and not self.path.stat().st_mode & stat.S_IWUSR:
            raise OutputError(f"{self.path}: is read-only")
        self.write(old, new)

    def changed_meanwhile(self) -> OutputError:
        return OutputError(f"{self.path}: was changed in another program just now; try again")

    @abstractmethod
    def write(self, old: bytes | None, new: bytes | None) -> None: ...

    @abstractmethod
    def merge(self, base: bytes | None, wanted: bytes | None, current: bytes | None) -> bytes | None:
        """Change `current` as `base` was changed into `wanted`, or raise a `Conflict`."""


class Write(NamedTuple):
    file: EditedFile
    before: bytes | None
    after: bytes | None

    def inverse(self) -> "Write":
        """What takes it back in the file as that is now, keeping what others have saved since."""
        current = self.file.read()
        if current == self.after:
            return Write(self.file, current, self.before)
        with reading(self.file.path):
            return Write(self.file, current, self.file.merge(self.after, self.before, current))


class _Change(NamedTuple):
    label: str  # Such as "add raise".
    writes: list[Write]

    def inverse(self) -> "_Change":
        return _Change(self.label, _effective([write.inverse() for write in self.writes]))


class History:
    """The changes of one run. It is not thread-safe."""

    def __init__(self) -> None:
        self._stacks: dict[Direction, list[_Change]] = {"undo": [], "redo": []}

    def commit(self, label: str, writes: list[Write]) -> None:
        if writes := _effective(writes):
            _write_all(writes)
            self._stacks["undo"].append(_Change(label, writes))
            self._stacks["redo"].clear()

    def label(self, direction: Direction) -> str | None:
        """That of the change that `move` would take back or make again."""
        index = self._next(direction)
        return None if index is None else self._stacks[direction][index].label

    def move(self, direction: Direction) -> None:
        """Undo or redo. A change that conflicts with someone's save is refused once, and then forgotten."""
        stack, index = self._stacks[direction], self._next(direction)
        if index is None:
            raise InputError(f"there is nothing to {direction}")
        try:
            inverse = stack[index].inverse()
        except InputError as error:
            if not isinstance(error.__cause__, Conflict):
                raise
            label = stack[index].label
            del stack[index:]
            raise InputError(f'{error}, so it stays as it is; "{label}" has left the history') from None
        _write_all(inverse.writes)
        del stack[index:]
        self._stacks["redo" if direction == "undo" else "undo"].append(inverse)

    def _next(self, direction: Direction) -> int | None:
        """The latest change that still shows in the files: a step may have been deleted in a text editor."""
        for index, change in reversed(list(enumerate(self._stacks[direction]))):
            try:
                if change.inverse().writes:
                    return index
            except CookError:  # `move` reports it.
                return index
        return None


def _effective(writes: list[Write]) -> list[Write]:
    return [write for write in writes if write.before != write.after]


def _write_all(writes: list[Write]) -> None:
    """Make all the writes, or none."""
    for count, (file, before, after) in enumerate(writes):
        try:
            file.replace(before, after)
        except CookError:
            for done in writes[:count]:
                done.file.replace(done.after, done.before)
            raise
