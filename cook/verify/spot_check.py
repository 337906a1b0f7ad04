"""Compare the tiles with some samples that rasterio and pyproj give directly.

The other checks read the source as the cooker does, so a fault in that reader would pass them. Here the
cooker only says where to look, and which samples a step, a hole or another source has replaced.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.edited import EditedGrid
from cook.errors import InputError
from cook.files import signature
from cook.geometry import nearest_turn
from cook.sources import gdal
from cook.sources.archives import Member
from cook.sources.band import HIGH_SENTINELS, SENTINELS
from cook.sources.crs import WGS84, offline_pyproj, transformer, unpinned
from cook.sources.datum import Conversion
from cook.sources.grid import Window
from cook.sources.selection import find_named
from cook.sources.settings import SourceGroup
from cook.sources.sheet import Sheet
from cook.surface.terrain import Terrain
from cook.tiling import Rect, TileId
from cook.verify.findings import Violation, count
from cook.verify.listing import Listing
from cook.verify.point_index import PointIndex

_SAMPLES = 4096
_TILES = 32
_SLACK = 0.02  # Metres, for the rounding of stored heights and of a geoid.
_SUFFIXES = (".tif", ".tiff", ".hgt", ".img", ".dt0", ".dt1", ".dt2", ".dem", ".jp2", ".vrt")
_METRES = {"m": 1, "dm": 0.1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}
_STATED = {"": "m", "metre": "m", "meter": "m", "foot": "ft", "feet": "ft", "us survey foot": "us-ft"}


class Spot(NamedTuple):
    """The result for one tile."""

    tile: TileId
    samples: int
    violations: list[Violation]


def spot_check(terrain: Terrain, listing: Listing, leaves: list[TileId]) -> Iterator[Spot]:
    """Check a square of samples under each of a few of the `leaves`, spread evenly."""
    leaves = leaves[:: len(leaves) // _TILES + 1]
    under = [
        (tile, *each) for tile in leaves for each in _top_sheets(terrain, listing.tileset.tiling.rect(tile))
    ]
    files = _plain_files(terrain, {sheet.name for *_, sheet, _ in under})
    for tile, source, turn, sheet, part in under:
        if (chosen := files.get(sheet.name)) is None:
            continue
        top, bottom, left, right = part
        view, rect = terrain.views[source], listing.tileset.tiling.rect(tile)
        middle = view.position(np.array([(left + right - 1) / 2]), np.array([(top + bottom - 1) / 2]), turn)
        try:
            x, y, heights = _read(
                terrain, source, sheet, *chosen, middle, math.isqrt(_SAMPLES // len(leaves))
            )
        except _Misplaced as error:
            yield Spot(tile, 0, [Violation("spot-check", str(error))])
            continue
        x = nearest_turn(x, rect.centre[0]) if terrain.tiling.is_globe else x
        own = _is_as_stored(terrain, source, sheet.name, x, y, turn)
        yield _compare(terrain, listing, tile, chosen[0].name, x[own], y[own], heights[own])


def _top_sheets(terrain: Terrain, rect: Rect) -> Iterator[tuple[int, float, Sheet, Window]]:
    """For each of the terrain's parts in `rect`: its source and turn, and its winning sheet's share of it."""
    for view, (window, turn) in terrain.parts(rect):
        stack = terrain.asset.layers[source := terrain.views.index(view)].stack
        if sheets := stack and stack.meeting(window):
            yield source, turn, *sheets[-1]


class _Misplaced(Exception):
    pass


def _plain_files(terrain: Terrain, names: set[str]) -> dict[str, tuple[Member, SourceGroup]]:
    """The DEMs among `names` whose values are heights, with no help from a side file or a setting."""
    found = [
        (member, group)
        for group in terrain.asset.recipe.source
        if terrain.asset.crs and not (group.encoding or group.height_range or group.size or group.spacing)
        for member in find_named(group, names)
        if member.suffix in _SUFFIXES
    ]
    uses = Counter(member.name for member, _ in found)
    return {member.name: (member, group) for member, group in found if uses[member.name] == 1}


def _read(
    terrain: Terrain,
    source: int,
    sheet: Sheet,
    member: Member,
    group: SourceGroup,
    middle: tuple[Floats, Floats],
    side: int,
) -> Floats:
    """Rows of x, y and height, for a square of a file's samples around a point of the frame."""
    with gdal.dataset(member.address, member.name, _handle_key(member.path)) as dem:
        metres = _metres_a_value(dem, group)
        if metres is None or not (dem.crs or group.crs) or member.path.with_suffix(".prj").exists():
            return np.empty((3, 0))
        frame = _Reprojection(terrain, source, group.crs or dem.crs.to_wkt(), group.offset or (0, 0))
        x, y = frame.to_file(*middle)
        if frame.turn:
            x = nearest_turn(x, (dem.bounds.left + dem.bounds.right) / 2, period=frame.turn)
        column, row = (float(each[0]) for each in _apply(~dem.transform, x, y))
        if not (-1 <= column <= dem.width + 1 and -1 <= row <= dem.height + 1):
            where = terrain.describe(middle[0][0], middle[1][0])
            raise _Misplaced(f"{member.name} was cooked at {where}, where rasterio and pyproj do not put it")
        top, left = (max(int(each) - side // 2, 0) for each in (row, column))
        window = (top, min(top + side, dem.height)), (left, min(left + side, dem.width))
        values = dem.read(band := group.band or 1, window=window, masked=True)
        undeclared = np.array([*SENTINELS, *HIGH_SENTINELS, *(group.nodata or ())])
        known = ~np.ma.getmaskarray(values) & ~np.isclose(values.data[..., None], undeclared, 1e-6).any(
            axis=2
        )
        rows, columns = np.nonzero(known & (np.abs(values.data) < 1e9))
        heights = values.data[rows, columns].astype(float) * dem.scales[band - 1] + dem.offsets[band - 1]
        x, y = _apply(dem.transform, *np.array([left + columns, top + rows], float) + 0.5)
    heights = (
        heights * metres * (1 if group.height_scale is None else group.height_scale) + group.height_offset
    )
    for geoid, sign in _geoids(terrain, sheet, group):
        heights += sign * _undulation(geoid, *frame.to_degrees(x, y))
    return np.array([*frame.from_file(x, y), heights])


def _geoids(terrain: Terrain, sheet: Sheet, group: SourceGroup) -> Iterator[tuple[Path, int]]:
    """The grids that the build chose to add to a sheet, or to take off it."""
    if isinstance(group.geoid, Path):
        yield group.geoid, 1
    if isinstance(sheet.datum, Conversion):
        pairs = (sheet.datum.added, 1), (sheet.datum.removed, -1)
        yield from ((geoid.path, sign) for geoid, sign in pairs if geoid)
    if terrain.asset.lift:
        yield terrain.asset.lift.geoid.path, 1


def _apply(affine: Any, x: Floats, y: Floats) -> Floats:
    return np.reshape(affine[:6], (2, 3)) @ np.array([x, y, np.ones(x.size)])


def _metres_a_value(dem: Any, group: SourceGroup) -> float | None:
    """None if the file says anything less plain than the unit of its heights."""
    with offline_pyproj() as pyproj:
        axes = pyproj.CRS(group.crs or dem.crs or WGS84).axis_info[2:]
    if any(axis.direction != "up" for axis in axes) or dem.colorinterp[0].name in ("red", "palette"):
        return None
    stated = (dem.units[(group.band or 1) - 1] or "").lower()
    if axes and not (stated or group.units):
        return float(axes[0].unit_conversion_factor)
    return _METRES.get(group.units or _STATED.get(stated, stated))


class _Reprojection:
    """Between a file's coordinates and the tiling's, by the datum shift that the build names, if any."""

    def __init__(self, terrain: Terrain, source: int, crs: str, offset: tuple[float, float]) -> None:
        placement = terrain.placement.pinned_for([view.grid for view in terrain.views])
        own, target = terrain.views[source].grid.transform.crs or crs, placement.crs or WGS84
        self._direct, self._degrees, unit = _transformers(crs, unpinned(target))
        self._shifted = (
            transformer(own, target) if (own, target) != (unpinned(own), unpinned(target)) else None
        )
        self._unit = unit if placement.crs else 1.0
        self._origin, self._offset = np.reshape(placement.origin, (2, 1)), np.reshape(offset, (2, 1))
        self.turn = terrain.views[source].own_turn

    def from_file(self, x: Floats, y: Floats) -> Floats:
        moved = (self._shifted or self._direct).transform(*np.add([x, y], self._offset))
        return (moved - self._origin) * self._unit

    def to_file(self, x: Floats, y: Floats) -> Floats:
        x, y = np.array([x, y]) / self._unit + self._origin
        if self._shifted:
            return self._shifted.transform(x, y, inverse=True) - self._offset
        return self._direct.transform(x, y, direction="INVERSE") - self._offset

    def to_degrees(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return self._degrees.transform(*np.add([x, y], self._offset))


@functools.lru_cache(16)
def _transformers(crs: str, target: str) -> tuple[Any, Any, float]:
    """From `crs` to `target` and to its own degrees; and the metres in a unit of `target`."""
    with offline_pyproj() as pyproj:
        start, end = pyproj.CRS(crs).to_2d(), pyproj.CRS(target).to_2d()
        direct = pyproj.Transformer.from_crs(start, end, always_xy=True)
        degrees = pyproj.Transformer.from_crs(start, start.geodetic_crs, always_xy=True)
    return direct, degrees, end.axis_info[0].unit_conversion_factor


def _handle_key(path: Path) -> str:
    """The key under which a file stays open, apart from the handle that the cooker reads it by."""
    return f"spot check {signature(path)}"


def _undulation(path: Path, longitude: Floats, latitude: Floats) -> Floats:
    """A geoid's bilinear heights; NaN where it has none, or is not in degrees."""
    with gdal.dataset(str(path), str(path), _handle_key(path)) as geoid:
        if not longitude.size or (geoid.crs and not geoid.crs.is_geographic):
            return np.full(longitude.size, np.nan)
        longitude = nearest_turn(longitude, (geoid.bounds.left + geoid.bounds.right) / 2)
        column, row = _apply(~geoid.transform, longitude, latitude) - 0.5
        top, left = (max(math.floor(each.min()), 0) for each in (row, column))
        window = (top, min(int(row.max()) + 2, geoid.height)), (left, min(int(column.max()) + 2, geoid.width))
        values = geoid.read(1, window=window, masked=True).astype(float).filled(np.nan)
        values = values * geoid.scales[0] + geoid.offsets[0]
    return _bilinear(values, row - top, column - left)


def _bilinear(values: Floats, row: Floats, column: Floats) -> Floats:
    """NaN beyond the outermost values."""
    inside = (row >= 0) & (row <= values.shape[0] - 1) & (column >= 0) & (column <= values.shape[1] - 1)
    padded = np.pad(values, (0, 1), "edge")
    i, j = np.where(inside, [row, column], 0).astype(int)
    upper = padded[i, j] + (column - j) * (padded[i, j + 1] - padded[i, j])
    lower = padded[i + 1, j] + (column - j) * (padded[i + 1, j + 1] - padded[i + 1, j])
    return np.where(inside, upper + (row - i) * (lower - upper), np.nan)


def _is_as_stored(terrain: Terrain, source: int, name: str, x: Floats, y: Floats, turn: float) -> Bools:
    """Which samples of a sheet no step, blend, hole, clip, collar or other sheet replaces."""
    view, stack = terrain.views[source], terrain.asset.layers[source].stack
    own = np.isfinite(x + y)
    if not own.any():
        return own
    assert stack and isinstance(view.grid, EditedGrid)
    winner = terrain.surface(x[own], y[own])[1]
    own[own] = ((winner < 0) | (winner >= source)) & ~np.isnan(terrain.clipped(0 * x[own], x[own], y[own]))
    column, row = np.nan_to_num(np.rint(view.index(x, y, turn)), posinf=0, neginf=0).astype(np.int64)
    whole = Window(int(row.min()), int(row.max()) + 1, int(column.min()), int(column.max()) + 1)
    for sheet, part in stack.meeting(whole):
        if sheet.name != name:
            own &= (row < part.top) | (row >= part.bottom) | (column < part.left) | (column >= part.right)
        elif sheet.is_trimmed:
            own &= ~np.isnan(stack.read(whole)[row - whole.top, column - whole.left])
    if view.grid.steps_digest(whole):
        at = row - whole.top, column - whole.left
        own &= view.grid.read_unlifted(whole)[at] == view.grid.source.read(whole)[at]
    if blend := max(group.blend for group in terrain.asset.recipe.source):
        width = (blend / min(view.grid.spacing) + 2) * max(view.cell)
        own &= ~shapely.dwithin(terrain.footprints[source].boundary, shapely.points(x, y), width)
    return own


def _compare(
    terrain: Terrain, listing: Listing, tile: TileId, name: str, x: Floats, y: Floats, heights: Floats
) -> Spot:
    if not x.size or (bound := listing.bound(tile)) is None:
        return Spot(tile, 0, [])
    try:
        found = PointIndex(x, y).heights(listing.surface(tile), listing.tileset.tiling.rect(tile))
    except InputError:
        return Spot(tile, 0, [])
    errors = np.abs(found - heights)
    violations = []
    if wrong := int(np.count_nonzero(errors > bound + _SLACK)):
        k = np.nanargmax(errors)
        message = (
            f"{count(wrong, 'sample')} unlike what rasterio reads in {name}: {found[k]:.6g} m for "
            f"{heights[k]:.6g} m at {terrain.describe(x[k], y[k])}; the bound is {bound:.6g} m"
        )
        violations.append(Violation("spot-check", message, errors[k]))
    return Spot(tile, int(np.count_nonzero(~np.isnan(errors))), violations)
