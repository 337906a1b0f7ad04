"""What the paint tools share."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.editing.paint.along import BedArea
from cook.editing.paint.painted import Paint
from cook.editing.paint.step import PaintFunction, PaintStep
from cook.editing.roads.beds import Beds
from cook.editing.step import Step
from cook.editing.tool import EditContext, Tool
from cook.editing.tools.corridor import Corridor
from cook.editing.tools.lake import Lake
from cook.editing.tools.river import River
from cook.errors import InputError
from cook.recipe.values import Distance, WrongKey, suggest
from formats.text import show


def layer_index(name: str, paint: Paint | None) -> int:
    if paint is None:
        raise InputError(f"there are no layers to paint; add [[layers]], such as name = {show(name)}")
    if name not in (names := [layer["name"] for layer in paint.layers]):
        raise InputError(f"unknown layer {show(name)}; {suggest(name, names)}")
    return names.index(name)


class PaintTool(Tool):
    """A step that changes one layer's weights, and no height."""

    kind: ClassVar[str] = "paint"

    layer: str = Field(description="The name of one of the [[layers]].")
    along: Literal["last-corridor", "all-corridors", "water"] | None = Field(
        None, description="Paint only the beds of earlier steps: the last corridor, all, or rivers and lakes."
    )
    beside: Distance = Field(0, description="With `along`: metres to paint on each side of the bed as well.")

    @model_validator(mode="after")
    def _check_beside(self) -> Self:
        if self.beside and not self.along:
            raise WrongKey("beside", 'it widens a corridor\'s paint, and needs `along = "last-corridor"`')
        return self

    def function(self, step: Step, context: EditContext) -> PaintFunction:
        """Compute whatever depends on more than a window. A tool with none is its own `PaintFunction`."""
        assert isinstance(self, PaintFunction)
        return self

    def add_to_paint(self, step: Step, context: EditContext) -> None:
        layer = layer_index(self.layer, context.paint)
        along = BedArea(self._beds(context), context.space) if self.along else None
        assert context.paint is not None
        context.paint.add_step(PaintStep(step, layer, self.function(step, context), along))

    def _beds(self, context: EditContext) -> Any:
        tools, what = ((River, Lake), "river or lake") if self.along == "water" else (Corridor, "corridor")
        if not (steps := [step for step in context.steps if isinstance(step.tool, tools)]):
            raise InputError(f"`along` needs a {what} step before this one")
        beds = Beds.of(steps[-1:] if self.along == "last-corridor" else steps, context.ground, None)
        if beds is None or beds.area.is_empty:
            return shapely.Polygon()
        return context.space.buffer(np.array([beds.area]), self.beside)[0] if self.beside else beds.area
