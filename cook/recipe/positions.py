"""Finds the place of each key in a TOML text, which `tomllib` does not report."""

import functools
import re
import tomllib
from typing import NamedTuple

Keys = tuple[str | int, ...]  # The path to a value: names in tables, and indices in lists.

_TOKEN = re.compile(
    r"\[[-+.\d]++,[-+.\d, ]*+\]|"  # A point is one token, since points are most of a long recipe.
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*+"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[\[\]{},=\n]|[^\s\[\]{},=#"']+""",
    re.DOTALL,
)


class Span(NamedTuple):
    """Where a `key = value` pair, an item of a list or a table's header lies, as offsets in the text."""

    start: int
    value: int | None  # Where the value starts. A header has none.
    end: int


def spans_of(text: str) -> dict[Keys, Span]:
    """Return the span of each pair, item and header in valid TOML."""
    return _scan(text).spans


def line_of(text: str, keys: Keys) -> int:
    """Return the line of the value at `keys` in valid TOML, or else of its nearest written parent."""
    lines = _scan(text).lines
    return next((lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in lines), 1)


@functools.lru_cache(maxsize=4)
def _scan(text: str) -> "_Scanner":
    scanner = _Scanner(text)
    scanner.document()
    return scanner


class _Scanner:
    def __init__(self, text: str) -> None:
        self.lines: dict[Keys, int] = {}
        self.spans: dict[Keys, Span] = {}
        self._tokens = (match for match in _TOKEN.finditer(text) if match.group()[0] != "#")
        self._counts: dict[Keys, int] = {}  # Of each array of tables so far.
        self._line = 1
        self._token = ""
        self._start = 0  # Of the token.
        self._end = 0  # Of the token before it.
        self._advance()

    def document(self) -> None:
        table: Keys = ()
        while self._token:
            if self._token == "\n":
                self._advance()
            elif self._token == "[":
                table = self._header()
            else:
                self._pair(table)

    def _advance(self) -> None:
        self._line += self._token.count("\n")
        self._end = self._start + len(self._token)
        match = next(self._tokens, None)
        self._token, self._start = (match.group(), match.start()) if match else ("", self._end)

    def _note(self, keys: Keys) -> None:
        for n in range(1, len(keys) + 1):
            self.lines.setdefault(keys[:n], self._line)

    def _names(self, end: str) -> list[str]:
        """Read a dotted key, and the token that ends it."""
        written = ""
        while self._token not in (end, ""):
            written += self._token
            self._advance()
        self._advance()
        if '"' not in written and "'" not in written:
            return written.split(".")
        names, table = [], tomllib.loads(f"{written} = 0")
        while table:
            name, table = table.popitem()
            names.append(name)
        return names

    def _header(self) -> Keys:
        start = self._start
        self._advance()
        if repeats := self._token == "[":
            self._advance()
        names = self._names("]")
        keys: Keys = ()
        for depth, name in enumerate(names, 1):
            keys += (name,)
            if repeats and depth == len(names):
                self._counts[keys] = self._counts.get(keys, 0) + 1
                self._advance()
            if keys in self._counts:
                keys += (self._counts[keys] - 1,)
        self._note(keys)
        self.spans[keys] = Span(start, None, self._end)
        return keys

    def _pair(self, table: Keys) -> None:
        start = self._start
        self._item((*table, *self._names("=")), start)

    def _item(self, keys: Keys, start: int) -> None:
        self._note(keys)
        value = self._start
        self._value(keys)
        self.spans[keys] = Span(start, value, self._end)

    def _value(self, keys: Keys) -> None:
        opener = self._token
        if opener not in ("[", "{"):
            while self._token not in (",", "]", "}", "\n", ""):  # A date and a time are two tokens.
                self._advance()
            return
        self._advance()
        index = 0
        while self._token not in ("]", "}", ""):
            if self._token in (",", "\n"):
                self._advance()
            elif opener == "{":
                self._pair(keys)
            else:
                self._item((*keys, index), self._start)
                index += 1
        self._advance()
