"""Finds the line of each key in a TOML text, which `tomllib` does not report."""

import functools
import re
import tomllib

Keys = tuple[str | int, ...]  # The path to a value: names in tables, and indices in lists.

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*+"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[\[\]{},=\n]|[^\s\[\]{},=#"']+""",
    re.DOTALL,
)


def line_of(text: str, keys: Keys) -> int:
    """Return the line of the value at `keys` in valid TOML, or else of its nearest written parent."""
    lines = _lines(text)
    return next((lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in lines), 1)


@functools.lru_cache(maxsize=4)
def _lines(text: str) -> dict[Keys, int]:
    scanner = _Scanner(text)
    scanner.document()
    return scanner.found


class _Scanner:
    def __init__(self, text: str) -> None:
        self.found: dict[Keys, int] = {}
        self._tokens = (match.group() for match in _TOKEN.finditer(text) if match.group()[0] != "#")
        self._counts: dict[Keys, int] = {}  # Of each array of tables so far.
        self._line = 1
        self._token = next(self._tokens, "")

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
        self._token = next(self._tokens, "")

    def _note(self, keys: Keys) -> None:
        for n in range(1, len(keys) + 1):
            self.found.setdefault(keys[:n], self._line)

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
        return keys

    def _pair(self, table: Keys) -> None:
        self._value((*table, *self._names("=")))

    def _value(self, keys: Keys) -> None:
        self._note(keys)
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
                self._value((*keys, index))
                index += 1
        self._advance()
