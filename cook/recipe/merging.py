"""Repeats a change to a recipe's text on a version that someone else has changed meanwhile."""

import os
from difflib import SequenceMatcher

from cook.recipe.splicing import Entry, TableList, parse, with_setting
from formats.errors import FormatError

_LISTS = ("layers", "steps")

_Opcode = tuple[str, int, int, int, int]  # As `difflib` has them.


class Conflict(FormatError):
    """Both changed one step, layer or setting."""


def merge(base: str, wanted: str, current: str) -> str:
    """Change `current` as `base` was changed into `wanted`. A change to an entry that has gone is dropped."""
    for name in _LISTS:
        current = _merge_list(TableList(base, name).entries, TableList(wanted, name).entries, current, name)
    old, new = _settings(base), _settings(wanted)
    for table, key in old | new:
        before, after = old.get((table, key)), new.get((table, key))
        if before != after:
            if _settings(current).get((table, key)) not in (before, after):
                raise Conflict(f"{table}.{key} was changed in another program")
            current = with_setting(current, table, key, after)
    return current


def _settings(text: str) -> dict[tuple[str, str], object]:
    tables = {name: table for name, table in parse(text).items() if isinstance(table, dict)}
    return {(name, key): value for name, table in tables.items() for key, value in table.items()}


def _merge_list(base: list[Entry], wanted: list[Entry], text: str, name: str) -> str:
    current = TableList(text, name).entries
    theirs = _compare(base, current)
    ours = [opcode for opcode in _compare(base, wanted) if opcode[0] != "equal"]
    added = {entry.key for *_, first, last in ours for entry in wanted[first:last]}
    replaced: dict[int, Entry] = {}
    removed: set[int] = set()
    moved: dict[str, Entry | None] = {}  # As they are now, by the key that they had.
    inserted: list[tuple[int, Entry]] = []
    for _, start, end, first, last in ours:
        is_in_place = end - start == last - first
        for index in range(start, end):
            now, key = _counterpart(index, base, current, theirs, name), base[index].key
            if key in added:
                moved[key] = None if now is None else current[now]
            elif now is not None and current[now].key != key:
                raise Conflict(f"{name[:-1]} {now + 1} was changed in another program")
            if now is not None and is_in_place:
                replaced[now] = wanted[first + index - start]
            elif now is not None:
                removed.add(now)
        if not is_in_place:
            inserted += [(_place_after(start - 1, theirs), entry) for entry in wanted[first:last]]
    text = TableList(text, name).replace(replaced) if replaced else text
    for place in range(len(current), -1, -1):
        if place in removed:
            text = TableList(text, name).remove(place)
        for at, entry in reversed(inserted):
            if at == place and (latest := moved.get(entry.key, entry)):
                text = TableList(text, name).insert(place, latest)
    return text


def _compare(old: list[Entry], new: list[Entry]) -> list[_Opcode]:
    """Entries that both lists start or end with are matched first, so that twins are told apart by place."""
    a, b = [entry.key for entry in old], [entry.key for entry in new]
    head = len(os.path.commonprefix([a, b]))  # noqa: RUF071
    tail = len(os.path.commonprefix([a[head:][::-1], b[head:][::-1]]))  # noqa: RUF071
    a_end, b_end = len(a) - tail, len(b) - tail
    middle = SequenceMatcher(None, a[head:a_end], b[head:b_end], autojunk=False).get_opcodes()
    shifted = [(tag, i + head, j + head, k + head, m + head) for tag, i, j, k, m in middle]
    return [("equal", 0, head, 0, head), *shifted, ("equal", a_end, len(a), b_end, len(b))]


def _counterpart(
    index: int, base: list[Entry], current: list[Entry], opcodes: list[_Opcode], name: str
) -> int | None:
    """Where an entry of `base` is in `current`, changed or not. None if it has gone."""
    tag, start, end, first, last = next(one for one in opcodes if one[1] <= index < one[2])
    if tag == "equal":
        return first + index - start
    new = (now for kind, _, _, low, high in opcodes if kind != "equal" for now in range(low, high))
    if (elsewhere := next((now for now in new if current[now].key == base[index].key), None)) is not None:
        return elsewhere
    if tag == "delete":
        return None
    if end - start != last - first:
        raise Conflict(f"{name[:-1]} {first + 1} was changed in another program")
    return first + index - start


def _place_after(index: int, opcodes: list[_Opcode]) -> int:
    """The place in the new list that follows an entry of the old one."""
    for _, start, end, first, last in opcodes:
        if start <= index < end:
            return min(first + index - start + 1, last)
    return 0
