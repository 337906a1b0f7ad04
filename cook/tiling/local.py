"""A flat tiling in metres, for game engines."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.tiling.base import Rect, Tiling


@dataclass(frozen=True)
class Local(Tiling):
    """One root at the south-west of `bounds`. For a game terrain, east is x and north is −z."""

    name = "local"
    suffix = ".qm"
    crs = None
    ellipsoid = None
    bounds: Rect
    root_size: tuple[float, float]

    def metres(self, y: Floats | float) -> tuple[Floats, Floats]:
        one = np.ones(np.shape(y))
        return one, one

    def to_space(self, x: Floats, y: Floats, height: Floats) -> Floats:
        return np.stack([x, y, height], axis=-1)

    def to_normals(self, x: Floats, y: Floats, slope_east: Floats, slope_north: Floats) -> Floats:
        up = 1 / np.sqrt(1 + slope_east**2 + slope_north**2)
        return np.stack([-slope_east * up, -slope_north * up, up], axis=-1)
