"""The two tilings, local and globe, behind one interface."""

from cook.tiling.base import QUANT_MAX, SIDES, STEPS_THAT_FIT, WGS84, Rect, TileId, Tiling
from cook.tiling.globe import Globe
from cook.tiling.local import Local

__all__ = ["QUANT_MAX", "SIDES", "STEPS_THAT_FIT", "WGS84", "Globe", "Local", "Rect", "TileId", "Tiling"]
