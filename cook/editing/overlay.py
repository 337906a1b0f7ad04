"""A second heightmap or raster positioned over the terrain: a stamp, or a water mask."""

import glob
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Floats
from cook.editing.space import TOUCH, GridView, Space
from cook.errors import InputError
from cook.sources.datum import Vertical
from cook.sources.grid import GeoTransform, Grid
from cook.sources.mosaic import open_mosaic
from cook.sources.sampling import interpolate, sample
from cook.sources.settings import SourceGroup
from cook.tiling import Rect
from cook.workspace import Workspace, digest


def open_grid(path: Path, workspace: Workspace, open_asset: Callable[[Path], Grid], **settings: Any) -> Grid:
    """One file or asset, read with the settings of a source group."""
    group = SourceGroup(files=(glob.escape(str(path)),), **settings)
    mosaic = open_mosaic([group], workspace, lambda other: (open_asset(other), Vertical(), {}))
    return only_grid([layer.grid for layer in mosaic.layers], path)


def only_grid(grids: list[Grid], path: Path) -> Grid:
    if len(grids) > 1:
        raise InputError(
            f"{path}: is a mosaic of unlike grids; make it one with `cook bake`, or list its sources"
        )
    return grids[0]


@dataclass(frozen=True)
class Overlay:
    """A grid, and the geotransform that positions it in the asset's coordinates."""

    grid: Grid
    view: GridView

    @classmethod
    def in_place(cls, grid: Grid, space: Space) -> "Overlay":
        """Position a georeferenced grid by its own geotransform."""
        return cls(grid, GridView.of(grid, space))

    @classmethod
    def fitted(
        cls,
        grid: Grid,
        space: Space,
        centre: tuple[float, float],
        size: tuple[float, float],
        degrees: float = 0,
    ) -> "Overlay":
        """Position any grid north up and `size` metres across, then rotate it anticlockwise by `degrees`."""
        top, bottom, left, right = grid.extent
        own = grid.transform
        kx, ky = space.scale(centre[1])
        east = math.copysign(size[0] / (right - left - 1), own.across[0])  # Metres from column to column.
        north = math.copysign(size[1] / (bottom - top - 1), own.down[1] if own.crs else -own.down[1])
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        if not space.crs:
            ky = -ky  # A game terrain's z runs south.
        across = float(east * cos / kx), float(east * sin / ky)
        down = float(-north * sin / kx), float(north * cos / ky)
        column, row = (left + right - 1) / 2, (top + bottom - 1) / 2
        x, y = (middle - column * a - row * d for middle, a, d in zip(centre, across, down, strict=True))
        transform = GeoTransform((x, y), across, down, space.crs)
        return cls(grid, GridView(transform, space, grid.spacing, centre[0]))

    @property
    def box(self) -> Rect:
        return self.view.box(self.grid.extent)

    def at(self, x: Floats, y: Floats, *, cubic: bool = False) -> Floats:
        """Bilinear or cubic values; NaN off the grid."""
        return interpolate(self.grid.read, self.grid.extent, *self.view.index(x, y), cubic=cubic)

    def nearest(self, x: Floats, y: Floats) -> Floats:
        """The value of the nearest sample; NaN off the grid."""
        column, row = self.view.index(x, y)
        return sample(self.grid, np.round(column), np.round(row))

    def digest(self, box: Rect, *, cubic: bool = False) -> str | None:
        """A content hash of the values within `box`; None if there are none."""
        window = self.view.window(box).grown(1, 1).clipped(self.grid.extent)
        if window.empty:
            return None
        return digest(self.view.key, self.grid.digest(window.grown(cubic, cubic).clipped(self.grid.extent)))


def size_of(box: Rect, space: Space) -> tuple[float, float]:
    """Metres across a box, through its centre."""
    kx, ky = space.scale(box.centre[1])
    return max(float(box.width * kx), TOUCH), max(float(box.height * ky), TOUCH)
