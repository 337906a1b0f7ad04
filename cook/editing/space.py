"""An asset's coordinate system: metres per unit, and the position of each grid in it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats
from cook.errors import InputError
from cook.geometry import nearest_turn
from cook.sources.crs import describe, middle_of, parse, system_of, transformer
from cook.sources.grid import GeoTransform, Grid, Window
from cook.tiling import WGS84, Rect
from cook.tiling.base import FARTHEST
from cook.workspace import digest

TOUCH = 1e-4  # Metres within which a point counts as on a border: decimal degrees are rarely exact.


EVERYWHERE = Rect(-FARTHEST, -FARTHEST, FARTHEST, FARTHEST)
NOWHERE = Rect(FARTHEST, FARTHEST, -FARTHEST, -FARTHEST)


@dataclass(frozen=True)
class Space:
    """The asset's coordinates: x, y in `crs`, or x, z in metres for a game terrain, which has none."""

    crs: str | None = None
    middle: float = field(default=0.0, repr=False)  # Longitudes are turned to lie within 180° of this x.

    @classmethod
    def of(cls, grids: Sequence[Grid], crs: str | None) -> "Space":
        """The coordinates of an asset, one of whose grids is in `crs`."""
        own = next((grid for grid in grids if grid.transform.crs == crs), grids[0])
        return cls(crs, middle_of(own.transform, own.extent)[0])

    @property
    def turn(self) -> float:
        """Units of x in a full circle if x is a longitude; else 0."""
        return system_of(self.crs).turn if self.crs else 0.0

    def scale(self, y: Any) -> tuple[Any, Any]:
        """Metres in one unit of x and of y, at points with this y."""
        table = self.crs and _scales(self.crs)
        if not table:
            unit = system_of(self.crs).unit if self.crs else 1.0
            return unit, unit
        return np.interp(y, table[0], table[1]), np.interp(y, table[0], table[2])

    def grow(self, boxes: Floats, metres: Any) -> Floats:
        """Boxes, as rows, that hold every point within `metres` of `boxes`."""
        x0, y0, x1, y1 = boxes.T
        metres = metres + TOUCH
        dx = dy = 0.0
        for _ in range(2):  # The scale is least at the far side of the margin.
            (kx0, ky0), (kx1, ky1) = self.scale(y0 - dy), self.scale(y1 + dy)
            margin = metres * 1.02 if self.crs else metres
            dx, dy = margin / np.minimum(kx0, kx1), margin / np.minimum(ky0, ky1)
        return np.stack([x0 - dx, y0 - dy, x1 + dx, y1 + dy], axis=-1)

    def grown(self, box: Rect, metres: float) -> Rect:
        if self.crs:
            return Rect(*self.grow(np.array(box), metres).tolist())
        margin = float(metres) + TOUCH  # As `grow`, without numpy's overhead: each page's key calls this.
        return Rect(box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin)

    def buffer(self, geometries: Any, metres: Any) -> Any:
        """For each of an array of geometries, the area within `metres` of it."""
        bounds = shapely.bounds(geometries)
        scales = np.empty((len(bounds), 2))
        scales[:, 0], scales[:, 1] = self.scale((bounds[:, 1] + bounds[:, 3]) / 2)
        return _scaled(shapely.buffer(_scaled(geometries, scales), metres, quad_segs=16), 1 / scales)

    def adopt(self, x: Floats, y: Floats, crs: str | None) -> tuple[Floats, Floats]:
        """Convert points from `crs` to these coordinates; NaN for those that cannot be converted."""
        if crs is None or self.crs is None:
            return x, y
        x, y = np.broadcast_arrays(x, y)
        if crs != self.crs:
            both = np.reshape(transformer(crs, self.crs).transform(x.ravel(), y.ravel()), (2, *x.shape))
            x, y = np.where(np.isfinite(both).all(axis=0), both, np.nan)
        return nearest_turn(x, self.middle, self.turn) if self.turn else x, y

    def turns_to_middle(self, x: Any) -> Any:
        """What to add to a longitude to bring it nearest the terrain; 0 for other coordinates."""
        return self.turn * np.round((self.middle - x) / self.turn) if self.turn else 0.0


