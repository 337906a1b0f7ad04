"""Another heightmap, placed on the terrain."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cook.arrays import Floats
from cook.editing.overlay import Overlay, open_grid, size_of
from cook.editing.patch import HeightPatch
from cook.editing.step import Effect, Step, blend
from cook.editing.tool import EditContext, Tool
from cook.recipe.values import FileOrAsset, Number, Pair
from cook.sources.settings import Encoding, Lengths
from cook.tiling import Rect

_MODES = {"add": np.add, "min": np.minimum, "max": np.maximum, "replace": lambda _, new: new}


class Stamp(Tool):
    """Place another heightmap, raster or asset on the ground, for a crater, a mountain or a surveyed site.

    It is stretched over the target's bounds, corner to corner, unless `at` or `size` place it. On a
    georeferenced terrain, a georeferenced stamp stays where it is unless they or `rotation` are given.
    """

    example: ClassVar[str] = 'file = "crater.png"\nheight_range = [-8, 3]\nat = [40, 24]\nsize = 30'

    tool: Literal["stamp"] = "stamp"
    file: FileOrAsset = Field(description="Anything that can be a source: a heightmap, a raster or an asset.")
    mode: Literal["add", "min", "max", "replace"] = Field(
        "add", description="How its heights meet the ground's."
    )
    at: Pair | None = Field(None, description="The place of its centre. Default: the centre of the target.")
    size: Lengths | None = Field(
        None, description="Metres across: one number, or [x, z]. Default with `at`: its own."
    )
    rotation: Number = Field(0, description="Degrees anticlockwise, seen from above.")
    interpolation: Literal["linear", "cubic"] = Field(
        "linear",
        description="Cubic leaves no square facets, but overshoots beside a cliff.",
    )
    height_range: Pair | None = Field(None, description="The heights of an image's black and white.")
    encoding: Encoding | None = Field(None, description="How a colour image packs its heights.")
    height_scale: Number = Field(1, description="Multiplies its heights.")
    height_offset: Number = Field(0, description="Metres added to its heights, after `height_scale`.")

    @property
    def states_heights(self) -> bool:
        return self.mode != "add"

    def prepare(self, step: Step, context: EditContext) -> Effect:
        heights = {"height_range": self.height_range} if self.height_range else {"encoding": self.encoding}
        grid = open_grid(self.file, context.workspace, context.open_asset, **heights)
        if grid.transform.crs and context.space.crs and not (self.at or self.size or self.rotation):
            return _Stamped(self, Overlay.in_place(grid, context.space))
        rows, columns = grid.extent.shape
        own = (columns - 1) * grid.spacing[0], (rows - 1) * grid.spacing[1]
        size = self.size or (own if self.at else size_of(step.box, context.space))
        return _Stamped(
            self, Overlay.fitted(grid, context.space, self.at or step.box.centre, size, self.rotation)
        )


@dataclass(frozen=True)
class _Stamped(Effect):
    tool: Stamp
    overlay: Overlay

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        stamp = self.overlay.at(patch.x, patch.y, cubic=self.tool.interpolation == "cubic")
        stamp = stamp * self.tool.height_scale + self.tool.height_offset
        pressed = blend(patch.heights, _MODES[self.tool.mode](patch.heights, stamp), weight)  # type: ignore[operator]
        return np.where(np.isnan(stamp), patch.heights, pressed)

    def bounds(self) -> Rect:
        return self.overlay.box

    def digest(self, box: Rect) -> str | None:
        return self.overlay.digest(box, cubic=self.tool.interpolation == "cubic")
