"""The older shape of a chunked record, and the world files that hold such records."""

from typing import Any

from formats.errors import FormatError
from formats.fields import as_whole
from formats.text import as_list, as_object, show

KIND = "heightfield-terrain"

Record = dict[str, Any]

_MOVES = {  # A key of `options`: its section and its key there.
    "position": ("transform", "position"),
    "rotation": ("transform", "rotation"),
    "opacity": ("appearance", "opacity"),
    "material": ("appearance", "material"),
    "physics": ("physics", "enabled"),
    "sample-spacing": ("domain", "sample-spacing"),
    "chunk-samples": ("domain", "chunk-samples"),
    "default-height": ("domain", "default-height"),
}


def choose(root: Record, pick: str | None) -> Record:
    """The record of a file whose id, or else whose name, is `pick`. A sole heightfield needs no `pick`."""
    records = _records(root)
    if not records:
        raise FormatError(f"scene.terrains: holds no record of kind {show(KIND)}")
    matches = records
    if pick is not None:
        matches = [record for record in records if _id(record) == pick]
        matches = matches or [record for record in records if _name(record) == pick]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(map(_describe, (matches or records)[:20]))
    if pick is None:
        raise FormatError(f"holds {len(records)} terrains: {listed}; import one with cook bake --pick NAME")
    if matches:
        raise FormatError(f"holds {len(matches)} terrains called {show(pick)}: {listed}; pick one by its id")
    raise FormatError(f"holds no terrain with the name or id {show(pick)}; it has {listed}")


def is_world(root: Record) -> bool:
    return "scene" in root and not root.keys() & {"heights", "chunks"}


def _records(root: Record) -> list[Record]:
    if not is_world(root):
        return [root]
    entries = as_list(as_object(root["scene"], "scene").get("terrains"), "scene.terrains")
    records = [as_object(entry, f"scene.terrains[{index}]") for index, entry in enumerate(entries)]
    return [record for record in records if record.get("kind") in (KIND, None)]


def _id(record: Record) -> str | None:
    value = as_whole(record.get("id"))
    return None if value is None else str(value)


def _name(record: Record) -> object:
    options = record.get("options")
    return record.get("name") or (options.get("name") if isinstance(options, dict) else None)


def _describe(record: Record) -> str:
    return f"{show(_name(record))} (id {show(_id(record))})"


def upgrade(record: Record) -> Record:
    """Move `options` into sections. Options that we do not know stay where they are."""
    if record.get("options") is None:
        return record
    record = dict(record)
    options = dict(as_object(record.pop("options"), "options"))
    if "name" in options and record.get("name") in (None, options["name"]):
        record["name"] = options.pop("name")
    record.setdefault("kind", KIND)
    if "domain" not in record and options.get("chunk-samples") is None and (size := _first_size(record)):
        options["chunk-samples"] = size
    for old, (section, key) in _MOVES.items():
        if old not in options:
            continue
        value = options.pop(old)
        if old == "chunk-samples" and isinstance(value, list):
            value = list(map(as_whole, value))
        moved = value if old == "physics" and isinstance(value, dict) else {key: value}
        present = as_object(record.get(section, {}), section)
        if any(present.get(key, value) != value for key, value in moved.items()):
            raise FormatError(f"options.{old} and {section}.{key} disagree; remove one")
        record[section] = present | moved
    return record | ({"options": options} if options else {})


def _first_size(record: Record) -> object:
    match record.get("chunks"):
        case [{"size": size}, *_]:
            return size
    return None
