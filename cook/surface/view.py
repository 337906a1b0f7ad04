"""One layer of an asset, seen from a tiling's frame."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, runs
from cook.geometry import nearest_turn
from cook.jit import kernel
from cook.sources.cache import Recent
from cook.sources.crs import system_of
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.pages import hull
from cook.sources.surveys.survey import SurveyGrid
from cook.surface.pages import Map
from cook.surface.projection import Projection, Reprojection, Scaling, paged, project_area
from cook.tiling import Globe, Rect
from cook.workspace import digest

_STRAIGHT_CELLS = 8  # A projected line is taken to be straight over this many cells.
_MARGIN = 3  # Samples read round a rectangle: one to interpolate, and more to tell level ground.
_NEAR_ANTIMERIDIAN = 170  # Degrees of longitude. No tile's halo runs on past 180° as far as this.
_PARTS_KEPT = 4096  # A tile asks for its own when it is planned, and several times when it is cooked.
_ACROSS, _DOWN = np.meshgrid(*[np.linspace(0.0, 1.0, 9)] * 2)  # Probes, as fractions of a rectangle.


class Part(NamedTuple):
    """A window of a view, whose longitudes are the frame's plus `turn`."""

    window: Window
    turn: float


class View:
    """A grid, and the map between its indices and the frame."""

    def __init__(self, grid: Grid, projection: Projection, is_globe: bool) -> None:
        self.grid, self.projection, self.is_globe = grid, projection, is_globe
        source = getattr(grid, "source", grid)  # Without the steps.
        self.survey = source.survey if isinstance(source, SurveyGrid) else None
        self.aligned = isinstance(projection, Scaling) and grid.transform.upright  # Rows run west to east.
        self._reprojected = isinstance(projection, Reprojection)
        self._degrees = isinstance(projection, Reprojection) and projection.from_degrees
        top, bottom, left, right = grid.extent
        own = grid.transform.position(np.array((left + right) / 2), np.array((top + bottom) / 2))
        middle = projection.forward(*own)
        self._middle, self.own_middle = (float(middle[0]), float(middle[1])), float(own[0])
        self.period = self._find_period()
        self.own_turn = (
            own_turn(projection, grid.transform, grid.extent) if is_globe or self._reprojected else 0.0
        )
        self._wraps = is_globe and self._reprojected  # Whether PROJ's longitudes may need a turn.
        self.box = self._find_box()
        self._wraps &= max(-self.box.west, self.box.east) > _NEAR_ANTIMERIDIAN
        self._parts: Recent[list[Part]] = Recent(_PARTS_KEPT)

    def position(self, column: Floats, row: Floats, turn: float = 0.0) -> tuple[Floats, Floats]:
        """The frame coordinates of indices. Longitudes are the nearest to the view's middle, less `turn`."""
        return self._position(self._maps[0], column, row, turn)

    def positions(self, part: Part) -> tuple[Floats, Floats]:
        """The points of a part's samples, as arrays that broadcast to its shape."""
        top, bottom, left, right = part.window
        columns, rows = np.arange(left, right, dtype=float), np.arange(top, bottom, dtype=float)
        return self.position(columns, rows[:, None], part.turn)

    def index(self, x: Floats, y: Floats, turn: float = 0.0) -> tuple[Floats, Floats]:
        """The fractional column and row of points in the frame, which are `turn` from the view's."""
        if self._wraps and not self._degrees:
            x = _one_turn(x)  # Every turn has the same image, so let it have the same rounding.
        elif turn:
            x = x + turn
        return self._index(self._maps[1], x, y)

    def index_in(self, part: Part, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """`index`, but that points well outside the part may be NaN: each could cost a page of its own."""
        box = isinstance(self.projection, Reprojection) and _frame_box(
            self.projection, self.grid.transform, part.window, self.is_globe
        )
        if box:
            along = nearest_turn(x, (box.west + box.east) / 2) if self.is_globe else x
            near = (box.west <= along) & (along <= box.east) & (box.south <= y) & (y <= box.north)
            if not near.all():
                x, y = np.broadcast_arrays(x, y)
                column, row = np.full(near.shape, np.nan), np.full(near.shape, np.nan)
                column[near], row[near] = self.index(x[near], y[near], part.turn)
                return column, row
        return self.index(x, y, part.turn)

    @cached_property
    def cell(self) -> tuple[float, float]:
        """A cell's width and height in the frame."""
        if self.aligned:
            assert isinstance(self.projection, Scaling)
            transform, scale = self.grid.transform, self.projection.scale
            return abs(transform.across[0] * scale[0]), abs(transform.down[1] * scale[1])
        metres = min(self.grid.spacing)
        if not self.is_globe:
            return metres, metres
        east, north = Globe().metres(min(abs(round(self._middle[1])), 89))
        return metres / float(east), metres / float(north)

    @cached_property
    def outer_box(self) -> Rect:
        """A rectangle outside which it has no height and no `parts`, even past the antimeridian or a pole."""
        west, south, east, north = self.box
        if self.is_globe and max(-west, east) > _NEAR_ANTIMERIDIAN:
            west, east = -math.inf, math.inf
        if self.is_globe and max(-south, north) >= 90:
            south, north = -math.inf, math.inf
        return Rect(west, south, east, north)

    @cached_property
    def key(self) -> str:
        """A hash of where its samples lie in the frame."""
        return digest(self.grid.transform, self.projection)

    @property
    def straight(self) -> float:
        """A length in the grid's own coordinates over which the projection bends no line."""
        return _STRAIGHT_CELLS * math.hypot(*self.grid.transform.across)

    def parts(self, rect: Rect) -> list[Part]:
        """The windows that hold the samples in and just around `rect`: two if it meets both ends."""
        found = self._parts.get(rect)
        return self._parts.put(rect, self._find_parts(rect)) if found is None else found

    def _find_parts(self, rect: Rect) -> list[Part]:
        found, box = [], self.box
        south, north = max(rect.south, box.south), min(rect.north, box.north)
        for turn in (-360.0, 0.0, 360.0) if self.is_globe else (0.0,):
            west, east = max(rect.west + turn, box.west), min(rect.east + turn, box.east)
            if west <= east and south <= north:
                window = self._trim(self._window(Rect(west, south, east, north)))
                found += [] if window.empty else [Part(window, turn)]
        return found

    def counted_in(self, part: Part, rect: Rect) -> Rect:
        """Where in `rect` a part's samples count. The parts of a grid that goes round the world overlap."""
        if not self.period:
            return rect
        ends = self.grid.extent.left - 0.5 + np.array([0.0, self.period])
        west, east = sorted(self.position(ends, np.zeros(2), part.turn)[0])
        return rect._replace(west=max(rect.west, west), east=min(rect.east, east))

    def read(self, window: Window) -> Floats:
        heights = self.grid.read(window)
        for other in self.wrapped(window):
            again = self.grid.read(other)
            # A column given twice takes its western copy, so that the antimeridian has one height.
            np.copyto(
                heights, again, where=~np.isnan(again) if other.left < window.left else np.isnan(heights)
            )
        return heights

    def wrapped(self, window: Window) -> list[Window]:
        """The same point one turn of the world away, where the grid has it."""
        shifts = (-self.period, self.period) if self.period else ()
        moved = (window._replace(left=window.left + by, right=window.right + by) for by in shifts)
        return [other for other in moved if not other.clipped(self.grid.extent).empty]

    def cells(self) -> Any:
        """`Grid.ground`, and round the world also the cells between the last column and the first."""
        top, bottom, left, right = self.grid.extent
        if right - left != self.period:
            return self.grid.ground()
        known = ~np.isnan(self.read(Window(top, bottom, right - 1, right + 1)).sum(axis=1))
        rows = top + np.flatnonzero(known[1:] & known[:-1])
        return shapely.union_all([self.grid.ground(), *shapely.box(right - 1, rows, right, rows + 1)])

    def survey_lines(self, part: Part) -> Floats:
        """A survey's lines in and near a part, as rows of x0, y0, x1, y1 so short that they are straight."""
        if not self.survey or not len(ends := self.survey.lines(part.window)):
            return np.empty((0, 4))
        start, step = ends[:, :1], ends[:, 1:] - ends[:, :1]
        counts = np.ceil(np.hypot(*step[:, 0].T) / _STRAIGHT_CELLS).astype(np.int64)
        line, nth = runs(counts)
        shares = (nth[:, None] + (0, 1)) / counts[line, None]
        points = start[line] + step[line] * shares[:, :, None]
        column, row = points.reshape(-1, 2).T
        return np.column_stack(self.position(column, row, part.turn)).reshape(-1, 4)

    def ground(self) -> Any:
        """Where the view has ground, as polygons in the frame."""
        point = self.grid.transform.position
        own = shapely.transform(self.cells(), lambda p: np.column_stack(point(p[:, 0], p[:, 1])))
        return project_area(own, self.projection, self.straight, self.is_globe)

    @property
    def _maps(self) -> tuple[Map, Map]:
        """To the frame and back, for points that lie close together. For a few far apart, PROJ is cheaper."""
        if isinstance(self.projection, Scaling):
            return self.projection.forward, self.projection.inverse
        transform = self.grid.transform
        return paged(self.projection, min(math.hypot(*transform.across), math.hypot(*transform.down)))

    def _position(
        self, forward: Map, column: Floats, row: Floats, turn: float = 0.0
    ) -> tuple[Floats, Floats]:
        x, y = forward(*self.grid.transform.position(column, row))
        if self._wraps:
            return nearest_turn(x, self._middle[0], less=turn), y
        return x - turn if turn else x, y

    def _index(self, inverse: Map, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        x, y = inverse(x, y)
        if self.own_turn and self._reprojected:
            x = nearest_turn(x, self.own_middle, period=self.own_turn)
        column, row = self.grid.transform.index(x, y)
        if self.period:  # A grid that goes round the world covers the last cell before a pole too.
            top, bottom = self.grid.extent[:2]
            if self.box.north >= 90:
                row = np.maximum(row, top)
            if self.box.south <= -90:
                row = np.minimum(row, bottom - 1)
        return column, row

    def _find_period(self) -> int:
        """The columns in a turn of the world, if the grid goes all the way round; else 0."""
        if not (self.is_globe and self.aligned):
            return 0
        columns = 360 / self.cell[0]
        whole = abs(columns - round(columns)) < 1e-3 and self.grid.extent.shape[1] >= round(columns)
        return round(columns) if whole else 0

    def _find_box(self) -> Rect:
        """A rectangle in the frame that holds the grid, and a cell more."""
        top, bottom, left, right = self.grid.extent
        steps = np.linspace(0.0, 1.0, 129)
        x, y = self._position(
            self.projection.forward,
            left - 1 + (right - left + 1) * steps,
            top - 1 + (bottom - top + 1) * steps[:, None],
        )
        x, y = x[np.isfinite(x)], y[np.isfinite(y)]
        if not (x.size and y.size):
            return Rect(0.0, 0.0, -1.0, -1.0)
        box = Rect(float(x.min()), float(y.min()), float(x.max()), float(y.max()))
        if self.aligned:
            return box
        box = box.grown(box.width / 64, box.height / 64)
        if self.is_globe and box.width > 270:  # It may hold a pole.
            middle, near = self._middle
            return Rect(
                middle - 180, box.south if near > 0 else -90, middle + 180, 90 if near > 0 else box.north
            )
        return box

    def _window(self, rect: Rect) -> Window:
        """The indices under a rectangle inside `box`."""
        if self.aligned:
            corners: Any = self.index(rect.west, rect.south), self.index(rect.east, rect.north)  # type: ignore[arg-type]
            (c0, r0), (c1, r1) = corners
            left, right, top, bottom, bulge = min(c0, c1), max(c0, c1), min(r0, r1), max(r0, r1), 0.0
        else:
            x, y = rect.west + rect.width * _ACROSS, rect.south + rect.height * _DOWN
            column, row = self._index(self.projection.inverse, x, y)
            (left, right, across), (top, bottom, down) = _spread(column), _spread(row)
            if (bulge := max(across, down)) == math.inf:
                return self.grid.extent
        margin = _MARGIN + round(bulge)
        return Window(math.floor(top), math.ceil(bottom) + 1, math.floor(left), math.ceil(right) + 1).grown(
            margin, margin
        )

    def _trim(self, window: Window) -> Window:
        """`window`, less the rows and columns that cannot have ground."""
        if self.period:
            return window
        return hull(self.grid.patches(window))


class Views(list[View]):
    """The views of a mosaic, the winner first. It is not changed once it is made."""

    def near(self, rect: Rect) -> list[tuple[int, View]]:
        """Those that may have `parts` in `rect`, each with its index."""
        if len(self) <= 4 or (self[0].is_globe and max(-rect.west, rect.east) > 360 - _NEAR_ANTIMERIDIAN):
            return list(enumerate(self))
        return [(index, self[index]) for index in boxes_meeting(self._boxes, rect)]

    def among(self, transforms: Sequence[GeoTransform]) -> Bools:
        """Which views have one of these geotransforms."""
        found = np.zeros(len(self), bool)
        for transform in transforms:
            found[self._by_transform.get(transform, [])] = True
        return found

    @cached_property
    def outer_box(self) -> Rect:
        return Rect(*self._boxes[:, :2].min(axis=0), *self._boxes[:, 2:].max(axis=0))

    @cached_property
    def spacings(self) -> Floats:
        """Metres between each one's samples, the shorter way."""
        return np.array([min(view.grid.spacing) for view in self])

    @cached_property
    def _by_transform(self) -> dict[GeoTransform, list[int]]:
        indices = defaultdict(list)
        for index, view in enumerate(self):
            indices[view.grid.transform].append(index)
        return indices

    @cached_property
    def _boxes(self) -> Floats:
        return np.array([view.outer_box for view in self])


def boxes_meeting(boxes: Floats, rect: Rect) -> list[int]:
    """Which rows of west, south, east and north meet `rect`."""
    return np.flatnonzero(rect.meets(boxes)).tolist()


@lru_cache(64)
def _frame_box(how: Reprojection, transform: GeoTransform, window: Window, is_globe: bool) -> Rect | None:
    """A rectangle in the frame that holds a window, and some cells more; None if it cannot be mapped."""
    top, bottom, left, right = window.grown(_MARGIN, _MARGIN)
    x, y = how.forward(*transform.position(left + (right - left) * _ACROSS, top + (bottom - top) * _DOWN))
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return None
    west, east, across = _spread(nearest_turn(x, x[0, 0]) if is_globe else x)
    south, north, down = _spread(y)
    box = Rect(west, south, east, north).grown(across, down)
    if is_globe and box.width > 180:  # It may hold a pole.
        return Rect(-180, box.south if box.south > 0 else -90, 180, box.north if box.north < 0 else 90)
    return box


@kernel
def _spread(probes: Floats) -> tuple[float, float, float]:
    """The least and greatest of a square of probes, and their bulge, which is infinite unless all are finite.

    Between probes, a curve strays by less than its second difference.
    """
    low, high, bulge, size = np.inf, -np.inf, 0.0, len(probes)
    for i in range(size):
        for j in range(size):
            here = probes[i, j]
            if not abs(here) < np.inf:
                return low, high, np.inf
            low, high = min(low, here), max(high, here)
            if 0 < i < size - 1:
                bulge = max(bulge, abs(probes[i + 1, j] - 2 * here + probes[i - 1, j]))
            if 0 < j < size - 1:
                bulge = max(bulge, abs(probes[i, j + 1] - 2 * here + probes[i, j - 1]))
    return low, high, bulge


def own_turn(how: Projection, transform: GeoTransform, extent: Window) -> float:
    """How far a grid's own x runs in one turn of the globe; 0 if the grid is clear of where that x jumps.

    PROJ answers within its CRS's range, but a Mercator grid, like one in degrees, may run on past 180°.
    """
    if isinstance(how, Scaling):
        return 360.0
    if how.from_degrees:
        return system_of(how.source).turn
    top, bottom, left, right = extent.grown(_MARGIN, _MARGIN)
    x, y = transform.position(np.array([left, right], float), np.full(2, (top + bottom) / 2))
    with np.errstate(invalid="ignore"):
        jump = float(np.nan_to_num(np.abs(how.inverse(*how.forward(x, y))[0] - x), posinf=0).max())
    return round(jump, 6) if jump > 1e6 else 0.0


def _one_turn(longitudes: Floats) -> Floats:
    """The same meridians from -180 up to, but without, 180."""
    if np.all(abs(longitudes) < 180):
        return longitudes
    longitudes = nearest_turn(longitudes, 0.0)
    return np.where(longitudes == 180, -180.0, longitudes)
