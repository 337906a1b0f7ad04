"""A terrain's ground in metres above sea level, as web maps and GIS expect it."""

import numpy as np

from cook.arrays import Floats
from cook.editing.asset import Asset
from cook.errors import InputError
from cook.sources.crs import WGS84
from cook.sources.geoid import Geoid
from cook.surface.areas import covers
from cook.surface.placement import Placement
from cook.surface.terrain import PIECE, Terrain
from cook.tiling import Rect


def on_the_globe(asset: Asset) -> Terrain:
    """The asset in longitude and latitude, whatever tiling its recipe chooses for meshes."""
    anchor = asset.recipe.tiles.anchor
    if asset.crs is None and anchor is None:
        raise InputError(f"{asset.name}: has no position on a map; give it one with --anchor LON,LAT")
    return Terrain(asset, Placement("globe", None if asset.crs else anchor))


def geoids(asset: Asset) -> list[Geoid]:
    """The geoids to take off an asset's heights: those that its sources name, the winner's first."""
    if not asset.vertical.is_ellipsoidal:
        return []
    sheets = (sheet for layer in asset.layers if layer.stack for sheet in layer.stack.sheets)
    found = [*(getattr(sheet.datum, "geoid", None) for sheet in sheets), asset.vertical.geoid]
    return list({geoid.key: geoid for geoid in found if geoid}.values())


class SeaLevelGround:
    """The ground of a terrain on the globe, less its geoid.

    The geoid is taken off after blends and steps, so this is the same surface that meshes have.
    """

    def __init__(self, terrain: Terrain) -> None:
        self.terrain, self.geoids = terrain, geoids(terrain.asset)

    def heights(self, x: Floats, y: Floats) -> Floats:
        """Heights on a grid, from its longitudes as a row and its latitudes as a column. NaN off the data."""
        terrain, rect = self.terrain, Rect(x.min(), y.min(), x.max(), y.max())
        xs, ys = np.broadcast_arrays(x, y)
        if terrain.cost(rect) <= PIECE:
            heights = terrain.patch(rect).heights(x, y)
        else:
            heights = terrain.heights(xs.ravel(), ys.ravel()).reshape(xs.shape)
        if terrain.kept is not None and not covers(terrain.kept, rect):
            heights = terrain.clipped(heights, xs, ys)
        if terrain.beds or self.geoids:
            known = ~np.isnan(heights)
            xs, ys = xs[known], ys[known]
            beds = terrain.bed_heights(xs, ys, 0.0)
            heights[known] = np.where(np.isnan(beds), heights[known], beds) - self.undulation(xs, ys)
        return heights

    def undulation(self, x: Floats, y: Floats) -> Floats:
        """Sea level's height above the ellipsoid, by the first geoid that covers each point; else 0."""
        undulation = np.full(x.shape, np.nan)
        for geoid in self.geoids:
            if (unknown := np.isnan(undulation)).any():
                undulation[unknown] = geoid.at(x[unknown], y[unknown], WGS84)
        return np.nan_to_num(undulation)
