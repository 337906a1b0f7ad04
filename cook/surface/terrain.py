"""An asset in a tiling's frame."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.asset import Asset, Breakline, Zone
from cook.editing.edited import EditedGrid
from cook.errors import InputError
from cook.surface.areas import meets, prepare, shape_in
from cook.surface.patch import Patch, Samples
from cook.surface.placement import Placement
from cook.surface.projection import onto_globe, polygons_of, project_area, project_lines, projection
from cook.surface.view import Part, View
from cook.tiling import Globe, Local, Rect, Tiling
from cook.workspace import digest

PIECE = 330_000  # The most samples read at once: a little over 512², and tens of megabytes to work on.
_TILE_CELLS = 128

# A bed's edges have exact heights, which the samples beside them only hint at. So a breakline is draped on
# the ground only beyond this many cells from a bed.
BESIDE_A_BED = 1.5


class Terrain:
    """The ground that tiles are cut from and measured against. Every place and geometry is in the frame.

    It is picklable, and safe to read from many threads.
    """

    def __init__(self, asset: Asset, placement: Placement | None = None) -> None:
        self.asset = asset
        self.paint, self.water, self.beds = asset.paint, asset.water, asset.beds
        self.base_height = asset.recipe.tiles.base_height
        self.placement = placement or Placement.of(asset)
        self._is_globe = self.placement.tiling == "globe"
        try:
            self._place()
        except InputError as error:
            raise InputError(f"{asset.name}: {error}") from error

    def _place(self) -> None:
        asset = self.asset
        centre = _centre(asset)
        placement = self.placement.pinned_for([layer.grid for layer in asset.layers])
        self.projection = projection(asset.crs, placement, centre)  # From the asset's own coordinates.
        self.views = [
            View(layer.grid, projection(layer.grid.transform.crs, placement, centre), self._is_globe)
            for layer in asset.layers
        ]
        own = [view for view in self.views if view.grid.transform.crs == asset.crs] or self.views
        self._straight = max(view.straight for view in own)
        self.tile_cells = asset.recipe.tiles.tile_cells or _TILE_CELLS
        self.tiling: Tiling = Globe() if self._is_globe else self._fit_local_tiling()

        self.footprints = [
            view.ground() for view in self.views
        ]  # Each view's ground, before any is cut away.
        self.kept = self._find_kept()  # What holes and clipping leave; None if there are neither.
        self.ground = self._find_ground()
        self.breaklines = self._lines(asset.breaklines)
        self.bed_outlines = self._lines(asset.beds.outlines if asset.beds else [])
        self.zones = [Zone(self._area(zone.geometry), zone.max_error) for zone in asset.zones]
        self._prepare()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._prepare()

    def _prepare(self) -> None:
        for area in filter(None, (self.kept, self.ground, *(zone.geometry for zone in self.zones))):
            prepare(area)

    def patch(self, rect: Rect) -> Patch:
        """Read a rectangle, whose `cost` should be small."""
        return Patch(self, rect)

    def samples(self, rect: Rect) -> Samples:
        """The samples of one of the `pieces`."""
        return self.patch(rect).samples(rect)

    def parts(self, rect: Rect) -> list[tuple[View, Part]]:
        """The windows under a rectangle, the winner's first."""
        return [(view, part) for view in self.views for part in view.parts(rect)]

    def cost(self, rect: Rect) -> int:
        """How many samples reading `rect` takes."""
        return sum(math.prod(part.window.shape) for _, part in self.parts(rect))

    def pieces(self, rect: Rect, most: int = PIECE) -> Iterator[Rect]:
        """Rectangles, each cheap to read, that hold all the samples in `rect`. They share their borders."""
        cost = self.cost(rect)
        if cost == 0 or (self.kept is not None and not meets(self.kept, rect)):
            return
        if cost <= most:
            yield rect
            return
        for half in self._halves(rect):
            yield from self.pieces(half, most)

    def heights(self, x: Floats, y: Floats) -> Floats:
        """`Patch.heights` of any finite places, however far apart, given as flat arrays."""
        if not x.size:
            return np.empty(0)
        rect = Rect(x.min(), y.min(), x.max(), y.max())
        if self.cost(rect) <= min(PIECE, 20_000 + 64 * x.size) or rect.width == rect.height == 0:
            return self.patch(rect).heights(x, y)
        first, second = self._halves(rect)
        left = (x < second.west) if first.east < rect.east else (y < second.south)
        if not left.any():  # The places differ in their last bit only.
            return self.patch(rect).heights(x, y)
        heights = np.empty(x.size)
        for side in (left, ~left):
            heights[side] = self.heights(x[side], y[side])
        return heights

    def bed_heights(self, x: Floats, y: Floats, slack: float) -> Floats:
        """The exact height of a corridor's bed, within `slack` metres of one; NaN elsewhere."""
        if self.beds is None or not x.size:
            return np.full(x.shape, np.nan)
        return self.beds.heights(*self.to_own(x, y), slack)

    def near_bed(self, x: Floats, y: Floats, cells: float) -> Bools:
        """Which places lie within that many of the coarsest source's cells of a bed."""
        if self.beds is None:
            return np.zeros(x.shape, bool)
        return ~np.isnan(self.bed_heights(x, y, cells * self.coarsest_spacing))

    @cached_property
    def coarsest_spacing(self) -> float:
        return max(max(view.grid.spacing) for view in self.views)

    def clipped(self, heights: Floats, x: Floats, y: Floats) -> Floats:
        """`heights` at these places, with NaN in holes and outside `tiles.clip`."""
        if self.kept is None:
            return heights
        x = x - 360 * np.round(x / 360.000001) if self._is_globe else x
        return np.where(shapely.intersects_xy(self.kept, x, y), heights, np.nan)

    def digests(self, rect: Rect) -> tuple[str, str]:
        """Keys for the source samples in and just around `rect`, and for what the recipe does to them."""
        samples: list[object] = []
        steps: list[object] = [] if self.kept is None else [shape_in(self.kept, rect)]
        for view, (window, turn) in self.parts(rect):
            grid = view.grid
            assert isinstance(grid, EditedGrid)
            for each in (window, *view.wrapped(window)):
                samples += [grid.transform, view.projection, turn, grid.source.digest(each)]
                steps.append(grid.steps_digest(each))
        return digest(*samples), digest(*steps)

    def paint_digest(self, rect: Rect) -> str:
        """A key for the paint in `rect` and within a splat pixel of it."""
        if self.paint is None:
            return ""
        keys: list[object] = [self.tile_cells, len(self.paint.layers), self.paint.base]
        for view, (window, turn) in self.parts(
            rect.grown(rect.width / self.tile_cells, rect.height / self.tile_cells)
        ):
            keys += [view.projection, turn, self.paint.digest(self.views.index(view), window)]
        return digest(*keys)

    def water_digest(self, rect: Rect) -> str:
        """A key for all that decides the water in `rect`, other than the heights."""
        return digest(self.projection, self.water.digest(self.own_box(rect))) if self.water else ""

    def to_own(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Places of the frame in the asset's own coordinates."""
        return self.projection.inverse(x, y)

    def own_box(self, rect: Rect) -> tuple[float, float, float, float]:
        """A box in the asset's own coordinates that holds the ground in `rect`."""
        west, south, east, north = self.box.grown(self.box.width / 8, self.box.height / 8)
        west, east = np.clip([rect.west, rect.east], west, east)
        south, north = np.clip([rect.south, rect.north], south, north)
        x, y = self.to_own(np.linspace(west, east, 9), np.linspace(south, north, 9)[:, None])
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    @cached_property
    def box(self) -> Rect:
        """The bounds of the ground."""
        return Rect(*self.ground.bounds)

    def finest_level(self, view: View) -> int:
        """The first level whose tiles span at most `tile_cells` of the view's cells."""
        cells = max(size / cell for size, cell in zip(self.tiling.root_size, view.cell, strict=True))
        return max(0, math.ceil(math.log2(cells / self.tile_cells) - 1e-9))

    def _halves(self, rect: Rect) -> tuple[Rect, Rect]:
        if rect.width >= rect.height:
            middle = (rect.west + rect.east) / 2
            return rect._replace(east=middle), rect._replace(west=middle)
        middle = (rect.south + rect.north) / 2
        return rect._replace(north=middle), rect._replace(south=middle)

    def _fit_local_tiling(self) -> Local:
        """The least quadtree over the samples, with borders on the finest view's."""
        corners = []
        for view in self.views:
            top, bottom, left, right = view.grid.extent
            x, y = view.position(np.linspace(left, right - 1, 65), np.linspace(top, bottom - 1, 65)[:, None])
            corners += [(x.min(), y.min()), (x.max(), y.max())]
        bounds = Rect(*(float(v) + 0.0 for v in (*np.min(corners, axis=0), *np.max(corners, axis=0))))
        if not all(map(math.isfinite, bounds)):
            raise InputError("part of it lies outside the area that tiles.crs can map")
        width, height = min((view.cell for view in self.views), key=math.prod)
        cells = max(bounds.width / width, bounds.height / height) * (1 - 1e-10)
        if self.asset.recipe.tiles.tile_cells is None:
            while self.tile_cells > 16 and cells <= 2 * self.tile_cells:  # Under three levels.
                self.tile_cells //= 2
        across = self.tile_cells * 2 ** max(0, math.ceil(math.log2(cells / self.tile_cells)))
        return Local(bounds, (across * width, across * height))

    def _find_kept(self) -> Any:
        clip, holes = self.asset.clip, self.asset.holes
        if holes is not None and self._is_globe:
            raise InputError("the globe can have no holes; remove the `hole` steps, or use --tiling local")
        if clip is None and holes is None:
            return None
        bounds = self.tiling.bounds
        kept = shapely.box(*bounds.grown(bounds.width, bounds.height)) if clip is None else self._area(clip)
        return kept if holes is None else shapely.difference(kept, self._area(holes))

    def _find_ground(self) -> Any:
        ground = shapely.union_all(self.footprints)
        if len(self.views) > 1 and not self._is_globe:
            # Sheets on unlike lattices that abut leave up to a cell between their last samples.
            gap = 0.51 * max(max(view.cell) for view in self.views)
            closed = ground.buffer(gap, join_style="mitre").buffer(-gap, join_style="mitre")
            gaps = polygons_of(shapely.difference(closed, ground))
            beside = sum(shapely.dwithin(gaps, footprint, gap / 100) for footprint in self.footprints)
            ground = shapely.union_all([ground, *gaps[np.asarray(beside) > 1]])
        if self.kept is not None:
            ground = shapely.intersection(ground, self.kept)
        if not len(polygons := polygons_of(ground)):
            raise InputError("has no ground: no cell has four heights outside holes and inside tiles.clip")
        return shapely.multipolygons(polygons)

    def _area(self, geometry: Any) -> Any:
        return project_area(geometry, self.projection, self._straight, self._is_globe)

    def _lines(self, lines: list[Breakline]) -> list[Breakline]:
        if not lines:
            return []
        placed = project_lines(
            [line.geometry for line in lines], self.projection, self._straight, self._is_globe
        )
        return [
            Breakline(onto_globe(geometry) if self._is_globe else geometry, line.levels, line.label)
            for line, geometry in zip(lines, placed, strict=True)
        ]


def _centre(asset: Asset) -> tuple[float, float]:
    """The middle of the asset's samples, in their own coordinates."""
    xs, ys = [], []
    for layer in asset.layers:
        top, bottom, left, right = layer.grid.extent
        x, y = layer.grid.transform.position(np.array([left, right - 1.0]), np.array([top, bottom - 1.0]))
        xs += x.tolist()
        ys += y.tolist()
    return (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2
