"""Locates a mask on a terrain, with the flow, sediment, noise and paint that it asks for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cook.arrays import Floats
from cook.editing.datum import SeaLevel
from cook.editing.edited import EditedGrid
from cook.editing.image import GreyImage
from cook.editing.masks import LocatedMask, Measure
from cook.editing.noise import Fractal, noise_scale
from cook.editing.paint.painted import Paint
from cook.editing.paint.weights import FULL
from cook.editing.patch import HeightPatch
from cook.editing.prepared import Domain, Prepared
from cook.editing.space import NOWHERE
from cook.editing.step import Step
from cook.editing.tool import EditContext, Tool
from cook.editing.tools.erode import Erode, Erosion
from cook.editing.tools.paint import PaintTool, layer_index
from cook.editing.tools.smooth import check_radius
from cook.errors import InputError
from cook.store import Store
from cook.tiling import Rect
from cook.workspace import digest

MAX_TURNS = 32  # Times that a recipe may paint and then sculpt by that paint. Each deepens a recursion.


def locate_mask(index: int, tool: Tool, box: Rect, context: EditContext, sea: SeaLevel | None) -> LocatedMask:
    """Return the mask of step `index`, whose target has the bounds `box`."""
    mask = tool.mask
    assert mask is not None
    measures: dict[str, Measure] = {}
    check_radius("mask.curvature_radius", mask.curvature_radius, context.ground.spacing(box))
    if mask.noise:
        measures["noise"] = _Noise(mask.noise, noise_scale(context.space, box))
    if mask.layer is not None:
        measures["layer"] = _Layer.of(mask.layer, isinstance(tool, PaintTool), context)
    if mask.sediment:
        measures["sediment"] = Sediment.of(context.steps, context.ground.grids)
    if mask.flow:
        warn = partial(context.warn, index)
        measures["flow"] = Flow.of(index, context.ground.grids, context.workspace.store, warn, context.box)
    image = GreyImage.open(mask.image, box, context.space, context.workspace.inputs) if mask.image else None
    return LocatedMask(mask, image, sea, measures)


@dataclass(frozen=True)
class _Noise:
    fractal: Fractal
    scale: tuple[float, float]

    def at(self, patch: HeightPatch) -> Floats:
        return self.fractal.fractal(patch.x * self.scale[0], patch.y * self.scale[1])

    def digest(self, box: Rect) -> str:
        return repr(self.scale)


@dataclass(frozen=True)
class Flow:
    """Square metres of catchment, over the whole terrain. Steps that see the same ground share it."""

    areas: Prepared | None  # None if there is no ground yet.

    @classmethod
    def of(
        cls, index: int, grids: list[EditedGrid], store: Store, warn: Callable[[str], None], box: Rect
    ) -> "Flow":
        """On the ground before step `index`, which lies in `box`."""
        if box == NOWHERE or not (domain := Domain.covering(box, grids)):
            return cls(None)
        domain.check_size("`flow`", "use it in a smaller asset, and make that a source of this one")
        if not domain.is_whole:
            warn(
                "the sources have unlike grids, and `flow` is 0 outside the largest; "
                "make them one grid with `cook bake`",
            )
        return cls(Prepared.of(domain, index, _catchment_areas, "flow", store))

    def at(self, patch: HeightPatch) -> Floats:
        return self.areas.at(patch, 0) if self.areas else np.zeros(patch.heights.shape)

    def digest(self, box: Rect) -> str:
        return self.areas.key if self.areas else ""


def _catchment_areas(heights: Floats, spacing: tuple[float, float]) -> tuple[Floats]:
    from cook.editing.erosion.drainage import FLAT_SLOPE, Drainage

    drainage = Drainage(heights.shape, spacing)
    drainage.fill(drainage.with_ring(heights), FLAT_SLOPE)
    return (drainage.without_ring(drainage.catchments()) * math.prod(spacing),)


@dataclass(frozen=True)
class Sediment:
    """Metres of loose material. Where a later erosion cuts the ground, it removes earlier sediment first."""

    erosions: list[tuple[Step, Erosion]]
    grids: list[EditedGrid]

    @classmethod
    def of(cls, steps: list[Step], grids: list[EditedGrid]) -> "Sediment":
        if not any(isinstance(step.tool, Erode) for step in steps):
            raise InputError("a mask by `sediment` needs an erode step before this one")
        erosions = [(step, step.effect) for step in steps if isinstance(step.effect, Erosion)]
        return cls(erosions, grids)

    def at(self, patch: HeightPatch) -> Floats:
        assert patch.window is not None
        grid, depth = self.grids[_source_of(patch, self.grids)], np.zeros(patch.heights.shape)
        for step, erosion in self.erosions:
            weight = grid.weight(step, patch.window)
            depth = np.maximum(depth + np.minimum(erosion.change(patch), 0) * weight, 0)
            depth += erosion.sediment(patch) * weight
        return depth

    def digest(self, box: Rect) -> str:
        return ""  # The step's key covers the heights before it, and so each erosion that reaches them.


@dataclass(frozen=True)
class _Layer:
    """A layer's weight, from 0 to 1, after the first `count` paint steps."""

    paint: Paint
    layer: int
    count: int
    paints: bool  # Whether the step is itself a paint step. Its key then covers the paint before it.

    @classmethod
    def of(cls, name: str, paints: bool, context: EditContext) -> "_Layer":
        layer = layer_index(name, context.paint)
        assert context.paint is not None
        if not paints:
            context.sculpted_by = context.sculpted_by | {context.paint.count}
            if len(context.sculpted_by) > MAX_TURNS:
                raise InputError(
                    f"steps go from painting to a mask by `layer` more than the limit of {MAX_TURNS} times; "
                    "put the paint steps together"
                )
        return cls(context.paint, layer, context.paint.count, paints)

    def at(self, patch: HeightPatch) -> Floats:
        if (weights := patch.weights) is None:
            assert patch.window is not None
            weights = self.paint.weights(_source_of(patch, self.paint.grids), patch.window, self.count)
        return weights[self.layer] / FULL

    def digest(self, box: Rect) -> str:
        if self.paints:
            return str(self.layer)
        return digest(self.layer, self.paint.digest_within(box, self.count))


def _source_of(patch: HeightPatch, grids: Sequence[EditedGrid]) -> int:
    return next(source for source, grid in enumerate(grids) if grid.view is patch.view)
