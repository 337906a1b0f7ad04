"""Where an asset's sources, holes, lines and zones lie in a tiling's frame."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.editing.asset import Asset
from cook.editing.shapes import Breakline, Zone
from cook.errors import InputError
from cook.geometry import nearest_turn, polygons_of
from cook.surface.areas import prepare
from cook.surface.placement import Placement
from cook.surface.projection import onto_globe, past_antimeridian, project_area, project_lines, projection
from cook.surface.view import View, Views
from cook.tiling import Globe, Local, Rect, Tiling

_TILE_CELLS = 128


class PlacedAsset:
    """Every point and geometry is in the frame, unless it is said to be in the asset's own coordinates."""

    def __init__(self, asset: Asset, placement: Placement | None = None) -> None:
        self.asset, self.name = asset, asset.name
        self.paint, self.water, self.beds = asset.paint, asset.water, asset.beds
        self.base_height, self.splat_size = asset.recipe.tiles.base_height, asset.recipe.tiles.splat_size or 0
        self.placement = placement or Placement.of(asset)
        self._is_globe = self.placement.tiling == "globe"
        self.has_falloff = self._is_globe and not self.placement.alone  # Else the mesh ends with the data.
        try:
            self._locate()
        except InputError as error:
            raise InputError(f"{asset.name}: {error}") from error

    def _locate(self) -> None:
        asset = self.asset
        centre = _centre(asset)
        placement = self.placement.pinned_for([layer.grid for layer in asset.layers])
        self.projection = projection(asset.crs, placement, centre)  # From the asset's own coordinates.
        self.views = Views(
            View(layer.grid, projection(layer.grid.transform.crs, placement, centre), self._is_globe)
            for layer in asset.layers
        )
        self._tile_cells = {
            view: layer.tile_cells for view, layer in zip(self.views, asset.layers, strict=True)
        }
        own = [view for view in self.views if view.grid.transform.crs == asset.crs] or self.views
        self._own_middle, self._own_turn = own[0].own_middle, max(view.own_turn for view in own)
        self._straight = max(view.straight for view in own)
        self.tile_cells = asset.recipe.tiles.tile_cells or _TILE_CELLS
        self.tiling: Tiling = Globe() if self._is_globe else self._fit_local_tiling()

        self.footprints = [view.ground() for view in self.views]  # Before holes and clipping.
        self.kept = self._find_kept()  # What holes and clipping leave; None if there are neither.
        self.slivers = self._find_slivers()
        self.ground = self._find_ground()
        self.breaklines = self._lines(asset.breaklines)
        self.bed_outlines = self._lines(asset.beds.outlines if asset.beds else [])
        self.zones = [Zone(self.in_frame(zone.geometry), zone.max_error) for zone in asset.zones]
        self._prepare()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    def _prepare(self) -> None:
        zones = [zone.geometry for zone in self.zones]
        for area in (self.kept, self.slivers, self.ground, *zones):
            if area:
                prepare(area)

    @cached_property
    def coarsest_cell(self) -> tuple[float, float]:
        return max(view.cell[0] for view in self.views), max(view.cell[1] for view in self.views)

    @cached_property
    def coarsest_spacing(self) -> float:
        return max(max(view.grid.spacing) for view in self.views)

    def describe(self, x: float, y: float) -> str:
        """A point of the frame, as `cook query --at` takes it."""
        if self._is_globe:
            return f"{x:.7f},{y:.7f}"
        return f"{x:.3f},{0.0 - y:.3f}" if self.asset.crs is None else f"{x:.3f},{y:.3f}"

    def to_own(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Points of the frame in the asset's own coordinates, which may run on past the antimeridian."""
        if self._is_globe and self.unwrapped_box.width < 270:
            x = nearest_turn(x, (self.unwrapped_box.west + self.unwrapped_box.east) / 2)
        x, y = self.projection.inverse(x, y)
        return nearest_turn(x, self._own_middle, period=self._own_turn) if self._own_turn else x, y

    @cached_property
    def unwrapped_box(self) -> Rect:
        """The bounds of the ground. Unlike those of `box`, its longitudes run on across the antimeridian."""
        if not self._is_globe or self.box.width < 270:
            return self.box
        west, _, east, _ = shapely.bounds(polygons_of(self.ground)).T
        west, east = np.array([west, east]) + 360 * (west + east < 0)
        unwrapped = self.box._replace(west=west.min(), east=east.max())
        return unwrapped if unwrapped.width < 270 else self.box

    def own_box(self, rect: Rect) -> tuple[float, float, float, float]:
        """A box in the asset's own coordinates that holds the ground in `rect`."""
        box = self.unwrapped_box
        west, south, east, north = box.grown(box.width / 8, box.height / 8)
        turn = 360 * round((west + east - rect.west - rect.east) / 720) if self._is_globe else 0
        west, east = np.clip([rect.west + turn, rect.east + turn], west, east)
        south, north = np.clip([rect.south, rect.north], south, north)
        x, y = self.to_own(np.linspace(west, east, 9), np.linspace(south, north, 9)[:, None])
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    @cached_property
    def box(self) -> Rect:
        """The bounds of the ground."""
        return Rect(*self.ground.bounds)

    def finest_level(self, view: View) -> int:
        """The first level whose tiles span at most `tile_cells` of the view's cells."""
        cells = self._tile_cells[view] or self.tile_cells
        return max(0, math.ceil(math.log2(self._cells_in_a_root(view) / cells) - 1e-9))

    def lattice_depth(self, view: View) -> int:
        """The last level whose tiles would span at least one of the view's cells."""
        return math.floor(math.log2(self._cells_in_a_root(view)) + 1e-9)

    @cached_property
    def lattice_depths(self) -> Ints:
        return np.array([self.lattice_depth(view) for view in self.views])

    def _cells_in_a_root(self, view: View) -> float:
        return max(size / cell for size, cell in zip(self.tiling.root_size, view.cell, strict=True))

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
        kept = (
            shapely.box(*bounds.grown(bounds.width, bounds.height)) if clip is None else self.in_frame(clip)
        )
        return kept if holes is None else shapely.difference(kept, self.in_frame(holes))

    def _find_slivers(self) -> Any:
        """The gaps, up to a cell wide, between the last samples of unlike sheets that abut; None if none."""
        if len(self.views) == 1:
            return None
        ground, gap = shapely.union_all(self.footprints), 0.51 * max(max(view.cell) for view in self.views)
        closed = ground.buffer(gap, join_style="mitre").buffer(-gap, join_style="mitre")
        gaps = polygons_of(shapely.difference(closed, ground))
        near, _ = shapely.STRtree(self.footprints).query(gaps, "dwithin", gap / 100)
        slivers = gaps[np.bincount(near, minlength=len(gaps)) > 1]
        return shapely.multipolygons(slivers) if len(slivers) else None

    def _find_ground(self) -> Any:
        ground = shapely.union_all([*self.footprints, self.slivers])
        if self.kept is not None:
            ground = shapely.intersection(ground, self.kept)
        if not len(polygons := polygons_of(ground)):
            raise InputError("has no ground: no cell has four heights outside holes and inside tiles.clip")
        return shapely.multipolygons(polygons)

    def in_frame(self, geometry: Any) -> Any:
        """An area that is given in the asset's own coordinates."""
        area = project_area(geometry, self.projection, self._straight, self._is_globe)
        return past_antimeridian(area) if self._is_globe else area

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
