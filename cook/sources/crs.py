"""Coordinate reference systems, and conversion between them. pyproj is imported when first needed."""

import functools
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cook import tiling
from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.grid import GeoTransform, Window

WGS84 = "EPSG:4326"
ELLIPSOIDAL = "ellipsoidal"  # In place of a vertical CRS.
_RADIUS = tiling.WGS84.equatorial_radius


class System(NamedTuple):
    """The facts about a CRS that the rest of the program needs."""

    crs: str  # The horizontal part, normalised: an EPSG code if it has one, else WKT.
    name: str
    geographic: bool
    unit: float  # Metres in a unit of x and y; for an angle, along the equator.
    turn: float  # Units of longitude in a full circle; 0 if projected.
    on_earth: bool
    vertical: str | None = None  # The WKT of its vertical CRS, or `ELLIPSOIDAL`, if it says.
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


def pinned(crs: str, pipeline: str) -> str:
    """`crs` with the PROJ pipeline that `transformer` must use between it and WGS 84.

    The result is PROJJSON with one extra key, so it is still a valid CRS for any other use.
    """
    return json.dumps({"pinned": [unpinned(crs), pipeline]} | parse(unpinned(crs)).to_json_dict())


def unpinned(crs: str) -> str:
    """The CRS alone, as users and output files should see it."""
    return _unpack(crs)[0]


@functools.cache
def _unpack(crs: str) -> tuple[str, str | None]:
    return tuple(json.loads(crs)["pinned"]) if crs.startswith('{"pinned": [') else (crs, None)


def has_datum(crs: Any) -> bool:
    """Whether a `pyproj.CRS` names a datum, and not only an ellipsoid."""
    return not re.match(r"(d_)?(unknown|undefined|unnamed|not.specified)", crs.datum.name, re.IGNORECASE)


def same_datum(one: str, other: str) -> bool:
    """Whether converting between two CRSs needs no datum shift."""
    if unpinned(one) == unpinned(other):
        return True
    a, b = parse(one), parse(other)
    return not (a.is_bound or b.is_bound) and _equal_datums(a, b)


def _equal_datums(a: Any, b: Any) -> bool:
    return bool(
        has_datum(a) == has_datum(b) and a.geodetic_crs.equals(b.geodetic_crs, ignore_axis_order=True)
    )


def adds_datum(stated: str, given: str) -> bool:
    """Whether `given` is `stated` with a datum or a datum shift added."""
    old, new = parse(stated), parse(given)
    if not (new.is_bound or not has_datum(old)):
        return False
    a, b = (crs.source_crs if crs.is_bound else crs for crs in (old, new))
    axes = [(crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre) for crs in (a, b)]
    same_unit = math.isclose(system_of(stated).unit, system_of(given).unit)
    return same_unit and math.dist(*axes) < 0.01 and _projection(a) == _projection(b)


def _projection(crs: Any) -> set[str]:
    return set(crs.coordinate_operation.to_proj4().split()) if crs.is_projected else set()


@functools.cache
def describe(text: str) -> System | None:
    """None unless `text` is a geographic or projected CRS."""
    if text == WGS84:
        return System(WGS84, "WGS 84", True, _RADIUS * math.pi / 180, 360.0, True)
    try:
        flat = (whole := parse(unpinned(text))).to_2d()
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
        vertical = _vertical(whole)
        sign = -1 if axis.direction == "down" else 1
        system = system._replace(vertical=vertical, height_unit=sign * axis.unit_conversion_factor)
    return system


def _vertical(crs: Any) -> str:
    """Some software writes ellipsoidal heights as a vertical CRS of that name."""
    if not crs.is_compound or "ellipsoid" in crs.sub_crs_list[-1].name.lower():
        return ELLIPSOIDAL
    return crs.sub_crs_list[-1].to_wkt()


def _spelling(crs: Any) -> str:
    if crs.equals(WGS84, ignore_axis_order=True):
        return WGS84
    if code := None if crs.is_bound else crs.to_epsg(min_confidence=70):  # Equivalent, whatever its name.
        # A CRS with no datum matches every datum on its ellipsoid. Only WGS 84 is safe to assume.
        match = parse(f"EPSG:{code}")
        if _equal_datums(crs, match) or match.geodetic_crs.to_epsg() == 4326:
            return f"EPSG:{code}"
    return crs.to_wkt()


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
        east = north = system.unit / _stretch(transform, extent)
        if system.geographic:
            east *= max(math.cos(middle_of(transform, extent)[1] / system.turn * 2 * math.pi), 0.01)
    (a, b), (c, d) = transform.across, transform.down
    return math.hypot(a * east, b * north), math.hypot(c * east, d * north)


@functools.cache
def projector(crs: str) -> Any:
    """The `pyproj.Proj` of a projected CRS."""
    import pyproj

    return pyproj.Proj(crs)


def _stretch(transform: GeoTransform, extent: Window) -> float:
    """How much a projection enlarges lengths in the middle of `extent`: 2 for Mercator at 60° north."""
    if transform.crs is None or system_of(transform.crs).geographic:
        return 1.0
    import pyproj

    try:
        projection = projector(unpinned(transform.crs))
        area = projection.get_factors(*projection(*middle_of(transform, extent), inverse=True)).areal_scale
    except pyproj.exceptions.ProjError:
        return 1.0
    return round(math.sqrt(area), 1) if 0.01 < area < math.inf else 1.0


class Transformer(NamedTuple):
    """A chain of pyproj transformers, each with whether it runs backwards."""

    chain: tuple[tuple[Any, bool], ...]

    def transform(self, x: Floats, y: Floats, inverse: bool = False) -> tuple[Floats, Floats]:
        """Convert arrays of one shape, easting or longitude first. Infinite where there is no result."""
        with offline_pyproj():
            for link, backwards in self.chain[:: -1 if inverse else 1]:
                x, y = link.transform(x, y, direction="FORWARD" if backwards == inverse else "INVERSE")
        return x, y


@functools.cache
def transformer(source: str, target: str) -> Transformer:
    """The conversion from one CRS to another. Every reprojection in the program uses this."""
    (one, first), (other, second) = _unpack(source), _unpack(target)
    if one == other:
        return Transformer(())
    with offline_pyproj() as pyproj:

        def between(start: str, end: str, pipeline: str | None = None) -> Any:
            if pipeline:
                return pyproj.Transformer.from_pipeline(pipeline)
            return pyproj.Transformer.from_crs(start, end, always_xy=True)

        try:
            if not (first or second) or same_datum(one, other):
                return Transformer(((between(one, other), False),))
            legs = (one, first, False), (other, second, True)
            return Transformer(
                tuple((between(crs, WGS84, own), back) for crs, own, back in legs if crs != WGS84)
            )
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
