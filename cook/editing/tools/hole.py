"""Holes in the ground."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import shapely
from pydantic import model_validator

from cook.editing.edited import EditedGrid
from cook.editing.step import Step
from cook.editing.targets import Region, WholeTarget
from cook.editing.tool import EditContext, Tool
from cook.recipe.values import WrongKey


class Hole(Tool):
    """Leave no ground in the target, for a cave, a shaft or a tunnel mouth. Local tiling only.

    The target's outline becomes the mesh's boundary, even between samples. A hole has no soft edge: a
    brush cuts at its radius, a mask where it is at least a half, and `feather` is not used.
    """

    kind: ClassVar[str] = "hole"
    sampled: ClassVar[bool] = False
    example: ClassVar[str] = 'target = { mode = "polygon", points = [[10, 10], [20, 12], [14, 21]] }'

    tool: Literal["hole"] = "hole"

    @model_validator(mode="after")
    def _check_outline(self) -> Self:
        if isinstance(self.target, WholeTarget) and not self.mask:
            raise WrongKey(
                "target", "a hole in the whole terrain leaves nothing; give a `target` or a `mask`"
            )
        return self

    def prepare(self, step: Step, context: EditContext) -> None:
        area = step.region.area()
        if step.filter:
            masked = shapely.union_all(
                [part for grid in context.ground.grids for part in _masked(step, grid)]
            )
            area = masked if area is None else shapely.intersection(area, masked)
        context.holes += [part for part in shapely.get_parts(area) if part.area]


def _masked(step: Step, grid: EditedGrid) -> Iterator[Any]:
    """The squares around the samples whose mask is at least a half."""
    unbounded = replace(step, region=Region())
    for window in grid.pieces(grid.window_of(step).grown(1, 1)):
        passes = np.pad(grid.weight(unbounded, window) >= 0.5, ((0, 0), (1, 1)))
        rows, columns = np.nonzero(passes[:, 1:] != passes[:, :-1])
        top, ends = rows[::2] + window.top - 0.5, columns + window.left - 0.5
        runs = shapely.union_all(shapely.box(ends[::2], top, ends[1::2], top + 1))
        yield shapely.transform(runs, grid.view.position, interleaved=False)
