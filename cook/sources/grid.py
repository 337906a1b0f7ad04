"""The interface of every source of heights: a regular grid that is read by window."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from cook.arrays import Array, Floats
from cook.lazy import lazy
from cook.workspace import digest

if TYPE_CHECKING:
    import shapely


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded. Indices may be negative."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def empty(self) -> bool:
        return self.bottom <= self.top or self.right <= self.left

    def grown(self, rows: int, columns: int) -> "Window":
        return Window(self.top - rows, self.bottom + rows, self.left - columns, self.right + columns)

    def clipped(self, other: "Window") -> "Window":
        """The part shared with `other`; it may be `empty`."""
        top, bottom, left, right = self
        return Window(  # `max` and `min` take twice as long, and a tile clips dozens of windows.
            top if top > other.top else other.top,
            bottom if bottom < other.bottom else other.bottom,
            left if left > other.left else other.left,
            right if right < other.right else other.right,
        )

    def squares(self, side: int) -> Iterator["Window"]:
        """The squares of `side` samples, counted from sample 0, that it meets."""
        if not self.empty:
            for top in range(self.top - self.top % side, self.bottom, side):
                for left in range(self.left - self.left % side, self.right, side):
                    yield Window(top, top + side, left, left + side)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


@dataclass(frozen=True)
class GeoTransform:
    """Where samples are: sample (column, row) lies at `origin + column * across + row * down`.

    Positions are x, y in `crs`. Without a CRS the terrain is a game's, and they are x, z in metres.
    """

    origin: tuple[float, float]
    across: tuple[float, float]
    down: tuple[float, float]
    crs: str | None = None  # Two-dimensional, with x east or longitude; anything that pyproj accepts.

    @lazy
    def key(self) -> str:
        """A hash of it. The text of its CRS may run to kilobytes."""
        return digest(self)

    @lazy
    def upright(self) -> bool:
        """Whether x depends on the column alone, and y on the row."""
        return self.across[1] == 0 and self.down[0] == 0

    def position(self, column: Floats, row: Floats) -> tuple[Floats, Floats]:
        """x and y of fractional indices. If `upright`, x has the shape of `column` and y that of `row`."""
        x, y = self.origin[0] + column * self.across[0], self.origin[1] + row * self.down[1]
        return (x, y) if self.upright else (x + row * self.down[0], y + column * self.across[1])

    def index(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The fractional column and row of points: the inverse of `position`."""
        dx, dy = x - self.origin[0], y - self.origin[1]
        (a, b), (c, d) = self.across, self.down
        if self.upright:
            return dx / a, dy / d
        determinant = a * d - b * c
        with np.errstate(invalid="ignore"):  # A point that a CRS cannot map is infinite.
            return (dx * d - dy * c) / determinant, (dy * a - dx * b) / determinant


class Grid(Protocol):
    """Heights with one geotransform, possibly in patches far apart. Picklable and thread-safe."""

    @property
    def transform(self) -> GeoTransform: ...

    @property
    def extent(self) -> Window:
        """The smallest window that holds every patch."""

    @property
    def spacing(self) -> tuple[float, float]:
        """Metres between columns and between rows, in the middle of its extent."""

    @property
    def strays(self) -> Array:
        """The column and row of the samples that are in no cell of `ground`, and of a few on its boundary."""

    def patches(self, window: Window) -> list[Window]:
        """The parts of `window` that may have ground. They may share border samples, or overlap."""

    def read(self, window: Window) -> Floats:
        """Any window, as a new C-contiguous array of metres: voids filled, NaN where there is no ground."""

    def digest(self, window: Window) -> str:
        """A key that changes if `read(window)` does, and not when only samples well outside it do."""

    def ground(self) -> "shapely.Geometry":
        """The cells whose four corners have heights, as polygons in (column, row)."""
