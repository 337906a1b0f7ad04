"""The tables that shape the mesh and leave the heights alone: breaklines, refine zones and the clip."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import Field

from cook.editing.shapes import Breakline, NoArea, Shapes, Zone, geometry_of, lines_of, polygon_of
from cook.editing.space import TOUCH, Space
from cook.editing.targets import AnyTarget, WholeTarget
from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.values import Flag, Length, Table, integer
from cook.tiling import Rect

Levels = Annotated[int, *integer(1, 32)]


class Breaklines(Shapes):
    """Lines or polygons that the mesh must contain as edges, draped on the ground."""

    levels: Levels = Field(2, description="How many of the finest levels keep them.")
    closed: Flag = Field(False, description="Join the last of `points` to the first.")

    def lines(self, name: str, space: Space, inputs: Inputs) -> Iterator[Breakline]:
        """Yield the lines, skipping those of zero length."""
        for feature in self.features(space, inputs):
            label = f"{self.file.name}: {feature.label}" if self.file else name
            for line in lines_of(feature):
                geometry = geometry_of(np.vstack([line, line[:1]]) if self.closed and self.points else line)
                if geometry.length * space.scale(line[0, 1])[1] > TOUCH:
                    yield Breakline(geometry, self.levels, label)


class Refine(Table):
    """An area with a smaller bound of its own on the finest level."""

    target: AnyTarget = Field(
        default_factory=WholeTarget, description="The area. Default: the whole terrain."
    )
    max_error: Length = Field(description="The bound there, in metres.")

    def zone(self, terrain: Rect, space: Space, inputs: Inputs) -> Zone:
        area = self.target.locate(space, inputs).area()
        return Zone(shapely.box(*space.grown(terrain, 0)) if area is None else area, self.max_error)


class Clip(Shapes):
    """The part of the terrain to cook: inside polygons, or within a distance of lines."""

    distance: Length | None = Field(None, description="Metres to keep around the lines, points or polygons.")

    def outline(self, space: Space, inputs: Inputs) -> Any:
        if self.distance is None:
            try:
                return self.area(space, inputs)
            except NoArea as error:
                raise InputError(f"{error}; to cook along a line, give `distance`") from None
        features = self.features(space, inputs)
        parts = [geometry_of(line) for feature in features for line in feature.lines + feature.points]
        parts += [polygon_of(rings) for feature in features for rings in feature.polygons]
        if not (parts := [part for part in parts if not part.is_empty]):
            raise InputError(f"{self.file}: expected lines, points or polygons, found none")
        return shapely.union_all(space.buffer(np.array(parts), self.distance))
