"""Makes a `[[steps]]` entry from a shape drawn on the page and a filled form, and checks it."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely
from pydantic import Field, FiniteFloat

from cook.editing.shapes import Shapes
from cook.editing.space import Space
from cook.editing.targets import TARGETS, Region, StepTarget
from cook.editing.tool import Tool, registry
from cook.errors import InputError
from cook.inputs import Inputs
from cook.preview.forms import Typed, form, own_shape
from cook.preview.outline import ItemReference
from cook.preview.typed import PageRequest, fill_form, read_form, validate
from cook.recipe.values import Table, suggest
from cook.surface.projection import Projection, Scaling
from cook.tiling import Rect
from formats.text import is_number, show

GAME_AXES = Scaling((1.0, -1.0))

_TINT_PIXELS = 384  # Across the image of a shape's weight.
_THINNEST = 1e-3  # Metres: the width of a line that states none.


class DraftRequest(PageRequest):
    """What the page sends: points in the tiling's frame, and the forms' fields as they were typed."""

    step: ItemReference | None = None  # The selected step. Without `points`, it keeps its shape.
    is_copy: bool = False  # Whether to add the result, and leave the selected step as it is.
    mode: Literal["rect", "brush", "polygon", "whole"]
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(max_length=2000)
    target: dict[str, Typed]
    tool: str
    values: dict[str, Typed]


class Draft(NamedTuple):
    step: dict[str, Any]
    error: str | None
    region: Region | None  # Where it acts, if that is known.


def step_form(step: dict[str, Any]) -> dict[str, Any]:
    """The page's forms as they show a step of the recipe."""
    tool, target = _tool_called(step.get("tool")), _target_of(step)
    mode = "brush" if own_shape(tool) else target["mode"]
    values = fill_form(form(tool), step)
    return {
        "tool": step["tool"],
        "values": values,
        "mode": mode,
        "target": fill_form(form(TARGETS[mode]), target),
    }


