"""Changes the text of a recipe, and leaves the rest of its comments and layout as they are.

A text is valid TOML whose lines all end in a line feed. Each change is parsed again before it is returned,
so a layout that is not understood gives a `FormatError`, never another recipe.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import tomlkit

from cook.recipe.load import parse_toml
from cook.recipe.positions import Keys, Span, spans_of
from cook.recipe.writing import table_text, to_toml
from cook.workspace import digest
from formats.errors import FormatError

Data = dict[str, Any]

_COMMENTS_BELOW = re.compile(r"(?:[ \t]*#.*\n)+(?=[ \t]*\n|\Z)")
_COMMA = re.compile(r"(?:\s|#.*)*+,")
_BLANK_LINE = re.compile(r"[ \t]*\n")

parse = functools.lru_cache(maxsize=4)(parse_toml)  # Callers share the result, and must not change it.


class Entry(NamedTuple):
    """One table of a list such as `steps`."""

    table: Data
    text: str  # Its whole lines, with the comments that touch them.

    @property
    def key(self) -> str:
        """A hash of its values and comments, which reformatting leaves alone."""
        return digest(repr(self.table), re.findall(r"#.*\S", self.text))


class TableList:
    """A list of tables in a text, written as `[[name]]` or as `name = [{...}]`. Changes return a new text."""

    def __init__(self, text: str, name: str) -> None:
        tables = parse(text).get(name, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise FormatError(f"{name}: expected a list of tables; write [[{name}]] with double brackets")
        self._name, self._tables = name, tables
        self._is_inline = (name,) in spans_of(text)
        self._text = _one_item_a_line(text, name, len(tables)) if self._is_inline else text
        self._ranges = _line_ranges(self._text, name)
        texts = (self._text[start:end] for start, end in self._ranges)
        self.entries = list(map(Entry, tables, texts))

    def new_entry(self, table: Data) -> Entry:
        text = f"  {to_toml(table)},\n" if self._is_inline else table_text(f"[[{self._name}]]", table)
        return Entry(table, text)

    def changed_entry(self, index: int, table: Data) -> Entry:
        """An entry with other values. Only the keys that differ are written again."""
        head, tail = (f"{self._name} = [\n", "]\n") if self._is_inline else ("", "")
        text = head + self.entries[index].text + tail
        for keys, value in _differences(self._tables[index], table, (self._name, 0)):
            text = _with_value(text, keys, value)
        return Entry(table, text.removeprefix(head).removesuffix(tail))

    def replace(self, entries: Mapping[int, Entry]) -> str:
        text, tables = self._text, list(self._tables)
        for index in sorted(entries, reverse=True):
            start, end = self._ranges[index]
            text = text[:start] + entries[index].text + text[end:]
            tables[index] = entries[index].table
        return self._checked(text, tables)

    def append(self, entry: Entry) -> str:
        """Add an entry at the end of the file, or of an inline list."""
        if self._is_inline:
            at = _line_start(self._text, spans_of(self._text)[self._name,].end - 1)
            text = self._text[:at] + entry.text + self._text[at:]
        else:
            text = _with_paragraph(self._text, entry.text)
        return self._checked(text, [*self._tables, entry.table])

    def insert(self, index: int, entry: Entry) -> str:
        """Add an entry just after the one that is to precede it, or else just before the first."""
        if not self.entries:
            return self.append(entry)
        gap = "" if self._is_inline else "\n"
        at = self._ranges[index - 1][1] if index else self._ranges[0][0]
        added = gap + entry.text if index else entry.text + gap
        tables = [*self._tables[:index], entry.table, *self._tables[index:]]
        return self._checked(self._text[:at] + added + self._text[at:], tables)

    def remove(self, index: int) -> str:
        start, end = self._ranges[index]
        tables = self._tables[:index] + self._tables[index + 1 :]
        return self._checked(_joined(self._text[:start], self._text[end:]), tables)

    def _checked(self, text: str, tables: list[Data]) -> str:
        expected = parse(self._text) | {self._name: tables}
        if not tables and not self._is_inline:
            del expected[self._name]
        return _checked(text, expected)


def with_setting(text: str, table: str, key: str, value: object) -> str:
    """Set a key of a table such as `mesh`. None removes the key, and the table if it is then empty."""
    old = parse(text)
    settings = {
        name: one for name, one in (settings_of(text, table) | {key: value}).items() if one is not None
    }
    if settings == settings_of(text, table):
        return text
    new = old | {table: settings}
    if not settings:
        del new[table]
    for keys, changed in _differences(old, new, ()):
        text = _with_value(text, keys, changed)
    return _checked(text, new)


def settings_of(text: str, table: str) -> Data:
    if not isinstance(settings := parse(text).get(table, {}), dict):
        raise FormatError(f"{table}: expected a table; write [{table}] with single brackets")
    return settings


def _checked(text: str, expected: Data) -> str:
    with suppress(FormatError):
        if parse(text) == expected:
            return text
    raise FormatError("the change cannot be written into this layout of TOML; make it in a text editor")


def _differences(old: Data, new: Data, table: Keys) -> Iterator[tuple[Keys, Any]]:
    """Each key that differs, with its new value or None. Keys are removed last, so no table is left empty."""
    for key in new | old:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(before, after, (*table, key))
        elif before != after:
            yield (*table, key), after


def _with_value(text: str, keys: Keys, value: Any) -> str:
    span = spans_of(text).get(keys)
    if value is not None and span and span.value is not None:
        return text[: span.value] + to_toml(value) + text[span.end :]
    while parts := [known for known in spans_of(text) if known[: len(keys)] == keys]:
        text = _without(text, min(parts, key=len))  # A table may be spread over dotted keys and headers.
    return text if value is None else _with_new_key(text, keys, value)


def _holder(text: str, keys: Keys) -> Keys:
    """The nearest table above `keys` that has a header or braces of its own; () for the file itself."""
    return next((keys[:n] for n in range(len(keys) - 1, 0, -1) if keys[:n] in spans_of(text)), ())


def _pairs_in(text: str, table: Keys) -> list[Span]:
    return [span for keys, span in spans_of(text).items() if span.value and _holder(text, keys) == table]


def _with_new_key(text: str, keys: Keys, value: Any) -> str:
    if len(keys) == 1:
        return _with_paragraph(text, table_text(f"[{keys[0]}]", value))
    holder = _holder(text, keys)
    name = ".".join(tomlkit.key(str(key)).as_string() for key in keys[len(holder) :])
    pair, others = f"{name} = {to_toml(value)}", _pairs_in(text, holder)
    table = spans_of(text).get(holder, Span(0, None, 0))
    if table.value is not None:
        at, added = (others[-1].end, f", {pair}") if others else (table.value + 1, f" {pair} ")
        return text[:at] + added + text[at:]
    last = others[-1] if others else table
    at = _line_end(text, last.end) if last.end else 0
    return f"{text[:at]}{text[_line_start(text, last.start) : last.start]}{pair}\n{text[at:]}"


def _without(text: str, keys: Keys) -> str:
    """Remove a pair, or a header with its pairs. A comment on such a line stays."""
    span, holder = spans_of(text)[keys], _holder(text, keys)
    if holder and spans_of(text)[holder].value is not None:  # In braces, a comma goes with it.
        before, after = text[: span.start], text[span.end :]
        if comma := re.match(r"\s*,\s*", after):
            return before + after[comma.end() :]
        return before.rstrip().removesuffix(",") + after
    for start, _, end in reversed([span, *(_pairs_in(text, keys) if span.value is None else [])]):
        if text[end : _line_end(text, end)].strip():
            text = text[:start] + text[end:].lstrip()
        else:
            text = _joined(text[: _line_start(text, start)], text[_line_end(text, end) :])
    return text


def _line_ranges(text: str, name: str) -> list[tuple[int, int]]:
    """Where the lines of each entry start and end. Comments at the top of the file belong to the file."""
    starts: dict[str | int, int] = {}
    ends: dict[str | int, int] = {}
    for keys, span in spans_of(text).items():
        if keys[0] == name and len(keys) > 1:
            starts[keys[1]] = min(span.start, starts.get(keys[1], span.start))
            ends[keys[1]] = max(span.end, ends.get(keys[1], 0))
    ranges = []
    for index, offset in starts.items():
        start = above = _line_start(text, offset)
        while above and text[_line_start(text, above - 1) : above].lstrip().startswith("#"):
            above = _line_start(text, above - 1)
        end = _line_end(text, ends[index])
        below = _COMMENTS_BELOW.match(text, end)
        ranges.append((above or start, below.end() if below else end))
    return ranges


def _one_item_a_line(text: str, name: str, count: int) -> str:
    """Give each item of an inline list a comma and lines of its own, and the closing bracket a line too."""

    def with_line_from(at: int, indent: str) -> str:
        if not text[_line_start(text, at) : at].strip():
            return text
        return f"{text[:at].rstrip(' ')}\n{indent}{text[at:]}"

    spans = spans_of(text)
    text = with_line_from(spans[name,].end - 1, "")
    for start, _, end in (spans[name, index] for index in reversed(range(count))):
        comma = _COMMA.match(text, end)
        rest = text[end : comma.end() - 1] + text[comma.end() :] if comma else text[end:]
        text = f"{text[:end]},{rest}"
        text = with_line_from(start, "  ")
    return text


def _with_paragraph(text: str, lines: str) -> str:
    return text + lines if not text or text.endswith("\n\n") else f"{text}\n{lines}"


def _joined(before: str, after: str) -> str:
    """The text around removed lines, with one blank line between its parts where there would be two."""
    blank = _BLANK_LINE.match(after)
    if before.endswith("\n\n") and (blank or not after):
        return before[:-1] + after
    return after[blank.end() :] if blank and not before else before + after


def _line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def _line_end(text: str, offset: int) -> int:
    return text.index("\n", offset) + 1
