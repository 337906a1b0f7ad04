"""Lay a recipe's steps on a mosaic, one after another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cook.field.grid import Grid, Window
from cook.field.mosaic import Mosaic
from cook.recipe.chunks import chunk_window, missing_chunks
from cook.recipe.edited import EditedGrid
from cook.recipe.faults import Faults
from cook.recipe.ground import Ground
from cook.recipe.space import NOWHERE, Box, Space, View
from cook.recipe.step import Step
from cook.recipe.targets import Region
from cook.recipe.tool import Site, Tool
from cook.workspace import Workspace, digest
from formats.terrain_json import ChunkedDocument, Coord


def bare_site(mosaic: Mosaic, workspace: Workspace, open_asset: Callable[[Path], Grid]) -> Site:
    """A terrain before its first step."""
    space = Space.of([layer.grid for layer in mosaic.layers], mosaic.crs)
    grids = [EditedGrid(layer.grid, View.of(layer.grid, space)) for layer in mosaic.layers]
    boxes = [grid.view.box(grid.extent) for grid in grids if not grid.extent.empty]
    return Site(mosaic, Ground(grids), _around([NOWHERE, *boxes]), workspace, open_asset)


def lay_steps(site: Site, tools: Sequence[Tool], faults: Faults) -> Site:
    """A new site with these steps after its own. A faulty step is left out."""
    numbered = dict(enumerate(tools, len(site.steps)))
    regions: dict[int, Region] = {}
    for index, tool in numbered.items():
        with faults.at("steps", index, "target"):
            regions[index] = tool.target.locate(site.space, site.workspace.inputs)
    sculpting = {index: region for index, region in regions.items() if numbered[index].kind == "height"}
    mosaic, arrivals = _add_chunks(site.mosaic, sculpting, site.workspace, faults)
    grids = [grid.continued(layer.grid) for grid, layer in zip(site.ground.grids, mosaic.layers, strict=True)]
    site = replace(
        site,
        mosaic=mosaic,
        ground=Ground(grids),
        steps=site.steps[:],
        holes=site.holes[:],
        zones=site.zones[:],
    )
    for index, region in regions.items():
        for window in arrivals.get(index, ()):
            grids[0].add_chunk(index, window)
            site.box = _around([site.box, grids[0].view.box(window)])
        with faults.at("steps", index):
            step = _prepare(index, numbered[index], region, site)
            if not site.ground.is_reached(step):
                site.workspace.warn(f"{faults.where(('steps', index))}: {_why_idle(step, site)}")
            site.steps.append(step)
            for grid in grids if step.effect else ():
                grid.add_step(step)
    return site


def miss(terrain: Box) -> str:
    if terrain == NOWHERE:
        return "misses the terrain, which has no chunks yet; a height tool with a bounded target creates them"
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


def _why_idle(step: Step, site: Site) -> str:
    if step.region.box and step.tool.sampled and site.box.holds(*map(np.array, step.box.centre)):
        spacing = site.ground.spacing(step.box)
        return f"misses the terrain: its target holds no sample (they are {spacing:.3g} m apart)"
    return miss(site.box)


def _around(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return Box(min(x0), min(y0), max(x1), max(y1))
