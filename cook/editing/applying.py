"""Applies a recipe's steps to a mosaic, in order."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cook.editing.chunks import missing_chunks
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.open_paint import open_paint
from cook.editing.space import NOWHERE, GridView, Space
from cook.editing.step import AboveSeaLevel, Step
from cook.editing.targets import Nowhere, Region, WholeTarget
from cook.editing.tool import EditContext, Tool
from cook.errors import InputError
from cook.recipe.errors import RecipeErrors
from cook.sources.assets import chunk_window
from cook.sources.grid import Grid, Window
from cook.sources.mosaic import Mosaic
from cook.tiling import Rect
from cook.workspace import Workspace, digest
from formats.terrain_json import ChunkedDocument, Coord


def new_context(mosaic: Mosaic, workspace: Workspace, open_asset: Callable[[Path], Grid]) -> EditContext:
    """Return the edit context of a mosaic that has no steps yet."""
    space = Space.of([layer.grid for layer in mosaic.layers], mosaic.crs)
    grids = [
        EditedGrid(layer.grid, GridView.of(layer.grid, space), workspace.store) for layer in mosaic.layers
    ]
    boxes = [grid.view.box(grid.extent) for grid in grids if not grid.extent.empty]
    return EditContext(mosaic, EditedSurface(grids), _around([NOWHERE, *boxes]), workspace, open_asset)


def apply_steps(context: EditContext, tools: Sequence[Tool], errors: RecipeErrors) -> EditContext:
    """Return a new context with these steps appended. An invalid step is skipped, and added to `errors`."""
    numbered = dict(enumerate(tools, len(context.steps)))
    regions: dict[int, Region] = {}
    for index, tool in numbered.items():
        with errors.at("steps", index, "target"):
            regions[index] = (
                tool.target.locate(context.space, context.workspace.inputs) if tool.enabled else Nowhere()
            )
    sculpting = {index: region for index, region in regions.items() if numbered[index].kind == "height"}
    mosaic, arrivals = _add_chunks(context.mosaic, sculpting, context.workspace, errors)
    grids = [
        grid.continued(layer.grid) for grid, layer in zip(context.ground.grids, mosaic.layers, strict=True)
    ]
    context = replace(
        context,
        mosaic=mosaic,
        ground=EditedSurface(grids),
        steps=context.steps[:],
        coming_lakes={},
        holes=context.holes[:],
        zones=context.zones[:],
        where=errors.where,
    )
    context.paint = open_paint(context, errors)
    lakes = lakes_after_rivers(numbered)
    for index, region in regions.items():
        for window in arrivals.get(index, ()):
            grids[0].add_chunk(index, window)
            context.box = _around([context.box, grids[0].view.box(window)])
        for lake in lakes.get(index, ()):
            with suppress(InputError):  # It is raised again in the lake's own turn.
                context.coming_lakes[lake] = _prepare(lake, numbered[lake], regions[lake], context)
        with errors.at("steps", index):
            _add_step(index, numbered[index], region, context)
    for grid in grids:
        grid.finish()
    return context


def lakes_after_rivers(tools: Mapping[int, Tool]) -> dict[int, list[int]]:
    """For each run of river and lake steps: the index of its first river, and those of the lakes after that.

    Those lakes are measured before the river is dug, so that it meets them at their level and drains none.
    """
    lakes, river = defaultdict(list), None
    for index, tool in tools.items():
        if not tool.enabled or tool.kind != "height":
            continue
        if tool.tool not in ("river", "lake"):
            river = None
        elif river is None:
            river = index if tool.tool == "river" else None
        elif tool.tool == "lake" and isinstance(tool.target, WholeTarget) and not tool.mask:
            lakes[river].append(index)
    return lakes


def describe_miss(terrain: Rect) -> str:
    """Return the end of a message about a shape that lies outside the terrain's bounds."""
    if terrain == NOWHERE:
        return "misses the terrain, which has no chunks yet; a height tool with a bounded target creates them"
    x0, y0, x1, y1 = terrain
    return f"misses the terrain, whose samples lie from ({x0:.8g}, {y0:.8g}) to ({x1:.8g}, {y1:.8g})"


def _add_chunks(
    mosaic: Mosaic, regions: dict[int, Region], workspace: Workspace, errors: RecipeErrors
) -> tuple[Mosaic, dict[int, list[Window]]]:
    """Return the mosaic with the chunks that the targets create, and the new windows by step index."""
    if not isinstance(document := mosaic.document, ChunkedDocument):
        return mosaic, {}
    creators: dict[Coord, int] = {}
    for index, region in regions.items():
        with errors.at("steps", index, "target"):
            creators |= dict.fromkeys(missing_chunks(document, region, creators), index)
    arrivals = defaultdict(list)
    for coord, index in sorted(creators.items()):
        arrivals[index].append(chunk_window(document, coord))
    return (mosaic.with_chunks(sorted(creators), workspace) if creators else mosaic), arrivals


def _add_step(index: int, tool: Tool, region: Region, context: EditContext) -> None:
    from cook.editing.tools.paint import PaintTool  # It imports many tools, which a bare DEM does not need.

    if not tool.enabled:
        context.add(Step(index, tool, region, NOWHERE, None, "", tool.sampled))
        return
    if context.layers and not context.paint and (tool.kind == "paint" or (tool.mask and tool.mask.layer)):
        return  # The layers have errors, and every step that names one would repeat them.
    step = context.coming_lakes.pop(index, None) or _prepare(index, tool, region, context)
    if not context.ground.is_reached(step):
        context.warn(index, _why_no_effect(step, context))
    if isinstance(tool, PaintTool):
        tool.add_to_paint(step, context)
    context.add(step)
    if step.effect:
        for grid in context.ground.grids:
            grid.add_step(step)


def _prepare(index: int, tool: Tool, region: Region, context: EditContext) -> Step:
    from cook.editing.measures import locate_mask

    box = region.box or context.box
    sea = context.sea_level if tool.states_heights or (tool.mask and tool.mask.height) else None
    masked = locate_mask(index, tool, box, context, sea) if tool.mask else None
    key = digest(tool.settings("target", "mask", "points", "name"), region.key, masked and masked.key)
    step = Step(index, tool, region, box, masked, key, tool.sampled)
    effect = tool.prepare(step, context)
    if effect and sea and tool.states_heights:
        effect = AboveSeaLevel(effect, sea)
    return replace(step, effect=effect)


def _why_no_effect(step: Step, context: EditContext) -> str:
    if step.region.box and step.sampled and context.box.holds(*map(np.array, step.box.centre)):
        spacing = context.ground.spacing(step.box)
        return f"misses the terrain: its target holds no sample (they are {spacing:.3g} m apart)"
    return describe_miss(context.box)


def _around(boxes: Iterable[Rect]) -> Rect:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return Rect(min(x0), min(y0), max(x1), max(y1))
