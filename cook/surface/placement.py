"""Where an asset goes: on the globe, or in a flat frame."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cook.errors import InputError
from cook.sources.crs import convert, system_of, unpinned
from cook.sources.datum_shift import pin_frame
from cook.sources.frames import true_to_scale
from cook.sources.grid import Grid

if TYPE_CHECKING:
    from cook.editing.asset import Asset


@dataclass(frozen=True)
class Placement:
    """All that maps an asset's own coordinates to a tiling's frame. layer.json records it."""

    tiling: str = "local"
    anchor: tuple[float, float] | None = None  # Longitude and latitude of a game terrain's centre.
    crs: str | None = None  # The frame of a DEM in a local tiling...
    origin: tuple[float, float] = (0.0, 0.0)  # ...and the easting and northing of its zero, in that CRS.
    alone: bool = False  # On the globe: whether there is no ground outside the data.

    @classmethod
    def of(cls, asset: "Asset") -> "Placement":
        """The placement that the asset's recipe asks for."""
        tiles = asset.recipe.tiles
        tiling = tiles.tiling_for(asset.crs)
        alone = tiling == "globe" and tiles.base == "none" and tiles.format == "3d-tiles"
        if asset.crs is None:
            if tiles.crs is not None or tiles.origin is not None:
                raise InputError(f"{asset.name}: tiles.crs and tiles.origin need a georeferenced source")
            if tiling == "globe" and tiles.anchor is None:
                raise InputError(
                    f"{asset.name}: has no place on the globe; give it one with --anchor LON,LAT"
                )
            return cls(tiling, anchor=tiles.anchor if tiling == "globe" else None, alone=alone)
        if tiles.anchor is not None:
            raise InputError(f"{asset.name}: is georeferenced, so it takes no anchor")
        if tiling == "globe":
            return cls(tiling, alone=alone)
        own, origin = unpinned(asset.crs), tiles.origin or (0.0, 0.0)
        crs = tiles.crs or true_to_scale(own, [layer.grid for layer in asset.layers])
        if tiles.origin and not tiles.crs and not system_of(own).geographic:  # It is in the source's CRS.
            x, y = convert(np.array(origin[0]), np.array(origin[1]), own, crs)
            origin = float(x), float(y)
        return cls(tiling, crs=crs, origin=origin)

    @classmethod
    def from_json(cls, tiling: str, record: dict[str, Any]) -> "Placement":
        """The inverse of `to_json`; `tiling` is "local" or "globe"."""
        anchor, origin = record.get("anchor"), record.get("origin", (0.0, 0.0))
        anchor, origin = anchor and (anchor[0], anchor[1]), (origin[0], origin[1])
        return cls(tiling, anchor, record.get("crs"), origin, bool(record.get("alone")))

    def pinned_for(self, grids: list[Grid]) -> "Placement":
        """With one datum shift chosen for the frame's CRS, to suit where `grids` lie."""
        return replace(self, crs=self.crs and pin_frame(self.crs, grids))

    def to_json(self) -> dict[str, Any]:
        if self.crs:
            return {"crs": self.crs, "origin": list(self.origin)}
        record = {"anchor": self.anchor and list(self.anchor), "alone": self.alone}
        return {key: value for key, value in record.items() if value}
