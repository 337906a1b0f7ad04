"""Lay a recipe's steps on a mosaic, one after another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cook.field.grid import Grid, Window
from cook.field.mosaic import Mosaic
from cook.recipe.chunks import chunk_window, missing_chunks
from cook.recipe.edited import EditedGrid
from cook.recipe.faults import Faults
from cook.recipe.ground import Ground
from cook.recipe.space import Box, Space, View
from cook.recipe.step import Step
from cook.recipe.targets import Region
from cook.recipe.tool import Site, Tool
from cook.workspace import Workspace, digest
from formats.terrain_json import ChunkedDocument, Coord


def lay_steps(
    mosaic: Mosaic,
    tools: Sequence[Tool],
    workspace: Workspace,
    faults: Faults,
    open_asset: Callable[[Path], Grid],
) -> tuple[Mosaic, Site]:
    """The mosaic with the chunks that the steps create, and its edited grids. A faulty step is left out."""
    space = Space.of([layer.grid for layer in mosaic.layers], mosaic.crs)
    regions: dict[int, Region] = {}
    for index, tool in enumerate(tools):
        with faults.at("steps", index, "target"):
            regions[index] = tool.target.locate(space, workspace.inputs)
    sculpting = {index: region for index, region in regions.items() if tools[index].kind == "height"}
    grown, arrivals = _add_chunks(mosaic, sculpting, workspace, faults)
    layers = list(zip(grown.layers, mosaic.layers, strict=True))
    grids = [EditedGrid(new.grid, View.of(new.grid, space), old.grid) for new, old in layers]
    box = _around(grid.view.box(old.grid.extent) for grid, (_, old) in zip(grids, layers, strict=True))
    site = Site(Ground(grids), box, workspace, open_asset)
    for index, region in regions.items():
        for window in arrivals.get(index, ()):
            grids[0].add_chunk(index, window)
            site.box = _around([site.box, grids[0].view.box(window)])
        with faults.at("steps", index):
            step = _prepare(index, tools[index], region, site)
            if not _reaches_ground(step, grids):
                workspace.warn(f"{faults.where(('steps', index))}: {miss(site.box)}")
            site.steps.append(step)
            for grid in grids if step.effect else ():
                grid.add_step(step)
    return grown, site


def miss(terrain: Box) -> str:
    x0, y0, x1, y1 = terrain
    return f"misses the terrain, whose samples lie from ({x0:.8g}, {y0:.8g}) to ({x1:.8g}, {y1:.8g})"


def _add_chunks(
    mosaic: Mosaic, regions: dict[int, Region], workspace: Workspace, faults: Faults
) -> tuple[Mosaic, dict[int, list[Window]]]:
    """The mosaic with the chunks that targets reach into, and their windows by the step that creates them."""
    if not isinstance(document := mosaic.document, ChunkedDocument):
        return mosaic, {}
    creators: dict[Coord, int] = {}
    for index, region in regions.items():
        with faults.at("steps", index, "target"):
            creators |= dict.fromkeys(missing_chunks(document, region, creators), index)
    arrivals = defaultdict(list)
    for coord, index in sorted(creators.items()):
        arrivals[index].append(chunk_window(document, coord))
    return (mosaic.with_chunks(sorted(creators), workspace) if creators else mosaic), arrivals


def _prepare(index: int, tool: Tool, region: Region, site: Site) -> Step:
    box = region.box or site.box
    masked = tool.mask.locate(box, site.space, site.workspace.inputs) if tool.mask else None
    key = digest(tool.settings("target", "mask", "points"), region.key, masked and masked.key)
    step = Step(index, tool, region, box, masked, key)
    return replace(step, effect=tool.prepare(step, site))


def _reaches_ground(step: Step, grids: list[EditedGrid]) -> bool:
    """A hole or a bed may lie between samples, so cells count as well."""
    return any(
        step.digest(grid.box_of(patch)) is not None
        for grid in grids
        for patch in grid.patches(grid.window_of(step).grown(1, 1))
    )


def _around(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return Box.around(x0 + x1, y0 + y1)
