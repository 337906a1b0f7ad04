"""The page's forms, made from the JSON Schema of each table."""

import functools
import inspect
import re
import tomllib
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from cook.editing.shapes import SurveyedShapes
from cook.editing.targets import TARGETS
from cook.editing.tool import Tool, registry
from cook.recipe.values import Table
from cook.recipe.writing import to_toml

Schema = dict[str, Any]
Typed = str | list[str]  # The text of a field, or of each of its parts.

# Keys that the drawn shape supplies, and those that describe a file of shapes given in its place.
_SHAPE_KEYS = {*SurveyedShapes.model_fields, "default_width", "drape"}
_CORNER_KEYS = {"x0", "z0", "x1", "z1", "y0", "y1"}
_COMMON_KEYS = {"falloff", "level", "valley_width"}  # Not folded away, though no example has them.
_FEW = 3  # A tool that adds no more keys than this to its base class shows them all.
_LABELS = {  # For keys that do not read well as words.
    "at": "Centre",
    "chunk_samples": "Chunk size",
    "origin_y": "Height offset",
    "cant": "Cross slope",
    "max_error": "Error bound",
    "max_grade": "Steepest grade",
    "talus": "Scree slope",
    "floodplain": "Floodplain slope",
    "turn": "Octave rotation",
    "levels": "Levels with edges",
    "zroot": "Exponent divisor",
    "zpower": "Exponent factor",
    **{f"n{n}div": f"Size of layer {n}" for n in (1, 2, 3)},
    **{f"n{n}scale": f"Weight of layer {n}" for n in (1, 2, 3)},
}
_OF_FILES = re.compile(r"[,;] or (a|the name of the feature) property.*")  # A drawn shape has no properties.
# How the help of a short list starts: "[lowest, highest] height".
_PARTS = re.compile(r"^\[(\w+(?:, \w+)+)\]")
_PART_NAMES = {"at": ["x", "z"], "height_range": ["black", "white"]}  # Where the help does not name them.
_UNITS = {  # The first pattern that a key's description matches gives its unit.
    r"for each metre": "m/m",
    r"\b[Ss]quare metres": "m²",
    r"^Metres|(\bin|most|[]:]) metres|^The (level|heights? of)|at this height": "m",
    r"^Degrees|\bin degrees": "°",
    r"^Samples": "samples",
    r"from 0 to 1\b|^From 0 ": "0–1",
}


class Field(NamedTuple):
    """One input of a form."""

    name: str  # The key; in a nested table, a dotted one such as "mask.slope".
    label: str
    unit: str
    about: str
    kind: Literal["number", "value", "text", "layer"]  # A `value` may be a list, and is typed as TOML.
    parts: list[str]  # For a list of a fixed length, the name of each number's input.
    choices: list[str] | None
    required: bool
    value: Typed  # What it starts with.
    default: Typed
    section: str  # "name", "main", or one that is folded away: "mask" or "more".


def catalogue() -> dict[str, Any]:
    """The form of every tool, and of each target, as JSON."""
    tools = [
        {
            "name": name,
            "kind": tool.kind,
            "summary": " ".join((inspect.getdoc(tool) or "").split("\n\n")[0].replace("`", "").split()),
            "draws": own_shape(tool),
            "fields": [field._asdict() for field in form(tool)],
        }
        for name, tool in registry().items()
    ]
    targets = {mode: [field._asdict() for field in form(model)] for mode, model in TARGETS.items()}
    return {"tools": tools, "targets": targets}


def own_shape(tool: type[Tool]) -> Literal["line", "outline"] | None:
    """What a tool's own `points` are, if it has any. The drawn shape then goes there, not into a target."""
    if "points" not in tool.model_fields:
        return None
    return "line" if "width" in tool.model_fields else "outline"


@functools.cache
def form(model: type[Table]) -> list[Field]:
    """The fields of a table, the required first. Those start with the value in its example."""
    schema, example = model.model_json_schema(), tomllib.loads(getattr(model, "example", ""))
    hidden = {"tool", "target", "enabled"} if issubclass(model, Tool) else {"mode", *_CORNER_KEYS}
    hidden |= _SHAPE_KEYS if "points" in model.model_fields else set()
    own = inspect.get_annotations(model).keys() & model.model_fields.keys() - hidden
    required = schema.get("required", ())
    common = {*required, *example, *_COMMON_KEYS, *(own if len(own) <= _FEW else ())}
    fields = []
    for keys, entry, options in _leaves(schema, schema.get("$defs", {})):
        if (key := keys[0]) in hidden:
            continue
        about = _OF_FILES.sub(".", entry.get("description", "")).replace("`", "")
        words = [_LABELS.get(one, one.replace("_", " ")).lower() for one in keys if one != "mask"]
        parts = _parts(keys[-1], about, options)
        fields.append(
            Field(
                name=".".join(keys),
                label=": ".join(words).capitalize(),
                unit=next((unit for pattern, unit in _UNITS.items() if re.search(pattern, about)), ""),
                about=_PARTS.sub(lambda names: "The " + " and ".join(names[1].rsplit(", ", 1)), about),
                kind=_kind(keys[-1], options),
                parts=parts,
                choices=_choices(options),
                required=key in required,
                value=as_typed(example.get(key) if key in required else None, parts),
                default=as_typed(entry.get("default"), parts),
                section=key if key in ("name", "mask") else "main" if key in common else "more",
            )
        )
    return sorted(fields, key=lambda field: not field.required)


def _leaves(table: Schema, definitions: Schema) -> Iterator[tuple[tuple[str, ...], Schema, list[Schema]]]:
    """The path, schema and alternative types of each key that is not itself a table."""
    for key, entry in table["properties"].items():
        options = [option for option in entry.get("anyOf", [entry]) if option.get("type") != "null"]
        inner = definitions.get(options[0].get("$ref", "").rpartition("/")[2], {})
        if inner.get("properties"):
            yield from (((key, *path), leaf, types) for path, leaf, types in _leaves(inner, definitions))
        else:
            yield (key,), entry, options


def _kind(key: str, options: list[Schema]) -> Literal["number", "value", "text", "layer"]:
    types = {option.get("type") for option in options}
    if types == {"string"}:
        return "layer" if key == "layer" else "text"
    return "value" if types & {"array", "object", None} else "number"


def _parts(key: str, about: str, options: list[Schema]) -> list[str]:
    if len(options) > 1 or not (count := len(options[0].get("prefixItems", ()))):
        return []
    names = _PARTS.match(about)
    return names[1].split(", ") if names else _PART_NAMES.get(key, ["first", "second"][:count])


def _choices(options: list[Schema]) -> list[str] | None:
    if len(options) > 1:
        return None
    if options[0].get("type") == "boolean":
        return ["true", "false"]
    return [*map(_as_text, options[0].get("enum", ()))] or None


def as_typed(value: object, parts: list[str]) -> Typed:
    """A value as a field with these `parts` shows it."""
    if not parts:
        return _as_text(value)
    items = list(value) if isinstance(value, list | tuple) else [value]
    return [_as_text(item) for item in (items + [None] * len(parts))[: len(parts)]]


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else to_toml(value)
