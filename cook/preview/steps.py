"""From a shape dragged on the page and a filled form to a `[[steps]]` entry. Nothing is written."""

import base64
import inspect
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from cook.editing.space import Box, Space
from cook.editing.targets import TARGETS, Region, StepTarget
from cook.editing.tool import Tool, registry
from cook.errors import InputError
from cook.recipe.errors import RecipeErrors
from cook.recipe.values import Table, Text
from cook.recipe.writing import step_text, to_toml
from cook.surface.projection import Projection
from cook.workspace import Inputs

_MASK_PIXELS = 256
_DRAWN = {"mode", "x0", "z0", "x1", "z1", "y0", "y1", "points", "file", "crs"}  # Keys that the drag fills.


class Draft(BaseModel):
    """What the page sends: places in the frame, and the forms' fields as they were typed."""

    mode: Literal["rect", "brush"]
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=1, max_length=2000)
    target: dict[str, str]
    tool: str
    values: dict[str, str]


def catalogue() -> dict[str, Any]:
    """The forms of every tool, and of the two targets that can be dragged."""
    tools = [
        {
            "name": name,
            "summary": " ".join((inspect.getdoc(tool) or "").split("\n\n")[0].split()),
            "fields": _form(tool, {"tool", "target", "points"}, tomllib.loads(tool.example)),
        }
        for name, tool in registry().items()
    ]
    return {"tools": tools, "targets": {mode: _form(TARGETS[mode], _DRAWN, {}) for mode in ("rect", "brush")}}


def _form(model: type[Table], hidden: set[str], example: dict[str, Any]) -> list[dict[str, Any]]:
    """A field for each key, the required first. Those start with the value of the tool's example."""
    schema = model.model_json_schema()
    required, fields = schema.get("required", ()), []
    for name, entry in schema["properties"].items():
        if name not in hidden:
            flags = ["true", "false"] if entry.get("type") == "boolean" else None
            fields.append({
                "name": name,
                "about": entry.get("description", ""),
                "choices": entry.get("enum", flags),
                "required": name in required,
                "value": _as_typed(example.get(name)) if name in required else "",
                "default": _as_typed(entry.get("default")),
            })  # fmt: skip
    return sorted(fields, key=lambda field: (not field["required"], field["name"] == "mask"))


def _as_typed(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else to_toml(value)


@dataclass(frozen=True)
class Drafter:
    """Drafts steps for an asset whose own coordinates are in `crs`, and whose recipe is in `folder`."""

    projection: Projection
    crs: str | None
    folder: Path

    def draft(self, draft: Draft) -> dict[str, Any]:
        """The step's text, what is wrong with it if anything, and a picture of the target's weight."""
        points = self._to_own(draft.points)
        shape: dict[str, Any] = {"points": points}
        if draft.mode == "rect":
            shape = dict(zip(("x0", "z0", "x1", "z1"), Box.around(*zip(*points, strict=True)), strict=True))
        target = {"mode": draft.mode, **shape, **self._parse(draft.target, TARGETS[draft.mode])}
        tool = registry().get(draft.tool, Tool)
        step = {"tool": draft.tool, "target": target, **self._parse(draft.values, tool)}
        if "points" in tool.model_fields and draft.mode == "brush" and "file" not in step:
            step["points"] = step.pop("target")["points"]  # A corridor follows the stroke itself.
        answer: dict[str, Any] = {"text": step_text(step), "fault": None, "mask": None}
        try:
            region = _validate(StepTarget, target).locate(Space(self.crs, points[0][0]), Inputs())
            answer["mask"] = self._picture(region)
            _validate(Tool, step)
        except InputError as error:
            answer["fault"] = str(error)
        return answer

    def _to_own(self, points: list[tuple[float, float]]) -> list[list[float]]:
        """To a centimetre."""
        own = np.column_stack(self.projection.inverse(*np.array(points).T))
        return (own.round(7 if Space(self.crs).turn else 2) + 0.0).tolist()

    def _parse(self, typed: dict[str, str], model: type[Table]) -> dict[str, Any]:
        """A field holds a TOML value, or text that needs no quotes."""
        values = {}
        for key, text in typed.items():
            if text := text.strip():
                try:
                    is_text = key in model.model_fields and model.model_fields[key].annotation is str
                    value = text if is_text else tomllib.loads(f"value = {text}")["value"]
                except (ValueError, RecursionError):
                    value = text
                values[key] = self._rooted(value)
        return values

    def _rooted(self, value: Any) -> Any:
        """Text may name a file beside the recipe."""
        if isinstance(value, dict):
            return {key: self._rooted(one) for key, one in value.items()}
        if isinstance(value, str):
            value = Text(value)
            value.folder = self.folder
        return value

    def _picture(self, region: Region) -> dict[str, Any] | None:
        """The weight as bytes, south row first, over a rectangle of the frame."""
        assert region.box is not None
        x, y = self.projection.forward(*region.box.outline())
        west, south, east, north = Box.around(x, y)
        if not (0 < east - west < np.inf and 0 < north - south < np.inf):
            return None
        shares = (np.arange(_MASK_PIXELS) + 0.5) / _MASK_PIXELS
        places = np.meshgrid(west + (east - west) * shares, south + (north - south) * shares)
        weights = np.ceil(255 * region.weight(*self.projection.inverse(*places))).astype(np.uint8)
        data = base64.b64encode(weights.tobytes()).decode()
        return {"rect": [west, south, east, north], "side": _MASK_PIXELS, "weights": data}


def _validate(base: type[Table], table: dict[str, Any]) -> Any:
    errors = RecipeErrors(lambda keys: ".".join(map(str, keys)) or "step")
    try:
        model = base.variant(table)
        return model.model_validate(table)
    except ValidationError as error:
        errors.add_invalid(error, model, table)
    except ValueError as error:
        errors.add((), str(error))
    errors.raise_any()
