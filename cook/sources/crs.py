"""Coordinate reference systems, and conversion between them. pyproj is imported when first needed."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.grid import GeoTransform, Window
from cook.tiling import ellipsoid

WGS84 = "EPSG:4326"
_RADIUS = ellipsoid.WGS84.equatorial_radius


class System(NamedTuple):
    """The facts about a CRS that the rest of the program needs."""

    crs: str  # The horizontal part, normalised: an EPSG code if it has one, else WKT.
    name: str
    geographic: bool
    unit: float  # Metres in a unit of x and y; for an angle, along the equator.
    turn: float  # Units of longitude in a full circle; 0 if projected.
    on_earth: bool
    vertical: str | None = None  # What heights are measured from, if it says.
    height_unit: float | None = None  # Metres in a unit of height, if it says; negative for depths.


@contextmanager
def offline_pyproj() -> Iterator[Any]:
    """The pyproj module, with its download of datum grids turned off until the block ends."""
    import pyproj

    network: Any = pyproj.network
    if was_enabled := network.is_network_enabled():
        network.set_network_enabled(False)
    try:
        yield pyproj
    finally:
        if was_enabled:
            network.set_network_enabled(True)


@functools.cache
def parse(crs: str) -> Any:
    """`crs` as a `pyproj.CRS`."""
    import pyproj

    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"unknown CRS {crs[:80]!r}; expected one such as EPSG:32632") from error


@functools.cache
def describe(text: str) -> System | None:
    """None unless `text` is a geographic or projected CRS."""
    if text == WGS84:
        return System(WGS84, "WGS 84", True, _RADIUS * math.pi / 180, 360.0, True)
    try:
        flat = (whole := parse(text)).to_2d()
    except InputError:
        return None
    if not (flat.is_geographic or flat.is_projected) or flat.ellipsoid is None:
        return None
    radius, unit = flat.ellipsoid.semi_major_metre, flat.axis_info[0].unit_conversion_factor
    system = System(
        crs=_spelling(flat),
        name=flat.name,
        geographic=flat.is_geographic,
        unit=radius * unit if flat.is_geographic else unit,
        turn=round(2 * math.pi / unit, 6) if flat.is_geographic else 0.0,
        on_earth=abs(radius / _RADIUS - 1) < 0.01,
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
    """`describe` for the CRS of a geotransform, which is known to be valid."""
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
    import pyproj

    try:
        projection = pyproj.Proj(transform.crs)
        area = projection.get_factors(*projection(*middle_of(transform, extent), inverse=True)).areal_scale
    except pyproj.exceptions.ProjError:
        return 1.0
    return round(math.sqrt(area), 1) if 0.01 < area < math.inf else 1.0


class Transformer(NamedTuple):
    """A chain of pyproj transformers, each with whether it runs backwards."""

    steps: tuple[tuple[Any, bool], ...]

    def transform(self, x: Floats, y: Floats, inverse: bool = False) -> tuple[Floats, Floats]:
        """Convert arrays of one shape, easting or longitude first. Infinite where there is no result."""
        with offline_pyproj():
            for step, backwards in self.steps[:: -1 if inverse else 1]:
                x, y = step.transform(x, y, direction="FORWARD" if backwards == inverse else "INVERSE")
        return x, y


@functools.cache
def transformer(source: str, target: str) -> Transformer:
    """The conversion from one CRS to another. Every reprojection in the program uses this."""
    with offline_pyproj() as pyproj:
        try:
            return Transformer(((pyproj.Transformer.from_crs(source, target, always_xy=True), False),))
        except pyproj.exceptions.ProjError as error:
            names = f"{parse(source).name} to {parse(target).name}"
            raise InputError(f"there is no way from the CRS {names}: {error}") from error


def convert(x: Floats, y: Floats, source: str | None, target: str | None) -> tuple[Floats, Floats]:
    """Points in another CRS; infinite where it cannot map them. A CRS of None changes nothing."""
    if source is None or target is None or source == target:
        return x, y
    if (system := system_of(source)).geographic:
        y = np.clip(y, -system.turn / 4, system.turn / 4)
    return transformer(source, target).transform(x, y)
