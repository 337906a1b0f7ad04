"""The base class of tools. A subclass in any module of `cook.editing.tools` is registered by itself."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from cook.arrays import Floats
from cook.editing.contents import AssetContents, PlacedMember
from cook.editing.datum import SeaLevel
from cook.editing.ground import EditedSurface
from cook.editing.masks import Mask
from cook.editing.paint.layers import PaintLayer
from cook.editing.paint.painted import Paint
from cook.editing.roads.bed import Bed
from cook.editing.shapes import Zone
from cook.editing.space import NOWHERE, Space
from cook.editing.step import Effect, Step
from cook.editing.targets import AnyTarget, WholeTarget
from cook.editing.water.sea import Sea
from cook.recipe.positions import Keys
from cook.recipe.values import Flag, Table, as_variant, chosen
from cook.sources.grid import Grid
from cook.sources.mosaic import Mosaic
from cook.tiling import Rect
from cook.workspace import Workspace


@dataclass
class EditContext:
    """The terrain while its steps are prepared: what a tool may read, and the lists it may append to."""

    mosaic: Mosaic  # The sources, with the chunks that steps create.
    ground: EditedSurface
    box: Rect  # Of the samples that exist so far.
    workspace: Workspace
    open_asset: Callable[[Path], Grid]
    steps: list[Step] = field(default_factory=list)  # Those prepared so far.
    movers: tuple[Step, ...] = ()  # Those of them that move any bed under them.
    bed_boxes: Floats = field(default_factory=lambda: np.empty((0, 4)))  # By step; `NOWHERE` without a bed.
    coming_lakes: dict[int, Step] = field(default_factory=dict)  # Later steps, prepared early for a river.
    holes: list[Any] = field(default_factory=list)
    zones: list[Zone] = field(default_factory=list)
    members: Mapping[str, AssetContents] = field(default_factory=dict)  # Assets that are sources, by path.
    placed: Sequence[PlacedMember] = ()  # Where those lie.
    member_beds: Sequence[Step] = ()  # Their beds, as steps that come before the first.
    datum: str = "sea-level"  # The recipe's.
    layers: Sequence[PaintLayer] = ()  # The recipe's.
    find_sea: "Callable[[EditContext], Sea | None] | None" = None  # By the recipe's `[water]`.
    flattens_sea: bool = False
    paint: Paint | None = None  # With the paint steps so far. None if there are no layers, or invalid ones.
    sculpted_by: frozenset[int] = frozenset()  # How many paint steps came before each step masked by a layer.
    where: Callable[[Keys], str] = str  # Names a part of the recipe, for messages.

    @property
    def space(self) -> Space:
        return self.ground.space

    @property
    def all_steps(self) -> list[Step]:
        return [*self.member_beds, *self.steps]

    def add(self, step: Step) -> None:
        self.steps.append(step)
        box = step.effect.box if isinstance(step.effect, Bed) else NOWHERE
        self.bed_boxes = np.vstack([self.bed_boxes, box])
        if step.effect and not isinstance(step.effect, Bed):
            self.movers += (step,)

    def beds_near(self, box: Rect) -> list[Step]:
        """The steps so far whose beds' bounds meet a box."""
        return [self.steps[index] for index in np.flatnonzero(box.meets(self.bed_boxes))]

    def warn(self, index: int, message: str) -> None:
        """Warn about the step with this index."""
        self.workspace.warn(f"{self.where(('steps', index))}: {message}")

    @property
    def sea_level(self) -> SeaLevel | None:
        """What to add to the heights that a step states, if the ground's are measured from elsewhere."""
        geoid, is_ellipsoidal, _ = self.mosaic.vertical
        if geoid is None or is_ellipsoidal == (self.datum == "ellipsoid"):
            return None
        return SeaLevel(geoid, self.space.crs, 1.0 if is_ellipsoidal else -1.0)


class Tool(Table):
    """A `[[steps]]` entry. A subclass is named by the default of `tool`, and its docstring is its manual."""

    kind: ClassVar[str] = "height"  # Only height tools create chunks.
    sampled: ClassVar[bool] = True  # Whether it acts on samples alone, and so does nothing between them.
    example: ClassVar[str] = ""  # The lines of a typical step, after the one that names the tool.

    tool: str
    target: AnyTarget = Field(
        default_factory=WholeTarget, description="Where the step acts. Default: the whole terrain."
    )
    mask: Mask | None = Field(
        None, description="Narrows the target by the ground, its paint, noise or an image."
    )
    name: Annotated[str, Field(strict=True, max_length=200)] | None = Field(
        None, description="What messages call the step."
    )
    enabled: Flag = Field(True, description="If false, the step is skipped.")

    @property
    def states_heights(self) -> bool:
        """Whether any of its keys are heights above the recipe's `datum`. If so, its effect has no margin."""
        return False

    @classmethod
    def variant(cls, table: Mapping[str, Any]) -> type[Table]:
        return chosen(table, "tool", registry())

    def prepare(self, step: Step, context: EditContext) -> Effect | None:
        """Compute whatever depends on more than a window, and return the effect on heights, if any.

        A tool with nothing to prepare can be its own `Effect`. Raises `InputError` for bad input.
        """
        return self if isinstance(self, Effect) else None


AnyTool = Annotated[Tool, BeforeValidator(as_variant(Tool))]


@functools.cache
def registry() -> dict[str, type[Tool]]:
    """Every tool, by name."""
    package = importlib.import_module("cook.editing.tools")
    found: dict[str, type[Tool]] = {}
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, type) and issubclass(value, Tool):
                name = value.model_fields["tool"]
                if not name.is_required():  # A base class has no default.
                    found[name.default] = value
    return dict(sorted(found.items()))
