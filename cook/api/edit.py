"""Edit a terrain in memory, a step at a time, as a level editor does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from cook.arrays import Bytes, Floats
from cook.editing.applying import apply_steps, lakes_after_rivers
from cook.editing.asset import open_context
from cook.editing.overlay import only_grid
from cook.editing.schema import Recipe
from cook.editing.snapshot import ChunkData, Snapshot
from cook.editing.tool import EditContext, Tool
from cook.errors import InputError
from cook.recipe.discover import StrPath, as_overrides, find_assets
from cook.recipe.errors import RecipeErrors
from cook.recipe.load import read_step
from cook.recipe.writing import given, step_text
from cook.workspace import Workspace
from formats.terrain_json import Coord


@dataclass(frozen=True, eq=False)
class Stroke:
    """What one step did."""

    chunks: list[Coord]  # Those it touched, as (x, z), in order.
    created: list[Coord]  # Those of them that did not exist.
    warnings: list[str]


class _Undo(NamedTuple):
    stroke: Stroke
    before: Snapshot
    chunks: dict[Coord, ChunkData]  # Those that the stroke touched, as they were before it.


class Editor:
    """An asset, a recipe or rasters, with their own recipe applied. No file is ever written.

    A chunked record has its own chunks. Any other grid is seen as chunks of 33 × 33 samples from its first
    row and column; the last ones may be smaller. Neighbours share their border.
    """

    def __init__(
        self, source: StrPath, *, recipe: StrPath | None = None, settings: Sequence[str] = ()
    ) -> None:
        workspace = Workspace()
        asset, *others = find_assets([source], workspace.inputs)
        if others:
            raise InputError(f"{source}: holds several assets; name one")
        overrides = as_overrides(recipe, settings)
        self._recipe, self._unedited, errors = open_context(asset, overrides, workspace)
        context = apply_steps(self._unedited, self._recipe.steps, errors)
        only_grid(list(context.ground.grids), Path(source))
        self._now = self._snapshot(context, errors)
        self._history: list[_Undo] = []
        self._known: dict[Coord, ChunkData] = {}  # A cache of the current chunks.

    @property
    def layers(self) -> list[str]:
        """The names of the paint layers."""
        return [layer["name"] for layer in self._now.paint.layers] if self._now.paint else []

    @property
    def chunks(self) -> list[Coord]:
        """All that exist, as (x, z), in order."""
        return self._now.meeting(self._now.grid.extent)

    def heights(self, chunk: Coord | None = None) -> Floats:
        """A chunk, or the rectangle round all, as a new array of [rows, columns]; NaN for no ground."""
        return self._samples(chunk).heights.copy()

    def weights(self, chunk: Coord | None = None) -> Bytes:
        """The paint of the same samples, as [layers, rows, columns]."""
        return self._samples(chunk).weights.copy()

    def apply(self, step: Mapping[str, Any] | None = None, /, **keys: Any) -> Stroke:
        """Apply a step, given with the keys of a `[[steps]]` entry. An invalid one changes nothing.

        It touches the chunks that it creates, those in which it changes a sample, and those that its hole
        or bed meets.
        """
        parsed, errors = read_step(Recipe, {**(step or {}), **keys})
        before, known, warnings = self._now, self._known, self._now.context.workspace.warnings
        warnings.clear()
        after, first_changed = self._with_step(parsed.steps[0], errors)

        near, touched = after.reached(before, first_changed)
        known |= before.read_chunks([chunk for chunk in near if chunk not in known and before.has(chunk)])
        new = after.read_chunks(near)
        touched |= {chunk for chunk in near if chunk not in known or not new[chunk].equal(known[chunk])}
        record = {chunk: known[chunk] for chunk in touched if chunk in known}
        stroke = Stroke(sorted(touched), sorted(touched - record.keys()), warnings[:])

        self._now = after
        known |= new
        self._history.append(_Undo(stroke, before, record))
        return stroke

    def undo(self) -> Stroke:
        """Take back the last stroke, and return it. Every height and every layer is restored at once."""
        if not self._history:
            raise InputError("there is no stroke to undo")
        stroke, self._now, chunks = self._history.pop()
        self._known |= chunks
        for chunk in stroke.created:
            del self._known[chunk]
        return stroke

    def recipe(self, folder: StrPath = ".") -> str:
        """The strokes as `[[steps]]`, for a recipe in `folder`. They give the same terrain, bit for bit."""
        steps = self._now.context.steps[len(self._recipe.steps) :]
        return "\n".join(step_text(given(step.tool, Path(folder))) for step in steps)

    def _with_step(self, tool: Tool, errors: RecipeErrors) -> tuple[Snapshot, int]:
        """The terrain after one more step, and the index of the first step whose effect is new.

        That is an earlier river's if the step is a lake that the river must meet. All are then applied again.
        """
        context = self._now.context
        new = len(context.steps)
        if tool.tool == "lake":
            tools = [*(cast(Tool, step.tool) for step in context.steps), tool]
            for river, lakes in lakes_after_rivers(dict(enumerate(tools))).items():
                if new in lakes:
                    again = RecipeErrors(
                        lambda keys: errors.where(keys) if keys[1] == new else f"step {int(keys[1]) + 1}"
                    )
                    return self._snapshot(apply_steps(self._unedited, tools, again), again), river
        return self._snapshot(apply_steps(context, [tool], errors), errors), new

    def _snapshot(self, context: EditContext, errors: RecipeErrors) -> Snapshot:
        errors.raise_any()
        return Snapshot(context)

    def _samples(self, chunk: Coord | None) -> ChunkData:
        if chunk is None:
            return self._now.read(self._now.grid.extent)
        chunk = chunk[0], chunk[1]  # It may have come as a list.
        if not self._now.has(chunk):
            raise InputError(f"there is no chunk {list(chunk)}")
        if chunk not in self._known:
            self._known |= self._now.read_chunks([chunk])
        return self._known[chunk]
