"""Maps between a source's coordinates and a tiling's frame."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats
from cook.errors import InputError
from cook.geometry import multipolygon_of, polygons_of
from cook.sources.crs import describe, parse, transformer, unpinned
from cook.surface.pages import Paged
from cook.surface.placement import Placement
from cook.tiling import WGS84

_TOLERANCE_CELLS = 1e-7  # The most that the approximation in `paged` may move a point...
_TOLERANCE_METRES = 5e-8  # ...or this, if it is more: PROJ's own rounding is nearly as large.
_PAGED_LATITUDE = 86.0  # Beyond it, a page of degrees is too narrow to be worth fitting.
_NEAR = 170.0  # Degrees of longitude. No halo reaches back this far from across the antimeridian.


@dataclass(frozen=True)
class Scaling:
    """x and y each scaled and shifted."""

    scale: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)

    def forward(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return x * self.scale[0] + self.shift[0], y * self.scale[1] + self.shift[1]

    def inverse(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return (x - self.shift[0]) / self.scale[0], (y - self.shift[1]) / self.scale[1]


@dataclass(frozen=True)
class Reprojection:
    """From one CRS to another, between two scalings. Points that it cannot map become infinite."""

    source: str
    target: str
    before: Scaling = Scaling()
    after: Scaling = Scaling()

    def forward(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        x, y = _alike(*self.before.forward(x, y))
        return self.after.forward(*transformer(self.source, self.target).transform(x, y))

    def inverse(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        x, y = _alike(*self.after.inverse(x, y))
        return self.before.inverse(*transformer(self.source, self.target).transform(x, y, inverse=True))

    def __post_init__(self) -> None:
        transformer(self.source, self.target)  # Fail now if there is no such conversion.

    @property
    def from_degrees(self) -> bool:
        return bool(parse(self.source).is_geographic)


Projection = Scaling | Reprojection


def _alike(x: Floats, y: Floats) -> Sequence[Floats]:
    """The two with one shape."""
    return (x, y) if np.ndim(x) and np.shape(x) == np.shape(y) else np.broadcast_arrays(x, y)


@functools.lru_cache(256)  # Equal projections then share their pages.
def paged(how: Reprojection, cell: float) -> tuple[Paged, Paged]:
    """Fast piecewise approximations of `forward` and `inverse`. `cell` is the grid's spacing in its units."""
    own, frame = _unit(how.source) * how.before.scale[0], _unit(how.target) / how.after.scale[0]
    metres = cell * own
    tolerance = max(_TOLERANCE_CELLS * metres, _TOLERANCE_METRES)
    limit = _PAGED_LATITUDE if parse(how.target).is_geographic else math.inf
    return Paged(how.forward, cell, tolerance / own), Paged(
        how.inverse, metres / frame, tolerance / frame, limit
    )


def projection(crs: str | None, placement: Placement, centre: tuple[float, float]) -> Projection:
    """The map from `crs` to the frame. `centre` is the terrain's middle, in its own coordinates."""
    if crs is None:
        if placement.anchor is None:
            return Scaling((1.0, -1.0))
        longitude, latitude = placement.anchor
        plane = f"+proj=stere +lon_0={longitude!r} +lat_0={latitude!r} +datum=WGS84"  # 1 ppm off at 10 km.
        return Reprojection(plane, "EPSG:4326", before=Scaling((1.0, -1.0), (-centre[0], centre[1])))
    if placement.tiling == "globe":
        if crs == "EPSG:4326" or parse(crs).equals("EPSG:4326", ignore_axis_order=True):
            return Scaling()
        if not _on_earth(crs):
            raise InputError(f"its CRS, {parse(crs).name}, is not on the Earth; cook it with --tiling local")
        return Reprojection(crs, "EPSG:4326")

    target = placement.crs or crs
    if parse(target).is_geographic or _on_earth(crs) != _on_earth(target):
        cause = "is in degrees" if parse(target).is_geographic else "is not on the same planet as the source"
        raise InputError(
            f"a local tiling needs a projected CRS, and {parse(target).name} {cause}; "
            "give one as tiles.crs, or leave that out if the terrain is small enough to lie flat"
        )
    unit = _unit(target)
    to_metres = Scaling((unit, unit), (-placement.origin[0] * unit, -placement.origin[1] * unit))
    if unpinned(crs) == unpinned(target) or parse(crs).equals(parse(target), ignore_axis_order=True):
        return to_metres
    return Reprojection(crs, target, after=to_metres)


def _on_earth(crs: str) -> bool:
    return (system := describe(crs)) is not None and system.on_earth


def project_lines(lines: Any, how: Projection, longest: float, is_globe: bool) -> Any:
    """An array of line strings in the frame. Segments bend, so those over `longest` are split first.

    Longitudes run on past ±180 rather than jump.
    """
    if isinstance(how, Reprojection):
        lines = shapely.segmentize(lines, longest)
    points, owner = shapely.get_coordinates(lines, return_index=True)
    x, y = how.forward(points[:, 0], points[:, 1])
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("part of it lies outside the area that its CRS can map")
    if is_globe and isinstance(how, Reprojection):
        jumps = np.cumsum(np.round(np.diff(x, prepend=x[:1]) / 360))
        x = x - 360 * (jumps - jumps[np.searchsorted(owner, owner)])
    return shapely.linestrings(x, y, indices=owner)


def project_area(area: Any, how: Projection, longest: float, is_globe: bool) -> Any:
    """Polygons in the frame; on the globe, cut at the antimeridian and at the poles."""
    parts = []
    for polygon in polygons_of(area):
        shell, *holes = (
            _fill(ring, is_globe)
            for ring in project_lines(shapely.get_rings(polygon), how, longest, is_globe)
        )
        parts.append(shapely.difference(shell, shapely.union_all(holes)) if holes else shell)
    return multipolygon_of(shapely.union_all(parts))


def onto_globe(geometry: Any) -> Any:
    """A geometry whose longitudes run on, cut into parts within ±180."""
    west, south, east, north = geometry.bounds
    if west >= -180 and east <= 180 and south >= -90 and north <= 90:
        return geometry
    world = shapely.box(-180, -90, 180, 90)
    turns = [shapely.transform(geometry, lambda p, by=by: p + np.array([by, 0])) for by in (-360, 0, 360)]
    return shapely.union_all(shapely.intersection(turns, world))


def past_antimeridian(area: Any) -> Any:
    """An area within ±180, with a copy past the antimeridian if it is near, for the halos of tiles there."""
    west, _, east, _ = area.bounds
    turns = [by for by, near in ((360, west < -_NEAR), (-360, east > _NEAR)) if near]
    copies = [shapely.transform(area, lambda p, by=by: p + np.array([by, 0])) for by in turns]
    return shapely.union_all([area, *copies]) if copies else area


def _fill(ring: Any, is_globe: bool) -> Any:
    """The inside of a projected ring."""
    points = shapely.get_coordinates(ring)
    if is_globe and abs(points[-1, 0] - points[0, 0]) > 180:  # It goes round a pole.
        pole = np.copysign(90.0, points[:, 1].mean())
        points = np.vstack([points, [points[-1, 0], pole], [points[0, 0], pole]])
    inside = multipolygon_of(shapely.make_valid(shapely.polygons(points)))
    return onto_globe(inside) if is_globe and not inside.is_empty else inside


def _unit(crs: str) -> float:
    """The metres in a unit of `crs`; for an angle, along a meridian."""
    parsed = parse(crs)
    radius = WGS84.equatorial_radius if parsed.is_geographic else 1
    return float(parsed.axis_info[0].unit_conversion_factor) * radius
