"""The JSON Schema of a recipe, from the classes that read one. It is draft 7, which most editors know."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from cook.editing.schema import Recipe
from cook.editing.targets import TARGETS
from cook.editing.tool import registry

REFERENCE = "#/definitions/"

_FILE_KEYS = {  # The loader reads these itself.
    "version": {"const": 1, "description": "The version of the recipe format."},
    "extends": {"type": "string", "format": "path", "description": "A recipe that this one is laid over."},
}


def json_schema() -> dict[str, Any]:
    """Its `definitions` are named after the classes."""
    models: list[type[BaseModel]] = [Recipe, *registry().values(), *TARGETS.values()]
    definitions = models_json_schema(
        [(model, "validation") for model in models],
        ref_template=REFERENCE + "{model}",
        schema_generator=_ForToml,
    )[1]["$defs"]
    definitions["Tool"] = _chosen_by("tool", registry())
    definitions["Target"] = _chosen_by("mode", TARGETS)
    del definitions["SourceGroup"]["required"]  # A group without `files` is the asset's own heights.
    recipe = definitions.pop("Recipe")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "cook recipe",
        **recipe,
        "properties": _FILE_KEYS | recipe["properties"],
        "definitions": definitions,
    }


def _chosen_by(key: str, variants: Mapping[str, type[BaseModel]]) -> JsonSchemaValue:
    return {
        "type": "object",
        "required": [key],
        "properties": {key: {"enum": list(variants)}},
        "oneOf": [{"$ref": REFERENCE + model.__name__} for model in variants.values()],
    }


class _ForToml(GenerateJsonSchema):
    """TOML has no null, so an optional key is simply one that may be left out."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        found = super().generate_inner(schema)
        for limit, keyword in (("ge", "minimum"), ("le", "maximum")):  # Left as they are after a validator.
            if limit in found:
                found.setdefault(keyword, found.pop(limit))
        return found

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        short = list(_short_forms(schema["function"]["function"], full))
        return {"anyOf": [*short, full]} if short else full

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        if schema.get("default") in (None, []):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().tuple_schema(schema)
        if items := found.pop("prefixItems", None):
            found["items"] = items[0] if all(item == items[0] for item in items) else items
        return found

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().model_schema(schema)
        found.pop("title", None)
        paragraphs = (inspect.getdoc(schema["cls"]) or "").split("\n\n")
        return found | {"description": "\n\n".join(" ".join(lines.split()) for lines in paragraphs)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _short_forms(expand: Callable[[Any], Any], full: JsonSchemaValue) -> Iterator[JsonSchemaValue]:
    """The forms that a validator expands into the `full` one, found by offering it a sample of each."""

    def turns(sample: object, kind: type) -> bool:
        try:
            return isinstance(result := expand(sample), kind) and result is not sample
        except ValueError:
            return False

    if turns(1.0, list) or turns([1.0, 1.0], list):
        yield full["items"]
    if turns(4326, str):
        yield {"type": "integer"}
    if turns("name", dict):
        yield {"type": "string", "format": "path"}
    if turns(True, float):
        yield {"type": "boolean"}
