"""The reference of tools, targets and tables, generated from the classes that read a recipe."""

import difflib
import json
from dataclasses import dataclass
from typing import Any

from cook.editing.schema import Recipe
from cook.editing.targets import TARGETS
from cook.editing.tool import registry
from cook.recipe.json_schema import REFERENCE, schema_of
from cook.recipe.values import LARGEST

__all__ = ["Parameter", "Topic", "json_schema", "tools"]

SHARED_KEYS = ("target", "mask", "name", "enabled")  # Of every tool.

_WORDS = {"boolean": "true or false", "integer": "whole number", "number": "number", "string": "text"}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # For people to read, as in "number, 0 to 1".
    required: bool
    default: Any  # None if it has none that can be written.
    description: str


@dataclass(frozen=True)
class Topic:
    """A tool, a mode of `target`, or a table of a recipe."""

    name: str
    kind: str  # "tool", "target" or "table".
    summary: str
    details: str
    parameters: tuple[Parameter, ...]
    example: str  # TOML; only tools have one.


def tools(query: str = "") -> list[Topic]:
    """All tools. With a `query`: the tools, targets and tables that hold all its words, the best first.

    A name finds only what has that name, and a misspelt one the nearest.
    """
    every, words = topics(), query.lower().split()
    if not words:
        return [topic for topic in every if topic.kind == "tool"]
    name = "-".join(words).strip("[]").replace("_", "-")
    if named := [topic for topic in every if topic.name == name]:
        return named
    found = [topic for topic in every if all(_rank(topic, word) for word in words)]
    near = difflib.get_close_matches(name, [topic.name for topic in every], cutoff=0.7)
    found = found or [topic for topic in every if topic.name in near]
    return sorted(found, key=lambda topic: -sum(_rank(topic, word) for word in words))


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a recipe."""
    return schema_of(Recipe, {"Tool": ("tool", registry()), "StepTarget": ("mode", TARGETS)})


def topics() -> list[Topic]:
    """The tools, then the targets, then the tables."""
    schema = json_schema()
    classes = schema["definitions"]
    found = [
        _topic(name, "tool", classes[tool.__name__], f'[[steps]]\ntool = "{name}"\n{tool.example}')
        for name, tool in registry().items()
    ]
    found += [_topic(mode, "target", classes[target.__name__]) for mode, target in TARGETS.items()]
    holders = {
        "": schema,
        "tiles.": classes["TileSettings"],
        "corridor.": classes["Corridor"],
        "mask.": classes["Mask"],
    }
    return found + [
        _topic(name if name == "mask" else prefix + name, "table", classes[table])
        for prefix, holder in holders.items()
        for name, key in holder["properties"].items()
        if (table := _class_in(key)) not in (None, "Tool", "StepTarget")
    ]


def _rank(topic: Topic, word: str) -> int:
    """How prominent a word is in a topic; 0 if it is absent."""
    own = [key for key in topic.parameters if topic.kind != "tool" or key.name not in SHARED_KEYS]
    texts = [
        " ".join(key.description for key in own),
        " ".join([topic.details, *(key.name for key in own)]),
        topic.summary,
        f"{topic.name} {topic.kind}",
    ]
    return max((rank for rank, text in enumerate(texts, 1) if word in text.lower()), default=0)


def _topic(name: str, kind: str, schema: dict[str, Any], example: str = "") -> Topic:
    summary, _, details = schema["description"].partition("\n\n")
    parameters = [
        Parameter(key, _in_words(value), key in schema.get("required", ()), value.get("default"), about)
        for key, value in schema["properties"].items()
        if (about := value.get("description"))  # The key that names a tool or a mode has none.
    ]
    parameters.sort(key=lambda key: kind == "tool" and key.name in SHARED_KEYS)
    return Topic(name, kind, summary, details, tuple(parameters), example)


def _class_in(schema: dict[str, Any]) -> str | None:
    """The name of the table that a key holds, alone or in a list."""
    forms = [schema, schema.get("items", {}), *schema.get("anyOf", ())]
    return next((form["$ref"].removeprefix(REFERENCE) for form in forms if "$ref" in form), None)


def _in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(map(_in_words, schema["anyOf"])))
    if "$ref" in schema:
        return "table"
    if "enum" in schema:
        return ", ".join(map(json.dumps, schema["enum"]))
    if schema["type"] == "array":
        return _list_in_words(schema)
    return "path" if schema.get("format") == "path" else _WORDS[schema["type"]] + _range_in_words(schema)


def _list_in_words(schema: dict[str, Any]) -> str:
    if schema.get("minItems") == 2:
        return "pair" if schema["maxItems"] == 2 else "point"
    return "list of points" if schema["items"].get("type") == "array" else "list"


def _range_in_words(schema: dict[str, Any]) -> str:
    """Describe a number's range, omitting limits that exist only to reject absurd values."""
    low, high = schema.get("minimum", -LARGEST), schema.get("maximum", LARGEST)
    if high < 1e6:
        return f" from {low:g} to {high:g}"
    return "" if low <= -LARGEST else " > 0" if 0 < low < 1 else f" ≥ {low:g}"
