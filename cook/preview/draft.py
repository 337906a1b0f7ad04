"""Makes a `[[steps]]` entry from a shape drawn on the page and a filled form, and checks it."""

import base64
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from cook.editing.space import Box, Space
from cook.editing.targets import TARGETS, Region, StepTarget
from cook.editing.tool import Tool, registry
from cook.errors import InputError
from cook.preview.forms import form, own_shape, read_form
from cook.recipe.errors import RecipeErrors
from cook.recipe.values import Table, suggest
from cook.surface.projection import Projection, Scaling
from cook.workspace import Inputs
from formats.text import show

_TINT_PIXELS = 384  # Across the image of a shape's weight.
_GAME_AXES = Scaling((1.0, -1.0))

_form = functools.cache(form)


class DraftRequest(BaseModel):
    """What the page sends: points in the tiling's frame, and the forms' fields as they were typed."""

    mode: Literal["rect", "brush", "whole"]
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=1, max_length=2000)
    target: dict[str, str]
    tool: str
    values: dict[str, str]

    @classmethod
    def parse(cls, body: bytes) -> "DraftRequest":
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, first['loc'])) or 'request'}: {first['msg']}") from None


class Draft(NamedTuple):
    step: dict[str, Any]
    error: str | None
    region: Region | None  # Where it acts, if that is known.


@dataclass(frozen=True)
class Drafter:
    """Drafts steps for one version of an asset. The defaults suit a game terrain whose recipe is unknown."""

    folder: Path  # Of the recipe.
    layers: list[str]
    earlier_tools: frozenset[str] | None = None  # Those of the recipe's steps.
    projection: Projection = _GAME_AXES  # From the asset's own coordinates to the tiling's frame.
    crs: str | None = None
    is_globe: bool = False

    def draft(self, request: DraftRequest) -> Draft:
        tool, points = registry().get(request.tool, Tool), self._to_own(request.points)
        values = read_form(_form(tool), request.values, self.folder)
        shape = None if "file" in values else own_shape(tool)
        if shape:
            points = _corners(points) if request.mode == "rect" else points
            step = {"tool": request.tool, **values, "points": points}
        elif request.mode == "whole":
            step = {"tool": request.tool, **values}
        else:
            step = {"tool": request.tool, **values, "target": self._target(request, points)}
        region = None
        try:
            if shape:
                _check_own_shape(request, shape, points)
            if target := _footprint(step, shape):
                region = _validate(StepTarget, target).locate(Space(self.crs, points[0][0]), Inputs())
                if target["mode"] != "brush" and region.box and not region.area().area:
                    raise InputError("the shape has no area; drag across the ground")
            self._check_against_asset(tool, step)
        except InputError as error:
            return Draft(step, str(error), region)
        return Draft(step, None, region)

    def weight_image(self, region: Region | None) -> dict[str, Any] | None:
        """A region's weight as Base64 bytes, south row first, and its rectangle in the frame."""
        if region is None or region.box is None:
            return None
        west, south, east, north = Box.around(*self.projection.forward(*region.box.outline()))
        if not (0 < east - west < np.inf and 0 < north - south < np.inf):
            return None
        centres = (np.arange(_TINT_PIXELS) + 0.5) / _TINT_PIXELS
        grid = np.meshgrid(west + (east - west) * centres, south + (north - south) * centres)
        weights = np.ceil(255 * region.weight(*self.projection.inverse(*grid))).astype(np.uint8)
        data = base64.b64encode(weights.tobytes()).decode()
        return {"rect": [west, south, east, north], "side": _TINT_PIXELS, "weights": data}

    def _to_own(self, points: list[tuple[float, float]]) -> list[list[float]]:
        """Points of the frame in the asset's own coordinates, rounded to about a centimetre."""
        own = np.column_stack(self.projection.inverse(*np.array(points).T))
        return (own.round(7 if Space(self.crs).turn else 2) + 0.0).tolist()

    def _target(self, request: DraftRequest, points: list[list[float]]) -> dict[str, Any]:
        shape: dict[str, Any] = {"points": points}
        if request.mode == "rect":
            shape = dict(zip(("x0", "z0", "x1", "z1"), Box.around(*zip(*points, strict=True)), strict=True))
        values = read_form(_form(TARGETS[request.mode]), request.target, self.folder)
        return {"mode": request.mode, **values, **shape}

    def _check_against_asset(self, tool: type[Tool], step: dict[str, Any]) -> None:
        """Raise what a build would. The step is not prepared, since that can take minutes."""
        if tool.kind == "hole" and self.is_globe:
            raise InputError('the globe can have no holes; they need tiles.tiling = "local"')
        if "layer" in tool.model_fields and not self.layers:
            raise InputError("the terrain has no layers to paint; add [[layers]] to the recipe first")
        for name in _layers_named(parsed := _validate(Tool, step)):
            if name not in self.layers:
                advice = suggest(name, self.layers) if self.layers else "the terrain has none"
                raise InputError(f"unknown layer {show(name)}; {advice}")
        for key, tools in _prerequisites(parsed):
            if self.earlier_tools is not None and self.earlier_tools.isdisjoint(tools):
                raise InputError(f"`{key}` needs an earlier {' or '.join(tools)} step")


def _corners(points: list[list[float]]) -> list[list[float]]:
    x0, y0, x1, y1 = Box.around(*zip(*points, strict=True))
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def _check_own_shape(request: DraftRequest, shape: str, points: list[list[float]]) -> None:
    if request.mode == "whole" or (shape == "line" and request.mode == "rect"):
        raise InputError(f"a {request.tool} needs its {shape}; draw that with Brush")
    if shape == "line" and len(set(map(tuple, points))) < 2:
        raise InputError("the line has no length; drag along the ground")
    if shape == "outline" and not shapely.multipoints(points).convex_hull.area:
        raise InputError("the outline has no area; drag around it")


def _footprint(step: dict[str, Any], shape: str | None) -> dict[str, Any] | None:
    """A target that covers the ground that a step is drawn on: for a line, its width."""
    if shape == "outline":
        return {"mode": "polygon", "points": step["points"]}
    if shape == "line":
        width = step.get("width")
        if isinstance(width, int | float) and 1e-3 <= width <= 1e4:
            return {"mode": "brush", "points": step["points"], "radius": width / 2, "falloff": 0}
    return target if isinstance(target := step.get("target"), dict) else None


def _prerequisites(tool: Tool) -> Iterator[tuple[str, list[str]]]:
    """Each key of a step that refers to earlier steps, and the tools that those may have."""
    if along := getattr(tool, "along", None):
        yield "along", ["river", "lake"] if along == "water" else ["corridor"]
    if tool.mask and tool.mask.sediment:
        yield "mask.sediment", ["erode"]


def _layers_named(table: Table) -> Iterator[str]:
    for key, value in table:
        if isinstance(value, Table):
            yield from _layers_named(value)
        elif key == "layer" and value is not None:
            yield value


def _validate(base: type[Table], table: dict[str, Any]) -> Any:
    errors = RecipeErrors(lambda keys: ".".join(map(str, keys)) or "step")
    try:
        model = base.variant(table)
        return model.model_validate(table)
    except ValidationError as error:
        errors.add_invalid(error, model, table)
    except ValueError as error:
        errors.add((), str(error))
    raise errors.error()
