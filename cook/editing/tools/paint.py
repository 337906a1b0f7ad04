"""Tools that paint the layers of `[[layers]]`."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.arrays import Floats
from cook.editing.image import GreyImage
from cook.editing.noise import Fractal, noise_scale
from cook.editing.paint.painted import Paint
from cook.editing.paint.step import BedArea, PaintFunction, PaintSamples, PaintStep
from cook.editing.paint.weights import FULL
from cook.editing.roads.beds import Beds
from cook.editing.step import Step
from cook.editing.tool import EditContext, Tool
from cook.editing.tools.corridor import Corridor
from cook.editing.tools.lake import Lake
from cook.editing.tools.river import River
from cook.errors import InputError
from cook.recipe.values import Distance, File, Finite, Fraction, WrongKey, suggest
from formats.text import show

Amount = Annotated[Finite, Field(ge=-FULL, le=FULL)]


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


class PaintAdd(PaintTool, PaintFunction):
    """Add to a layer's weight, or erase it: rock where it is steep, snow above a height, a path.

    The other layers shrink or grow in proportion, so that the weights still sum to 255.
    """

    example: ClassVar[str] = 'layer = "rock"\nmask = { slope = [35, 90], slope_feather = 5 }'

    tool: Literal["paint"] = "paint"
    amount: Amount = Field(FULL, description="What to add, from −255 to 255.")

    def change(self, samples: PaintSamples) -> float:
        return self.amount


class PaintSmooth(PaintTool, PaintFunction):
    """Soften a layer's edges, by moving each weight toward the mean of the 3 × 3 samples around it.

    It reads the weights as they were before the step, and leaves out samples that have no height.
    """

    example: ClassVar[str] = 'layer = "rock"'
    margin: ClassVar[int] = 1

    tool: Literal["paint-smooth"] = "paint-smooth"

    def change(self, samples: PaintSamples) -> Floats:
        both = np.stack([samples.layer * samples.ground, samples.ground])
        rows = both[:, :-2] + both[:, 1:-1] + both[:, 2:]
        total, count = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
        return total / np.maximum(count, 1) - samples.layer[1:-1, 1:-1]


class PaintFlatten(PaintTool, PaintFunction):
    """Move a layer toward an even share of the ground."""

    example: ClassVar[str] = 'layer = "sand"\ncoverage = 0.4'

    tool: Literal["paint-flatten"] = "paint-flatten"
    coverage: Fraction = Field(1, description="The share, from 0 to 1.")

    def change(self, samples: PaintSamples) -> Floats:
        return FULL * self.coverage - samples.layer


class PaintNoise(Fractal, PaintTool):
    """Add fractal noise, from −`amount` to `amount`, to a layer's weight, for patches and ragged edges."""

    example: ClassVar[str] = 'layer = "heather"\namount = 200\nwavelength = 30'

    tool: Literal["paint-noise"] = "paint-noise"
    amount: Amount = Field(FULL, description="The most that is added or taken away.")

    def function(self, step: Step, context: EditContext) -> PaintFunction:
        return _NoisePaint(self, noise_scale(context.space, step.box))


@dataclass(frozen=True)
class _NoisePaint(PaintFunction):
    tool: PaintNoise
    scale: tuple[float, float]

    @property
    def key(self) -> str:
        return repr(self.scale)

    def change(self, samples: PaintSamples) -> Floats:
        return self.tool.fractal(samples.x * self.scale[0], samples.y * self.scale[1]) * self.tool.amount


class PaintImport(PaintTool):
    """Set a layer's weights from a grey image, or one channel of a colour one, in which white is 255.

    The image is stretched bilinearly, corner to corner, over the target's bounds. Its first row is north.
    """

    example: ClassVar[str] = 'layer = "sand"\nfile = "sand.png"'

    tool: Literal["paint-import"] = "paint-import"
    file: File = Field(description="The image.")
    channel: Literal["red", "green", "blue", "alpha", "r", "g", "b", "a", "grey"] | None = Field(
        None, description="The channel of a colour image to use; grey is its brightness."
    )

    def function(self, step: Step, context: EditContext) -> PaintFunction:
        band = "" if self.channel in (None, "grey") else str(self.channel)[0].upper()
        image = GreyImage.open(self.file, step.box, context.space, context.workspace.inputs, band)
        if image.is_colour and self.channel is None:
            context.workspace.warn(
                f"{self.file}: is in colour, so its brightness is used, and pure red gives 76; "
                'set `channel` to "red", "green", "blue", "alpha" or "grey"'
            )
        return _ImagePaint(image)


@dataclass(frozen=True)
class _ImagePaint(PaintFunction):
    image: GreyImage

    @property
    def key(self) -> str:
        return self.image.key

    def change(self, samples: PaintSamples) -> Floats:
        return FULL * self.image.at(samples.x, samples.y) - samples.layer