@dataclass(frozen=True)
class GridView:
    """Converts between one grid's indices and the asset's coordinates."""

    transform: GeoTransform
    space: Space
    spacing: tuple[float, float] = field(repr=False)
    middle: float = field(repr=False)  # The x of the grid's centre, in its own CRS.

    @classmethod
    def of(cls, grid: Grid, space: Space) -> "GridView":
        return cls(grid.transform, space, grid.spacing, middle_of(grid.transform, grid.extent)[0])

    @functools.cached_property
    def key(self) -> str:
        return digest(self)

    @functools.cached_property
    def _shift(self) -> float:
        return float(self.space.turns_to_middle(self.middle))

    @functools.cached_property
    def native(self) -> bool:
        return self.transform.crs == self.space.crs

    def position(self, column: Floats, row: Floats) -> tuple[Floats, Floats]:
        x, y = self.transform.position(column, row)
        return (x + self._shift, y) if self.native else self.space.adopt(x, y, self.transform.crs)

    def index(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        if self.native:
            return self.transform.index(x - self._shift, y)
        return self.transform.index(*Space(self.transform.crs, self.middle).adopt(x, y, self.space.crs))

    def box(self, window: Window) -> Rect:
        """A box that holds the window's samples."""
        columns, rows = (window.left, window.right - 1), (window.top, window.bottom - 1)
        if self.native:
            return _image_of(Rect(columns[0], rows[0], columns[1], rows[1]), self.position)
        x, y = self.position(*Rect(columns[0], rows[0], columns[1], rows[1]).probes())
        if np.isnan(x).any():
            return EVERYWHERE
        return _with_bulge(Rect.around(x, y))

    def window(self, box: Rect) -> Window:
        """A window that holds the samples in the box; the least such, if the grid is upright and `native`."""
        if self.native:
            found = _image_of(box, self.index)
        else:
            found = _with_bulge(Rect.around(*self.index(*box.probes())))
        if not all(abs(index) < FARTHEST for index in found):
            found = EVERYWHERE
        left, top, right, bottom = found
        return Window(math.ceil(top), math.floor(bottom) + 1, math.ceil(left), math.floor(right) + 1)


def indices(window: Window) -> tuple[Floats, Floats]:
    """A window's columns as a row, and its rows as a column."""
    rows = np.arange(window.top, window.bottom, dtype=float)
    return np.arange(window.left, window.right, dtype=float), rows[:, None]


def known_crs(name: str) -> str:
    """Return the canonical spelling of a CRS that a user named."""
    if system := describe(name):
        return system.crs
    raise InputError(f"unknown CRS {name[:80]!r}; expected one such as EPSG:32632")


def _image_of(box: Rect, affine: Callable[[Any, Any], tuple[Any, Any]]) -> Rect:
    """The bounds of a box's corners under an affine map."""
    x0, y0, x1, y1 = box
    xs, ys = zip(affine(x0, y0), affine(x1, y0), affine(x0, y1), affine(x1, y1), strict=True)
    return Rect(float(min(xs)), float(min(ys)), float(max(xs)), float(max(ys)))


def _with_bulge(box: Rect) -> Rect:
    """Grow a box made from `probes`, whose sides may curve between the sampled points."""
    margin = max(box.width, box.height) / 64
    return box.grown(margin, margin)


def _scaled(geometries: Any, scales: Floats) -> Any:
    points, owner = shapely.get_coordinates(geometries, return_index=True)
    return shapely.set_coordinates(np.array(geometries, dtype=object), points * scales[owner])


@functools.cache
def _scales(crs: str) -> tuple[Floats, Floats, Floats] | None:
    """Return a table of y and the metres per unit of x and of y; None where the scale is constant.

    A projection's units count as true lengths, as in surveying, except for Mercator.
    """
    system, latitude = system_of(crs), np.radians(np.linspace(-89.99, 89.99, 3601))
    eccentricity = WGS84.eccentricity_squared if system.on_earth else 0
    squash = 1 - eccentricity * np.sin(latitude) ** 2
    east, north = np.cos(latitude) / np.sqrt(squash), (1 - eccentricity) / squash**1.5  # In equatorial radii.
    if system.geographic:
        return latitude * system.turn / math.tau, east * system.unit, north * system.unit
    import pyproj

    projection = pyproj.Proj(parse(crs))
    method = getattr(projection.crs.coordinate_operation, "method_name", "")
    if not method.startswith(("Mercator", "Popular Visualisation")):
        return None
    step, radius, degrees = 1e-6, parse(crs).get_geod().a, np.degrees(latitude)
    x, y = projection(np.zeros_like(degrees), degrees)
    next_x, next_y = projection(np.degrees(step + 0 * degrees), degrees + np.degrees(step))
    return y, radius * east * step / (next_x - x), radius * north * step / (next_y - y)
