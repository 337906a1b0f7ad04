"""Heights that a recipe gives above sea level, on a terrain whose heights are ellipsoidal."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.sources.datum import Geoid


@dataclass(frozen=True)
class SeaLevel:
    """A geoid, looked up in an asset's coordinates."""

    geoid: Geoid
    crs: str | None

    @property
    def key(self) -> str:
        return self.geoid.key

    def at(self, x: Floats, y: Floats) -> Floats:
        """Return the ellipsoidal height of sea level; 0 outside the geoid. The arrays broadcast."""
        x, y = np.broadcast_arrays(x, y)
        return np.nan_to_num(self.geoid.at(x.ravel(), y.ravel(), self.crs)).reshape(x.shape)
