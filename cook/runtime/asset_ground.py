"""The ground of an asset, straight from its samples with the recipe applied."""

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.runtime.frame import Frame
from cook.runtime.ground import SampledGround, layer_table
from cook.surface.bed_paint import exact_materials_at
from cook.surface.decks import decks_in_frame
from cook.surface.materials import weights_at
from cook.surface.terrain import Terrain

_STRIDE = 0.25  # Cells between the samples of a ray.
_BOUNDARY_TOLERANCE = 1e-3  # In cells. The boundary of a reprojected grid is only this accurate.


class AssetGround(SampledGround):
    """Interpolates bilinearly between samples; on a road bed, gives the road's exact height."""

    def __init__(self, terrain: Terrain) -> None:
        self.terrain = terrain
        self.frame, self.box = Frame.of(terrain.placement), terrain.box
        width, height = np.min([view.cell for view in terrain.views], axis=0)
        self.stride = (_STRIDE * width, _STRIDE * height)
        self._tolerance = _BOUNDARY_TOLERANCE * min(width, height)
        asset = terrain.asset
        self.decks = decks_in_frame(terrain)
        self.painted = asset.paint is not None
        fields = asset.document.fields if asset.document else {}
        self.layers = layer_table({**fields, "layers": asset.paint and [*map(dict, asset.paint.layers)]})

    def heights(self, x: Floats, y: Floats) -> Floats:
        terrain = self.terrain
        heights = terrain.heights(x, y)
        beside = np.flatnonzero(~np.isnan(heights))
        beside = beside[~shapely.intersects_xy(terrain.ground, x[beside], y[beside])]
        heights[
            beside[~shapely.dwithin(terrain.ground, shapely.points(x[beside], y[beside]), self._tolerance)]
        ] = np.nan
        beds = terrain.bed_heights(x, y, 0.0)
        return np.where(np.isnan(beds) | np.isnan(heights), heights, beds)

    def materials(self, x: Floats, y: Floats) -> Ints:
        return np.where(
            np.isnan(self.heights(x, y)), -1, exact_materials_at(self.terrain, x, y).astype(np.int64)
        )

    def weights(self, layer: int, x: Floats, y: Floats) -> Floats:
        """A layer's weight, from 0 to 255."""
        return weights_at(self.terrain, x, y)[layer]
