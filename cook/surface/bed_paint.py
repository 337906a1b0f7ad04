"""Paint along beds, at the beds' own edges and not the samples'. Points are in a tiling's frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bytes, Floats
from cook.editing.paint.painted import Paint
from cook.editing.paint.step import PaintStep
from cook.geometry import multipolygon_of
from cook.surface.materials import cells_across, materials_at, weights_at
from cook.surface.terrain import Terrain
from cook.tiling import Rect


def exact_materials_at(terrain: Terrain, x: Floats, y: Floats) -> Bytes:
    """Return `materials_at`, except that paint along a bed ends at the bed's edge."""
    if terrain.paint is None or not terrain.paint.has_bed_paint:
        return materials_at(terrain, x, y)
    materials = np.empty(x.size, np.uint8)
    for paint, points in terrain.paint.exact_variants(*terrain.to_own(x, y)):
        materials[points] = materials_at(_painted(terrain, paint), x[points], y[points])
    return materials


def exact_weights_at(terrain: Terrain, x: Floats, y: Floats) -> Floats:
    """Return a painted terrain's `weights_at`, except that paint along a bed ends at the bed's edge."""
    assert terrain.paint is not None
    weights = np.empty((len(terrain.paint.layers), x.size))
    for paint, points in terrain.paint.exact_variants(*terrain.to_own(x, y), shoulder=0):
        weights[:, points] = weights_at(_painted(terrain, paint), x[points], y[points])
    return weights


def painted_beds(terrain: Terrain, rect: Rect) -> Iterator[tuple[int, Any]]:
    """Yield the layer of each `along` step, and the polygons in `rect` where it is the material.

    The polygons are in whole u and v. A later step's lie on top. `rect` must be few cells across.
    """
    assert terrain.paint is not None
    for step in terrain.paint.sharp_steps:
        assert step.along
        if area := _painted_part(terrain, rect, step.layer, step.along.area, step):
            yield step.layer, area


def paved_areas(terrain: Terrain, rect: Rect) -> dict[int, Any]:
    """By layer, the polygons in `rect` where its paving shows, as `painted_beds` gives them."""
    areas: dict[int, Any] = {}
    for paving in terrain.asset.pavings.areas:
        if area := _painted_part(terrain, rect, *paving):
            areas = {layer: under - area for layer, under in areas.items()} | {
                paving.layer: shapely.union_all([areas.get(paving.layer), area])
            }
    return areas


def has_few_cells(terrain: Terrain, rect: Rect) -> bool:
    """Whether a tile is on one of the two finest levels, which keep the edges of paint along beds."""
    return min(cells_across(terrain, rect)) <= 2 * terrain.tile_cells


def _painted_part(terrain: Terrain, rect: Rect, layer: int, area: Any, step: PaintStep | None) -> Any:
    """An area of the asset's in `rect`, in whole u and v, less the cells where other paint replaces `layer`.

    Without the `step` that painted it, those are the cells where none of the layer is left.
    """
    assert terrain.paint is not None
    if not (area := multipolygon_of(shapely.intersection(area, shapely.box(*terrain.own_box(rect))))):
        return None
    area = shapely.intersection(terrain.in_frame(area), shapely.box(*rect))
    if terrain.tiling.is_globe:  # Its mesh goes on beyond the data.
        area = shapely.intersection(area, terrain.ground)
    across, down = cells_across(terrain, rect)
    x, y = np.linspace(rect.west, rect.east, across + 1), np.linspace(rect.south, rect.north, down + 1)
    cells = shapely.box(x[:-1], y[:-1, None], x[1:], y[1:, None]).ravel()
    shapely.prepare(area)
    cells = cells[shapely.intersects(area, cells)]
    x, y = shapely.get_coordinates(shapely.centroid(cells)).T
    if step:
        replaced = materials_at(_painted(terrain, terrain.paint.on_bed(step)), x, y) != layer
    else:
        replaced = weights_at(terrain, x, y)[layer] == 0
    area = shapely.difference(area, shapely.union_all(cells[replaced]))
    area = shapely.transform(multipolygon_of(area), lambda xy: np.column_stack(rect.to_uv(*xy.T)))
    return shapely.normalize(multipolygon_of(shapely.set_precision(shapely.make_valid(area), 1)))


def _painted(terrain: Terrain, paint: Paint) -> Terrain:
    """Return the terrain with other paint. `copy.copy` would prepare its areas again."""
    other = object.__new__(Terrain)
    vars(other).update(vars(terrain), paint=paint)
    return other