@dataclass(frozen=True)
class Drafter:
    """Drafts steps for one version of an asset."""

    projection: Projection | None = None  # From the asset's own coordinates to the tiling's frame, if known.
    crs: str | None = None
    middle: float = 0.0  # The x of the terrain's centre, in its own coordinates.
    is_globe: bool = False
    folder: Path = Path()  # Of the recipe.
    layers: Sequence[str] = ()
    earlier_tools: frozenset[str] | None = None  # Those of the steps before this one, if known.

    def draft(self, request: DraftRequest, selected: dict[str, Any] | None = None) -> Draft:
        """Make a new step, or a changed copy of the `selected` one. Its keys that no form shows are kept."""
        step: dict[str, Any] = selected or {"tool": request.tool}
        region = None
        try:
            tool = _tool_called(step.get("tool"))
            step = read_form(form(tool), request.values, step)
            shape = own_shape(tool)
            if not (selected or request.points or request.mode == "whole"):
                raise InputError("draw where the step acts")
            step = self._with_own_shape(request, step, shape) if shape else self._with_target(request, step)
            region = self._locate(step, shape)
            self._check_against_asset(tool, step)
        except InputError as error:
            return Draft(step, str(error), region)
        return Draft(step, None, region)

    def weight_image(self, region: Region | None) -> dict[str, Any] | None:
        """A region's weight as Base64 bytes, south row first, and its rectangle in the frame."""
        if region is None or region.box is None or self.projection is None:
            return None
        west, south, east, north = Rect.around(*self.projection.forward(*region.box.probes()))
        if not (0 < east - west < np.inf and 0 < north - south < np.inf):
            return None
        centres = (np.arange(_TINT_PIXELS) + 0.5) / _TINT_PIXELS
        grid = np.meshgrid(west + (east - west) * centres, south + (north - south) * centres)
        weights = np.ceil(255 * region.weight(*self.projection.inverse(*grid))).astype(np.uint8)
        data = base64.b64encode(weights.tobytes()).decode()
        return {"rect": [west, south, east, north], "side": _TINT_PIXELS, "weights": data}

    def _to_own(self, points: list[tuple[float, float]]) -> list[list[float]]:
        """Points of the frame in the asset's own coordinates, rounded to about a centimetre."""
        if self.projection is None:
            raise InputError("the recipe has an error; fix that first")
        own = np.column_stack(self.projection.inverse(*np.array(points).T))
        return (own.round(7 if Space(self.crs).turn else 2) + 0.0).tolist()

    def _with_own_shape(self, request: DraftRequest, step: dict[str, Any], shape: str) -> dict[str, Any]:
        if request.mode == "whole" or (shape == "line" and request.mode == "rect"):
            raise InputError(f"a {step['tool']} needs its {shape}; draw that with Brush")
        if not request.points:
            return step
        points = self._to_own(request.points)
        points = _corners(points) if request.mode == "rect" else points
        if shape == "line" and len(set(map(tuple, points))) < 2:
            raise InputError("the line has no length; drag along the ground")
        if shape == "outline" and not shapely.multipoints(points).convex_hull.area:
            raise InputError("the outline has no area; drag around it")
        without_shape = {key: value for key, value in step.items() if key not in Shapes.model_fields}
        return without_shape | {"points": points}

    def _with_target(self, request: DraftRequest, step: dict[str, Any]) -> dict[str, Any]:
        fields, old = form(TARGETS[request.mode]), _target_of(step)
        if request.mode == "whole":
            return {key: value for key, value in step.items() if key != "target" or old["mode"] == "whole"}
        if not request.points:
            is_shown = request.mode == old["mode"]  # If not, the form is for a shape still to be drawn.
            return step | {"target": read_form(fields, request.target, old)} if is_shown else step
        points = self._to_own(request.points)
        shape: dict[str, Any] = {"points": points}
        if request.mode == "rect":
            shape = dict(zip(("x0", "z0", "x1", "z1"), Rect.around(*zip(*points, strict=True)), strict=True))
        return step | {"target": read_form(fields, request.target, {"mode": request.mode}) | shape}

    def _locate(self, step: dict[str, Any], shape: str | None) -> Region | None:
        """The ground that a step is drawn on. A line has its width, or more if that is too thin to see."""
        if self.projection is None:
            return None
        space = Space(self.crs, self.middle)

        def locate(target: dict[str, Any]) -> Region:
            return validate(StepTarget, target, self.folder).locate(space, Inputs())

        shapes = {key: value for key, value in step.items() if key in Shapes.model_fields}
        if shape == "line":
            width = step.get("width")
            if not (is_number(width) and _THINNEST < width <= 1e4):
                width = _THINNEST
            stroke = {"mode": "brush", **shapes, "falloff": 0}
            box = locate(stroke | {"radius": width / 2}).box
            assert box
            east, north = space.scale(box.centre[1])
            pixel = float(max(box.width * east, box.height * north)) / _TINT_PIXELS
            return locate(stroke | {"radius": max(width / 2, pixel)})
        target = {"mode": "polygon", **shapes} if shape else _target_of(step)
        region = locate(target)
        if target["mode"] != "brush" and region.box and not region.area().area:
            raise InputError("the shape has no area; drag across the ground")
        return region

    def _check_against_asset(self, tool: type[Tool], step: dict[str, Any]) -> None:
        """Raise what a build would. The step is not prepared, since that can take minutes."""
        if tool.kind == "hole" and self.is_globe:
            raise InputError('the globe can have no holes; they need tiles.tiling = "local"')
        if "layer" in tool.model_fields and not self.layers:
            raise InputError("the terrain has no layers to paint; add [[layers]] to the recipe first")
        parsed = validate(Tool, step, self.folder)
        for name in _layers_named(parsed):
            if name not in self.layers:
                advice = suggest(name, self.layers) if self.layers else "the terrain has none"
                raise InputError(f"unknown layer {show(name)}; {advice}")
        for key, tools in _prerequisites(parsed):
            if self.earlier_tools is not None and self.earlier_tools.isdisjoint(tools):
                raise InputError(f"`{key}` needs an earlier {' or '.join(tools)} step")


def _corners(points: list[list[float]]) -> list[list[float]]:
    x0, y0, x1, y1 = Rect.around(*zip(*points, strict=True))
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def _tool_called(name: object) -> type[Tool]:
    if not isinstance(name, str) or name not in registry():
        raise InputError(f"unknown tool {show(name)}; {suggest(name, registry())}")
    return registry()[name]


def _target_of(step: dict[str, Any]) -> dict[str, Any]:
    target = step.get("target", {"mode": "whole"})
    if not isinstance(target, dict) or target.get("mode") not in list(TARGETS):
        raise InputError(f"target: expected a table whose `mode` is one of {', '.join(TARGETS)}")
    return target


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
