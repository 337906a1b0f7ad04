"""What an engine scatters trees by: measures of a source's finished ground, at any point."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.edited import EditedGrid
from cook.editing.measures import Flow, Sediment
from cook.editing.patch import HeightPatch
from cook.editing.segments import nearest_on
from cook.errors import InputError
from cook.geometry import polygons_of, ring_segments
from cook.runtime.asset_ground import AssetGround
from cook.runtime.ground import GroundModel
from cook.sources.grid import Window
from cook.sources.sampling import sample
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import Workspace
from formats.text import show

UNITS = {
    "flow": "square metres",
    "sediment": "metres",
    "slope": "degrees",
    "curvature": "degrees",
    "water": "0 or 1",
    "distance": "metres",
}

_REACH = 2  # Samples to each side over which curvature is measured, as in a step's mask.
_CANDIDATES = 4  # Pieces of the beds' outlines that are tried for the nearest.

Mask = Callable[[Floats, Floats], Floats]


def open_mask(name: str, ground: GroundModel, path: Path, workspace: Workspace) -> Mask:
    """One of the `UNITS`, as a function of points in the frame. It gives NaN where there is no ground."""
    if name not in UNITS:
        raise InputError(f"--mask: expected {', '.join(UNITS)}, found {show(name)}")
    if not isinstance(ground, AssetGround):
        raise InputError(f"{path}: is cooked, and masks are measured on the samples; name its source")
    terrain = ground.terrain
    try:
        measure = _measure(name, terrain, workspace)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

    def at(x: Floats, y: Floats) -> Floats:
        values = ground.heights(x, y)
        known = ~np.isnan(values)
        if known.any():
            values[known] = measure(*terrain.to_own(x[known], y[known]), values[known])
        return values

    return at


def _measure(name: str, terrain: Terrain, workspace: Workspace) -> Callable[[Floats, Floats, Floats], Floats]:
    """A function of points in the asset's own coordinates, and of their heights."""
    asset = terrain.asset
    if name == "water":
        return asset.water.mask if asset.water else lambda x, y, _: np.zeros(x.size)  # type: ignore[return-value]
    if name == "distance":
        return _distance_from_beds(terrain)
    grids: list[EditedGrid] = [layer.grid for layer in asset.layers]  # type: ignore[misc]
    of_patch: Callable[[HeightPatch], Floats]
    if name == "flow":
        box = Rect(*terrain.own_box(terrain.box))
        of_patch = Flow.of(len(asset.steps), grids, workspace.store, workspace.warn, box).at
    elif name == "sediment":
        of_patch = Sediment.of(asset.steps, grids).at
    else:
        of_patch = HeightPatch.slope if name == "slope" else lambda patch: patch.bend(_REACH, _REACH)

    def read(grid: EditedGrid, window: Window) -> Floats:
        held = window.grown(_REACH, _REACH)
        patch = HeightPatch.of(grid.view, window, held, grid.read(held))
        return np.where(np.isnan(patch.heights), np.nan, of_patch(patch))

    def interpolate(x: Floats, y: Floats, _: Floats) -> Floats:
        found = np.full(x.size, np.nan)
        for grid in grids:
            if (missing := np.isnan(found)).any():
                found[missing] = sample(grid, *grid.view.index(x[missing], y[missing]), partial(read, grid))
        return found

    return interpolate


def _distance_from_beds(terrain: Terrain) -> Callable[[Floats, Floats, Floats], Floats]:
    from scipy.spatial import KDTree

    if terrain.beds is None or (area := terrain.beds.area).is_empty:
        raise InputError("has no corridor, river or lake to measure the distance from")
    space = terrain.beds.ground.space
    scale = np.array(space.scale(area.centroid.y))
    start, end, _ = ring_segments(
        polygons_of(shapely.segmentize(area, terrain.coarsest_spacing / scale.max()))
    )
    middles = KDTree((start + end) / 2 * scale)

    def distance(x: Floats, y: Floats, _: Floats) -> Floats:
        near = middles.query(np.column_stack([x, y]) * scale, min(_CANDIDATES, len(start)))[1].T
        metres = nearest_on(x, y, start[near], end[near], space)[0].min(axis=0)
        return np.where(shapely.intersects_xy(area, x, y), 0, metres)

    shapely.prepare(area)
    return distance
