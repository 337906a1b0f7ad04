"""Edit an asset's properties."""

import copy
import dataclasses
import os
import shlex
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cook.api.authoring.folder import as_pair
from cook.api.authoring.heights import cut_into_chunks
from cook.errors import InputError, reading, writing
from cook.files import write_atomically
from cook.recipe.discover import StrPath
from cook.sources.assets import chunk_sheets, transform_of
from cook.sources.sheet import Stack
from formats import terrain_json
from formats.errors import FormatError
from formats.terrain_json import ChunkedDocument, Document, GridDocument
from formats.terrain_legacy import is_world
from formats.text import check_size, parse_json


def set_properties(
    asset: StrPath,
    *,
    name: str | None = None,
    position: Sequence[float] | None = None,
    rotation: Sequence[float] | None = None,
    spacing: float | tuple[float, float] | None = None,
    chunk_samples: int | tuple[int, int] | None = None,
    default_height: float | None = None,
    origin_y: float | None = None,
    material: str | None = None,
    opacity: float | None = None,
    physics: bool | None = None,
) -> list[str]:
    """Change the given properties in an asset's terrain.json, and return the keys that changed.

    All are checked first; the file is replaced atomically, and not touched if nothing changed. Every height
    stays at its sample: `spacing` stretches the terrain, and `chunk_samples` only changes the chunks.
    An empty `material` removes it.
    """
    path = Path(asset, "terrain.json") if os.path.isdir(asset) else Path(asset)
    if not path.exists() and path.with_name("recipe.toml").is_file():
        raise InputError(
            f"{asset}: has a recipe.toml but no terrain.json, which is what holds these properties; "
            f"make an asset that has one with: cook bake {shlex.quote(str(asset))} -o Baked.terrain"
        )
    given = {
        "name": name,
        "position": position,
        "rotation": rotation,
        "spacing": spacing,
        "chunk_samples": chunk_samples,
        "default_height": default_height,
        "origin_y": origin_y,
        "material": material,
        "opacity": opacity,
        "physics": physics,
    }
    with reading(path):
        if path.suffix.lower() == ".toml":
            raise FormatError("is a recipe, and only a terrain.json has properties; make one with cook bake")
        check_size(path.stat().st_size)
        document, changed = with_properties(decode_settable(path.read_bytes()), given)
    if changed:
        replace_document(path, terrain_json.encode(document))
    return changed


def decode_settable(data: bytes) -> Document:
    if isinstance(root := parse_json(data), dict) and is_world(root):
        raise FormatError("is a world file, which is never rewritten; import its terrain with cook bake")
    return terrain_json.decode(data)


def with_properties(document: Document, given: Mapping[str, Any]) -> tuple[Document, list[str]]:
    """Return a changed copy, and the keys that changed. `given` has arguments of `set_properties`."""
    given = {key: value for key, value in given.items() if value is not None}
    chunked = isinstance(document, ChunkedDocument)
    if not chunked and given.keys() & {"chunk_samples", "default_height"}:
        raise FormatError("is a grid, which has no chunks; cook bake --chunk-samples makes a record of it")
    if chunked and "origin_y" in given:
        raise FormatError("is a chunked record, which has no originY; set its position instead")
    if "name" in given and not given["name"].strip():
        raise FormatError("name: expected some text")
    material = "appearance.material" if chunked and "material" not in document.fields else "material"
    wanted = {
        "name": given.get("name"),
        **{f"transform.{key}": list(given[key]) for key in ("position", "rotation") if key in given},
        "domain.default-height": given.get("default_height"),
        "originY": given.get("origin_y"),
        material: given.get("material"),
        "appearance.opacity": given.get("opacity"),
        "physics.enabled": given.get("physics"),
        **_spacing_fields(document, given.get("spacing")),
    }
    fields = copy.deepcopy(document.fields)
    changed = [key for key, value in wanted.items() if value is not None and _assign(fields, key, value)]
    document = dataclasses.replace(document, fields=fields)
    samples = as_pair(given["chunk_samples"]) if "chunk_samples" in given else None
    if isinstance(document, ChunkedDocument) and samples and samples != document.chunk_samples:
        document = _rechunked(document, samples)
        changed.append("domain.chunk-samples")
    return document, changed


def _spacing_fields(document: Document, spacing: float | tuple[float, float] | None) -> dict[str, Any]:
    if spacing is None or as_pair(spacing) == document.spacing:
        return {}
    x, z = as_pair(spacing)
    if isinstance(document, GridDocument):
        return {"sizeX": x * (document.width - 1), "sizeZ": z * (document.depth - 1)}
    return {"domain.sample-spacing": [x, z]}


def _assign(fields: dict[str, Any], dotted: str, value: object) -> bool:
    """Set a key, or a key in a section, and say whether that changed it. Empty text is null."""
    section, _, key = dotted.rpartition(".")
    holder = (fields.get(section) or {}) if section else fields
    value = None if value == "" else value
    if holder.get(key) == value:
        return False
    holder[key] = value
    if section:
        fields[section] = holder
    return True


def _rechunked(record: ChunkedDocument, samples: tuple[int, int]) -> ChunkedDocument:
    fields = copy.deepcopy(record.fields)
    _assign(fields, "domain.chunk-samples", list(samples))
    empty = ChunkedDocument(fields, {})
    if record.chunk_fields:
        coord, keys = next(iter(record.chunk_fields.items()))
        raise FormatError(
            f"chunk {list(coord)} has keys that new chunks would lose: {', '.join(keys)}; remove them"
        )
    stack = Stack(transform_of(record), chunk_sheets(record, ""))
    return ChunkedDocument(fields, cut_into_chunks(empty, stack.read, (one.window for one in stack.sheets)))


def replace_document(path: Path, data: bytes) -> None:
    """Replace a file atomically, keeping its permissions and any link that leads to it."""
    path = Path(os.path.realpath(path))
    with writing(path):
        mode = stat.S_IMODE(path.stat().st_mode)
        write_atomically(path, data)
        path.chmod(mode)
