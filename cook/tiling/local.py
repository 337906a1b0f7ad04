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

    def longitude(self, x: Floats) -> tuple[Floats, Floats]:
        """Space has the axes of the north pole, as approached along 90° W."""
        return np.full_like(x, -1), np.zeros_like(x)

    def latitude(self, y: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(y), np.zeros_like(y)
