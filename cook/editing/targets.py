"""Targets: where a step acts, and with what weight."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import shapely
from pydantic import BeforeValidator, Field, model_validator

from cook.arrays import Floats
from cook.editing.nearby import Area
from cook.editing.segments import LineDistance
from cook.editing.shapes import Shapes, arrays_of, geometry_of
from cook.editing.space import TOUCH, Space
from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.values import Distance, Fraction, Length, Number, Table, WrongKey, as_variant, chosen
from cook.tiling import Rect
from cook.workspace import digest

_FEATHER = "Metres inside the border over which the weight rises smoothly from 0 to 1."


def smoothstep(t: Floats) -> Floats:
    """0 up to t = 0, 1 from t = 1, and level at both."""
    t = np.clip(t, 0, 1)
    return t * t * (3 - 2 * t)


_CURVES: dict[str, Callable[[Floats], Floats]] = {
    "smooth": lambda t: 1 - smoothstep(t),
    "linear": lambda t: 1 - t,
    "spherical": lambda t: np.sqrt(1 - t * t),
    "tip": lambda t: 1 - np.sqrt(1 - (1 - t) ** 2),
}


class Region:
    """A target located on a terrain. The base class covers everything; its subclasses are bounded."""

    box: Rect | None = None
    key = "whole"

    def weight(self, x: Floats, y: Floats) -> Floats:
        """Return values from 0 to 1 at each point; `x` and `y` have one shape."""
        return np.ones(x.shape)

    def meets(self, box: Rect) -> bool:
        """False only if the weight is 0 throughout `box`."""
        return True

    def area(self) -> Any:
        """The polygons outside which the weight is 0; None if there are none."""
        return None


class Nowhere(Region):
    """The target of a step that is not enabled."""

    def weight(self, x: Floats, y: Floats) -> Floats:
        return np.zeros(x.shape)

    def meets(self, box: Rect) -> bool:
        return False


class _Rectangle(Region):
    box: Rect

    def __init__(self, box: Rect, feather: float, space: Space) -> None:
        self.box, self._feather, self._space = box, feather, space
        self.key = digest("rect", box, feather)

    def weight(self, x: Floats, y: Floats) -> Floats:
        (x0, y0, x1, y1), (kx, ky) = self.box, self._space.scale(y)
        inside = np.minimum(np.minimum(x - x0, x1 - x) * kx, np.minimum(y - y0, y1 - y) * ky)
        return smoothstep(inside / self._feather) if self._feather else (inside >= -TOUCH).astype(float)

    def meets(self, box: Rect) -> bool:
        return box.meets(self.box)

    def area(self) -> Any:
        return shapely.box(*self.box) if self.box.width > 0 and self.box.height > 0 else shapely.Polygon()


class _Stroke(Region):
    def __init__(self, lines: list[Floats], brush: "BrushTarget", space: Space) -> None:
        self._lines, self._brush, self._space = lines, brush, space
        self._segments = LineDistance(lines, brush.radius, space)
        x, y = np.concatenate([line[:, :2] for line in lines]).T
        kx, ky = space.scale(y)
        dx, dy = brush.radius / kx, brush.radius / ky
        self.box = Rect.around([x - dx, x + dx], [y - dy, y + dy])
        self.key = digest(brush.settings("points"), *lines)

    def weight(self, x: Floats, y: Floats) -> Floats:
        radius, falloff = self._brush.radius, self._brush.falloff
        distance = self._segments.distance(x, y)
        if radius * falloff < 1e-9:
            return self._brush.strength * (distance < radius).astype(float)
        t = np.clip((distance - radius * (1 - falloff)) / (radius * falloff), 0, 1)
        return np.where(distance < radius, self._brush.strength * _CURVES[self._brush.curve](t), 0)

    def meets(self, box: Rect) -> bool:
        return self._segments.is_near(box)

    def area(self) -> Any:
        lines = np.array([geometry_of(line) for line in self._lines])
        return shapely.union_all(self._space.buffer(lines, self._brush.radius))


class _Polygons(Region):
    def __init__(self, area: Any, feather: float, space: Space) -> None:
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
        self._area, self._border, self._feather = Area(area), LineDistance(rings, feather, space), feather
        self.box = Rect(*area.bounds)
        self.key = digest("polygon", feather, *rings)

    def weight(self, x: Floats, y: Floats) -> Floats:
        inside, distance = self._area.holds(x, y), self._border.distance(x, y)
        if self._feather:
            return np.where(inside, smoothstep(distance / self._feather), 0)
        return (inside | (distance <= TOUCH)).astype(float)

    def meets(self, box: Rect) -> bool:
        return self._area.meets(box)

    def area(self) -> Any:
        return self._area.geometry


class StepTarget(Table):
    @classmethod
    def variant(cls, table: Mapping[str, Any]) -> type[Table]:
        return chosen(table, "mode", TARGETS)

    @abstractmethod
    def locate(self, space: Space, inputs: Inputs) -> Region: ...


class WholeTarget(StepTarget):
    """All the ground there is."""

    mode: Literal["whole"] = "whole"

    def locate(self, space: Space, inputs: Inputs) -> Region:
        return Region()


class RectTarget(StepTarget):
    """A rectangle, its border included. Corners may come in either order."""

    mode: Literal["rect"] = "rect"
    x0: Number = Field(description="The x of one corner.")
    z0: Number | None = Field(None, description="The z of that corner. Give it or `y0`.")
    x1: Number = Field(description="The x of the opposite corner.")
    z1: Number | None = Field(None, description="The z of the opposite corner. Give it or `y1`.")
    y0: Number | None = Field(None, description="Another spelling of `z0`, for rasters.")
    y1: Number | None = Field(None, description="Another spelling of `z1`, for rasters.")
    rotation: Number = Field(0, description="Degrees anticlockwise about its centre, seen from above.")
    feather: Distance = Field(0, description=_FEATHER)

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        for n, z, y in ((0, self.z0, self.y0), (1, self.z1, self.y1)):
            if z is None and y is None:
                raise ValueError(f"`z{n}` is missing")
            if z is not None and y is not None:
                raise WrongKey(f"y{n}", f"`y{n}` is another spelling of `z{n}`; give one")
        return self

    def locate(self, space: Space, inputs: Inputs) -> Region:
        ys = [y for y in (self.z0, self.z1, self.y0, self.y1) if y is not None]
        xs = np.array([self.x0, self.x1])
        box = Rect.around(xs + space.turns_to_middle(xs.mean()), ys)
        if self.rotation % 360 == 0:
            return _Rectangle(box, self.feather, space)
        turned = _turned(box, self.rotation, space)
        if not (turned.area and box.width and box.height):
            raise InputError("a rectangle of no area takes no `rotation`; for a line, use a brush")
        return _Polygons(turned, self.feather, space)


def _turned(box: Rect, degrees: float, space: Space) -> Any:
    """The polygon of a box that is rotated on the ground, where a unit of x and one of y may differ."""
    kx, ky = space.scale(box.centre[1])
    metres = np.array([kx, ky if space.crs else -ky])  # East and north.
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    east, north = ((shapely.get_coordinates(shapely.box(*box)) - box.centre) * metres).T
    return shapely.Polygon(
        np.column_stack([east * cos - north * sin, east * sin + north * cos]) / metres + box.centre
    )


class BrushTarget(Shapes, StepTarget):
    """A round stamp at one point, or a stroke along several."""

    mode: Literal["brush"] = "brush"
    radius: Length = Field(description="Metres from the stroke at which the weight reaches 0.")
    falloff: Fraction = Field(0.5, description="The outer part of the radius over which the weight falls.")
    curve: Literal["smooth", "linear", "spherical", "tip"] = Field(
        "smooth", description="The shape of the fall."
    )
    strength: Fraction = Field(1, description="The weight at the centre.")

    def locate(self, space: Space, inputs: Inputs) -> Region:
        lines = [line for feature in self.features(space, inputs) for line in arrays_of(feature)]
        if not lines:
            raise InputError(f"{self.file}: expected points or lines, found none")
        return _Stroke(lines, self, space)


class PolygonTarget(Shapes, StepTarget):
    """Polygons, their borders included."""

    mode: Literal["polygon"] = "polygon"
    feather: Distance = Field(0, description=_FEATHER)

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if self.points and len(self.points) < 3:
            raise WrongKey("points", f"a polygon needs at least 3 points, found {len(self.points)}")
        return self

    def locate(self, space: Space, inputs: Inputs) -> Region:
        return _Polygons(self.area(space, inputs), self.feather, space)


TARGETS: dict[str, type[StepTarget]] = {
    "whole": WholeTarget,
    "rect": RectTarget,
    "brush": BrushTarget,
    "polygon": PolygonTarget,
}
AnyTarget = Annotated[StepTarget, BeforeValidator(as_variant(StepTarget))]
