"""Generates a recipe's JSON Schema from its pydantic models. It is draft 7, which most editors know."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

REFERENCE = "#/definitions/"

_PATH = {"type": "string", "format": "path"}
_FILE_KEYS = {  # The loader reads these itself.
    "version": {"const": 1, "description": "The version of the recipe format."},
    "extends": {
        "anyOf": [_PATH, {"type": "array", "items": _PATH}],
        "description": "A recipe, or a list of them in order, whose settings this one overrides.",
    },
}


def schema_of(root: type[BaseModel], unions: Mapping[str, tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """Return the schema of `root`, with `definitions` named after the classes.

    `unions` maps the name of a base class to the key that selects a subclass, and the subclasses by name.
    """
    models = [root, *(model for _, variants in unions.values() for model in variants.values())]
    definitions = models_json_schema(
        [(model, "validation") for model in models],
        ref_template=REFERENCE + "{model}",
        schema_generator=_ForToml,
    )[1]["$defs"]
    definitions |= {name: _chosen_by(*union) for name, union in unions.items()}
    recipe = definitions.pop(root.__name__)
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
