"""The checks of a Terrarium or Terrain-RGB tileset."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.asset import open_asset
from cook.errors import InputError, reading
from cook.recipe.discover import AssetSource, Overrides
from cook.runtime.height_tiles import HeightTiles
from cook.store import Store
from cook.surface.areas import meets
from cook.surface.placement import Placement
from cook.surface.sea_level import SeaLevelGround
from cook.surface.terrain import Terrain
from cook.tiling import Rect, TileId, xyz
from cook.verify.checks import Checks
from cook.verify.findings import Level, TilesetReport, Violation, Violations
from cook.verify.listing import ROUNDING
from cook.workspace import Workspace


class _Result(NamedTuple):
    violations: list[Violation]
    samples: int = 0  # Pixels compared with the source.
    error: float = 0
    squares: float = 0


def open_ground(
    source: AssetSource, overrides: Overrides, tiles: HeightTiles, run: Checks, store: Store
) -> SeaLevelGround:
    """Open a source where the tiles have it."""
    overrides = overrides._replace(flags=(*overrides.flags, ("tiles.format", "terrarium")))
    asset = open_asset(source, overrides, Workspace(run.inputs, store, run.runner))
    placement = Placement.from_json("globe", tiles.index.cook.model_dump()["placement"])
    if (placement.anchor is None) == (asset.crs is None):
        raise InputError(
            f"{source.paths[0]}: only one of it and the source of {tiles.folder} is georeferenced"
        )
    return SeaLevelGround(Terrain(asset, placement))


def check_height_tiles(
    tiles: HeightTiles, ground: SeaLevelGround | None, run: Checks, report: TilesetReport
) -> None:
    report.checks += ["availability", "manifest", "hash", "decode", "average"]
    report.checks += ["error", "uncovered"] if ground else []
    report.checks += [] if run.max_error is None else ["max-error"]
    for where, violation in _check_listing(tiles):
        report.add(where, [violation])
    chosen = [tile for tile in tiles.rows if run.only is None or tiles.path(tile).absolute() in run.only]
    levels, squares = dict[int, Level](), dict[int, float]()
    checker = _Checker(tiles, ground, _won_areas(ground.terrain) if ground else [])
    results = run.runner.map(_Checker.check, checker, chosen)
    for done, (tile, result) in enumerate(zip(chosen, results, strict=True), 1):
        report.add(tile, result.violations)
        if run.max_error is not None and result.error > run.max_error + ROUNDING:
            message = f"{result.error:.6g} m from the source; the bound is {run.max_error:.6g} m"
            report.add(tile, [Violation("max-error", message, result.error)])
        level = levels.setdefault(tile.level, Level(tile.level))
        level.tiles, level.bound = level.tiles + 1, max(level.bound or 0, tiles.rows[tile].bound)
        if result.samples:
            level.samples, level.error = level.samples + result.samples, max(level.error or 0, result.error)
            squares[tile.level] = squares.get(tile.level, 0) + result.squares
            level.rms = math.sqrt(squares[tile.level] / level.samples)
        run.progress("checking tiles", done, len(chosen))
    report.levels = [levels[level] for level in sorted(levels)]


def _check_listing(tiles: HeightTiles) -> Iterator[tuple[object, Violation]]:
    for tile in sorted({xyz.ROOT, *(tile.parent for tile in tiles.rows if tile.level)} - tiles.rows.keys()):
        yield tile, Violation("availability", "it has no row in the manifest, but a tile below it has")
    stored = set(tiles.folder.glob(f"[0-9]*/*/*{tiles.index.suffix}"))
    for file in sorted(stored - set(map(tiles.path, tiles.rows))):
        name = file.relative_to(tiles.folder).with_suffix("").as_posix()
        yield name, Violation("availability", "the file is there, but has no row in the manifest")
    if tiles.index.maxzoom != (deepest := max((tile.level for tile in tiles.rows), default=0)):
        yield "tiles.json", Violation("availability", f"maxzoom is not the finest level, {deepest}", deepest)
    errors = tiles.index.cook.errors
    for tile, row in tiles.rows.items():
        if tile.level >= len(errors) or not 0 <= row.error <= row.bound <= errors[tile.level]:
            message = f"error {row.error:.6g} m and bound {row.bound:.6g} m do not fit tiles.json"
            yield tile, Violation("manifest", message, row.error)


@dataclass(frozen=True)
class _Checker:
    tiles: HeightTiles
    ground: SeaLevelGround | None
    areas: list[Any]  # Where each of the ground's views wins.

    def check(self, tile: TileId) -> _Result:
        tiles, row = self.tiles, self.tiles.rows[tile]
        if not (path := tiles.path(tile)).is_file():
            return _Result([Violation("availability", "it is listed, but its file is missing")])
        try:
            found, heights = list(_check_hash(path, row.sha256)), tiles.read(tile)
        except InputError as failure:
            return _Result([Violation("decode", str(failure))])
        errors = np.full(heights.shape, np.nan)
        for child in tile.children:
            quadrant = heights[xyz.quadrant(child)]
            if child in tiles.rows:
                found += self._check_average(child, quadrant, row.bound)
            elif self.ground:
                errors[xyz.quadrant(child)] = abs(
                    quadrant - self.ground.heights(*xyz.centres(child, xyz.HALF))
                )
                found += self._check_depth(child, self.ground)
        if not (known := errors[~np.isnan(errors)]).size:
            return _Result(found)
        if (error := float(known.max())) > row.error + ROUNDING:
            (x, y), (i, j) = xyz.centres(tile), divmod(int(np.nanargmax(errors)), xyz.PIXELS)
            limit = (
                f"the bound is {row.bound:.6g}" if error > row.bound else f"the manifest says {row.error:.6g}"
            )
            message = f"{error:.6g} m from the source at {x[j]:.7f},{y[i, 0]:.7f}; {limit} m"
            found.append(Violation("error", message, error))
        return _Result(found, known.size, error, float(np.square(known).sum()))

    def _check_average(self, child: TileId, quadrant: Floats, bound: float) -> Violations:
        try:
            mean = self.tiles.read(child).reshape(xyz.HALF, 2, xyz.HALF, 2).mean(axis=(1, 3))
        except InputError:
            return  # The child's own check reports it.
        if (error := float(abs(quadrant - mean).max())) > bound + ROUNDING:
            yield Violation(
                "average", f"{error:.6g} m from the mean of {child}; the bound is {bound:.6g} m", error
            )

    def _check_depth(self, child: TileId, ground: SeaLevelGround) -> Violations:
        """Check that no source in a missing child is finer than its parent's pixels."""
        terrain, rect = ground.terrain, xyz.rect(child)
        if (limit := self.tiles.index.cook.max_level) is not None and child.level > limit:
            return
        inside = rect.grown(-1e-6 * rect.width, -1e-6 * rect.height)
        for view, area in zip(terrain.views, self.areas, strict=True):
            if meets(area, inside) and (needed := xyz.zoom_for(view.cell, Rect(*area.bounds))) >= child.level:
                yield Violation("uncovered", f"there is no tile {child}, but the source needs level {needed}")
                return


def _won_areas(terrain: Terrain) -> list[Any]:
    before = accumulate(terrain.footprints[:-1], shapely.union, initial=shapely.Polygon())
    areas = [(own - taken) & terrain.ground for own, taken in zip(terrain.footprints, before, strict=True)]
    return [area if area.area else shapely.Polygon() for area in areas]


def _check_hash(path: Path, wanted: str) -> Violations:
    with reading(path):
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
    if digest != wanted:
        yield Violation("hash", f"its SHA-256 is {digest[:16]}…; the manifest says {wanted[:16]}…")
