"""What sources need to know of coordinate reference systems. pyproj is imported when first needed."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.grid import GeoTransform, Window

WGS84 = "EPSG:4326"


class System(NamedTuple):
    crs: str  # The horizontal part, spelt the same way however a file spelt it.
    name: str
    geographic: bool
    unit: float  # Metres in a unit of x and y; for an angle, along the equator.
    turn: float  # Units of longitude in a full circle; 0 if projected.
    on_earth: bool
    vertical: str | None = None  # What heights are measured from, if it says.
    height_unit: float | None = None  # Metres in a unit of height, if it says; negative for depths.


def _pyproj() -> Any:
    import pyproj

    pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]
    return pyproj


@functools.cache
def describe(text: str) -> System | None:
    """None if `text` ties its coordinates to no planet. Raises ValueError if it is no CRS."""
    if text == WGS84:
        return System(WGS84, "WGS 84", True, 6378137 * math.pi / 180, 360.0, True)
    pyproj = _pyproj()
    try:
        whole = pyproj.CRS(text)
        flat = whole.to_2d()
    except pyproj.exceptions.CRSError as error:
        raise ValueError(text) from error
    if not (flat.is_geographic or flat.is_projected) or flat.ellipsoid is None:
        return None
    radius, unit = flat.ellipsoid.semi_major_metre, flat.axis_info[0].unit_conversion_factor
    system = System(
        crs=_spelling(flat),
        name=flat.name,
        geographic=flat.is_geographic,
        unit=radius * unit if flat.is_geographic else unit,
        turn=round(2 * math.pi / unit, 6) if flat.is_geographic else 0.0,
        on_earth=abs(radius / 6378137 - 1) < 0.01,
    )
    for axis in whole.axis_info[2:]:
        vertical = whole.sub_crs_list[-1].name if whole.is_compound else "ellipsoidal height"
        sign = -1 if axis.direction == "down" else 1
        system = system._replace(vertical=vertical, height_unit=sign * axis.unit_conversion_factor)
    return system


def _spelling(crs: Any) -> str:
    if crs.equals(WGS84, ignore_axis_order=True):
        return WGS84
    code = None if crs.is_bound else crs.to_epsg(min_confidence=70)  # Equivalent, whatever its name.
    return f"EPSG:{code}" if code else crs.to_wkt()


def system_of(crs: str) -> System:
    """`describe` for the CRS of a lattice, which is known to be sound."""
    system = describe(crs)
    assert system is not None
    return system


def middle_of(transform: GeoTransform, extent: Window) -> tuple[float, float]:
    top, bottom, left, right = extent
    x, y = transform.position(np.array((left + right - 1) / 2), np.array((top + bottom - 1) / 2))
    return float(x), float(y)


def metres_between(transform: GeoTransform, extent: Window) -> tuple[float, float]:
    """Metres between columns and between rows in the middle of `extent`, taking the planet as a sphere."""
    east = north = 1.0
    if transform.crs is not None:
        system = system_of(transform.crs)
        east = north = system.unit
        if system.geographic:
            east *= max(math.cos(middle_of(transform, extent)[1] / system.turn * 2 * math.pi), 0.01)
    (a, b), (c, d) = transform.across, transform.down
    return math.hypot(a * east, b * north), math.hypot(c * east, d * north)


def stretch(transform: GeoTransform, extent: Window) -> float:
    """How much a projection enlarges lengths in the middle of `extent`: 2 for Mercator at 60° north."""
    if transform.crs is None or system_of(transform.crs).geographic:
        return 1.0
    pyproj = _pyproj()
    try:
        projection = pyproj.Proj(transform.crs)
        area = projection.get_factors(*projection(*middle_of(transform, extent), inverse=True)).areal_scale
    except pyproj.exceptions.ProjError:
        return 1.0
    return round(math.sqrt(area), 1) if 0.01 < area < math.inf else 1.0


@functools.cache
def _transformer(source: str, target: str) -> Any:
    pyproj = _pyproj()
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        one, other = system_of(source).name, system_of(target).name
        raise InputError(f"there is no way from the CRS {one} to {other}: {error}") from error


def convert(x: Floats, y: Floats, source: str | None, target: str | None) -> tuple[Floats, Floats]:
    """Places in another CRS; infinite where it cannot map them."""
    if source is None or target is None or source == target:
        return x, y
    if (system := system_of(source)).geographic:
        y = np.clip(y, -system.turn / 4, system.turn / 4)
    return _transformer(source, target).transform(x, y)
