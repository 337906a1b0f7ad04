"""The two tilings, local and globe, behind one interface."""

from cook.tiling.base import LATTICE, SIDES, Rect, TileId, Tiling
from cook.tiling.globe import Globe
from cook.tiling.local import Local

__all__ = ["LATTICE", "SIDES", "Globe", "Local", "Rect", "TileId", "Tiling"]
