"""Converts heights between sea level and the ellipsoid, in an asset's coordinates."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.sources.geoid import Geoid


@dataclass(frozen=True)
class SeaLevel:
    """A geoid, looked up in an asset's coordinates."""

    geoid: Geoid
    crs: str | None
    sign: float = 1.0  # With −1 it gives the height of the ellipsoid above sea level.

    @property
    def key(self) -> str:
        return f"{self.sign:+g}{self.geoid.key}"

    def at(self, x: Floats, y: Floats) -> Floats:
        """Return the ellipsoidal height of sea level, or 0 off the Earth. The arrays broadcast."""
        if x.shape != y.shape:
            x, y = np.broadcast_arrays(x, y)
        heights = self.geoid.at(x.ravel(), y.ravel(), self.crs)
        heights[np.isnan(heights)] = 0
        return self.sign * heights.reshape(x.shape)
