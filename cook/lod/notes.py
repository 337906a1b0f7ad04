"""Notes on steps in the ground that the user may not have meant: between sources, and at the data's edge."""

from collections.abc import Iterator

import numpy as np
import shapely

from cook.arrays import Floats
from cook.lod.context import BuildContext
from cook.lod.pyramid import Pyramid
from cook.surface.patch import Patch
from cook.surface.terrain import Terrain
from cook.surface.view import Views

_WALL_PROBES = 256  # Along the boundaries of all the sources together.
_MAX_SOURCES = 16  # That are probed.
_FAR_ABOVE = 10  # Times the bound of the source on top.
_EDGE_PROBES = 32
_PLATEAU = 200.0  # Metres.
_MISFIT = 15.0  # Metres. More than a world DEM is commonly off by.


def describe_ground(context: BuildContext, pyramid: Pyramid) -> Iterator[str]:
    yield from _describe_walls(pyramid)
    yield from _describe_misfit(context) if context.base else _describe_plateau(context.terrain)


def _describe_walls(pyramid: Pyramid) -> Iterator[str]:
    """A note for each source that ends far above or below the source under it."""
    terrain = pyramid.terrain
    upper = [index for index, source in enumerate(pyramid.sources[:-1]) if not source.area.is_empty]
    probed = upper[:: len(upper) // _MAX_SOURCES + 1]
    for index in probed:
        source = pyramid.sources[index]
        x, y = _points_around(source.area, _WALL_PROBES // len(probed))
        walls = _wall_heights(terrain, index, x, y)
        worst = walls.argmax()
        if walls[worst] > _FAR_ABOVE * source.max_error:
            yield (
                f"{terrain.asset.layers[index].name} meets the source under it in a wall "
                f"{walls[worst]:.3g} m high at {terrain.describe(x[worst], y[worst])}; "
                "`blend` in its [[source]], in metres, fades one into the other"
            )


def _wall_heights(terrain: Terrain, index: int, x: Floats, y: Floats) -> Floats:
    """How far a source is from those under it, at each point; 0 unless it wins over one there."""
    upper, lower = Views(terrain.views[index : index + 1]), Views(terrain.views[index + 1 :])
    walls = np.zeros(x.size)
    for rect, chosen in terrain.clusters(x, y):
        points = x[chosen], y[chosen]
        top = Patch(upper, None, rect).heights(*points)
        under = Patch(lower, None, rect).heights(*points)
        _, winner = terrain.surface(*points)
        walls[chosen] = np.where(winner == index, np.abs(top - under), 0)
    return np.nan_to_num(walls)


def _describe_plateau(terrain: Terrain) -> Iterator[str]:
    """A note if the whole edge of the data is far above the default base."""
    tiles, box = terrain.asset.recipe.tiles, terrain.box
    if not terrain.has_falloff or "base_height" in tiles.model_fields_set or box.width >= 359:
        return
    x, y = _points_around(terrain.ground, _EDGE_PROBES)
    sea = terrain.asset.base_datum.at(x, y) if terrain.asset.base_datum else 0
    lowest = np.fmin.reduce(terrain.heights(x, y) - sea)
    if lowest > _PLATEAU:
        yield (
            f"the edge of the data is about {lowest:,.0f} m or more above the ground around it, so it stands "
            f"on a plateau; `tiles.base_height = {lowest:.0f}` raises that ground"
        )


def _describe_misfit(context: BuildContext) -> Iterator[str]:
    """A note if most of the data's edge is well above or below the base, as when their datums differ."""
    rises = context.falloff.boundary.segments[..., 2]
    if rises.size and abs(rise := float(np.median(rises))) > _MISFIT:
        yield (
            f"the edge of the data is typically {abs(rise):,.0f} m {'above' if rise > 0 else 'below'} "
            "tiles.base, whose heights are taken as ellipsoidal; check that their datums agree"
        )


def _points_around(area: shapely.Geometry, count: int) -> Floats:
    """The x and y of points that are evenly spaced along an area's boundary."""
    shares = np.linspace(0, 1, count, endpoint=False)
    return shapely.get_coordinates(shapely.line_interpolate_point(area.boundary, shares, normalized=True)).T
