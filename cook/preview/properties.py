"""The form of a terrain's properties: those that `cook set` takes, and two settings of the recipe."""

import functools
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cook.api.set import decode_settable, replace_document, with_properties
from cook.editing.schema import MeshSettings
from cook.editing.water_settings import WaterSettings
from cook.errors import InputError, reading
from cook.files import signature
from cook.preview.forms import Typed, form
from cook.preview.history import EditedFile
from cook.preview.outline import Outline
from cook.preview.typed import PageRequest, fill_form, read_form, validate
from cook.recipe.merging import Conflict
from cook.recipe.splicing import settings_of, with_setting
from cook.recipe.values import Flag, Fraction, Length, Number, Table, integer
from formats import terrain_json
from formats.terrain_json import MAX_CHUNK_SIDE, ChunkedDocument, Document

_SETTINGS: dict[str, tuple[str, type[Table]]] = {  # The recipe's table for each.
    "max_error": ("mesh", MeshSettings),
    "sea_level": ("water", WaterSettings),
}
_ChunkSide = Annotated[int, *integer(2, MAX_CHUNK_SIDE)]


class AssetProperties(Table):
    name: str | None = Field(None, description="The name inside terrain.json. The folder keeps its own.")
    position: tuple[Number, Number, Number] | None = Field(
        None, description="[x, y, z] in metres at which an engine places it."
    )
    rotation: tuple[Number, Number, Number, Number] | None = Field(
        None, description="[w, x, y, z] of the quaternion by which an engine turns it."
    )
    spacing: tuple[Length, Length] | None = Field(
        None, description="[x, z] distance between samples, in metres. Steps stay where they are."
    )
    chunk_samples: tuple[_ChunkSide, _ChunkSide] | None = Field(
        None, description="[x, z] count of samples across a chunk."
    )
    default_height: Number | None = Field(None, description="The height of new chunks.")
    origin_y: Number | None = Field(None, description="Metres added to every stored height.")
    material: str | None = Field(None, description="The name of the ground's material.")
    opacity: Fraction | None = Field(None, description="From 0 to 1, for an engine. This view ignores it.")
    physics: Flag | None = Field(None, description="Whether things collide with it.")
    max_error: Length | None = MeshSettings.model_fields["max_error"]  # type: ignore[assignment]
    sea_level: Number | None = Field(
        None, description="The height of the sea. Ground at or below it is water."
    )


class PropertiesRequest(PageRequest):
    values: dict[str, Typed]  # Only the fields that were changed.


class DocumentFile(EditedFile):
    """An asset's terrain.json."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known: tuple[object, dict[str, Any]] = (None, {})

    def properties(self) -> dict[str, Any]:
        """Nothing, if `cook set` would refuse the file. It is read only when it has changed."""
        if (now := signature(self.path)) != self._known[0]:
            try:
                self._known = now, _properties_of(self.document(self.read()))
            except InputError:
                self._known = now, {}
        return self._known[1]

    def document(self, data: bytes | None) -> Document:
        if data is None:
            raise InputError(f"{self.path}: no such file")
        with reading(self.path):
            return _decode(data)

    def with_properties(self, data: bytes | None, given: dict[str, Any]) -> bytes | None:
        with reading(self.path):
            document, changed = with_properties(self.document(data), given)
        return terrain_json.encode(document) if changed else data

    def merge(self, base: bytes | None, wanted: bytes | None, current: bytes | None) -> bytes | None:
        old, new, now = (_properties_of(self.document(data)) for data in (base, wanted, current))
        changed = {key: value for key, value in new.items() if value != old[key]}
        for key in changed:
            if now.get(key) not in (old[key], new[key]):
                raise Conflict(f"{key} was changed in another program")
        return self.with_properties(current, {key: new[key] for key in changed if now[key] != new[key]})

    def write(self, old: bytes | None, new: bytes | None) -> None:
        assert new is not None
        replace_document(self.path, new)


_decode = functools.lru_cache(maxsize=1)(decode_settable)  # The form is checked at each keystroke.


def _properties_of(document: Document) -> dict[str, Any]:
    def field(section: str, key: str, default: object) -> Any:
        value = (document.fields.get(section) or {}).get(key)
        return default if value is None else value

    properties = {
        "name": document.name or "",
        "position": field("transform", "position", [0, 0, 0]),
        "rotation": field("transform", "rotation", [1, 0, 0, 0]),
        "spacing": list(document.spacing),
        "material": document.fields.get("material") or field("appearance", "material", ""),
        "opacity": field("appearance", "opacity", 1),
        "physics": bool(field("physics", "enabled", True)),
    }
    if isinstance(document, ChunkedDocument):
        samples = list(document.chunk_samples)
        return properties | {"chunk_samples": samples, "default_height": document.default_height}
    return properties | {"origin_y": document.origin_y}


def describe_properties(outline: Outline, stored: dict[str, Any]) -> list[dict[str, Any]]:
    """The form's fields, with their values. `stored` are the properties of the terrain.json."""
    fields = [field for field in form(AssetProperties) if field.name in stored | _SETTINGS]
    values = fill_form(fields, stored | _own_settings(outline))
    inherited = fill_form(
        fields, {key: outline.inherited(table).get(key) for key, (table, _) in _SETTINGS.items()}
    )
    return [
        field._asdict() | {"value": values[field.name], "default": inherited[field.name], "required": True}
        for field in fields
    ]


def read_properties(
    outline: Outline, stored: dict[str, Any], request: PropertiesRequest
) -> tuple[str, dict[str, Any]]:
    """Check a filled form. Return the recipe's new text, and the properties of terrain.json that differ."""
    old = stored | _own_settings(outline)
    fields = [field for field in form(AssetProperties) if field.name in old]
    new = {"material": ""} | read_form(fields, request.values, old)
    for field in fields:
        if field.name not in new | _SETTINGS:
            raise InputError(f"{field.label}: cannot be empty")
    changed = {key: new.get(key) for key in old if new.get(key) != old[key]}
    checked = validate(AssetProperties, changed, outline.path.parent)
    text = outline.text
    for key in sorted(changed.keys() & _SETTINGS.keys()):
        table, model = _SETTINGS[key]
        text = with_setting(text, table, key, changed[key])
        if settings := outline.inherited(table) | settings_of(text, table):
            validate(model, settings, outline.path.parent)
    return text, {key: getattr(checked, key) for key in changed if key in stored}


def _own_settings(outline: Outline) -> dict[str, Any]:
    return {key: settings_of(outline.text, table).get(key) for key, (table, _) in _SETTINGS.items()}
