"""What a CF netCDF grid states and GDAL drops: the order and units of its axes, and the sign of depth."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources import gdal
from cook.sources.crs import WGS84, describe
from cook.sources.grid import GeoTransform, Window
from cook.sources.raster import PixelReader, PixelValues, Raster
from cook.sources.scaling import unit_named
from cook.sources.settings import SourceGroup, setting
from cook.workspace import digest

_NAMES = {
    "X": ("x", "lon", "longitude", "long", "easting", "east", "xc"),
    "Y": ("y", "lat", "latitude", "northing", "north", "yc"),
}
_MARKS = {  # Of the attributes `axis`, `units` and `standard_name`.
    "X": r"x|degrees?_?e(ast)?|longitude|projection_x_coordinate",
    "Y": r"y|degrees?_?n(orth)?|latitude|projection_y_coordinate",
}


class _Axis(NamedTuple):
    name: str
    values: Floats
    unit: str

    @property
    def is_angle(self) -> bool:
        return self.unit.startswith("deg") or (not self.unit and self.name.lower().startswith(("lon", "lat")))

    @property
    def unwrapped(self) -> Floats:
        return np.unwrap(self.values, period=360) if self.is_angle else self.values

    def is_spanned_by(self, first: float, step: float, count: int) -> bool:
        """Whether GDAL made these coordinates of it. It may reverse them, convert km, or subtract 360°."""
        low, high = sorted((first, first + step * (count - 1)))
        ends = np.array([self.values.min(), self.values.max()])
        options = ends, ends * 1000, ends - 360
        return count == len(self.values) and any(abs(o - (low, high)).max() <= abs(step) for o in options)


@dataclass(frozen=True)
class _Transposed:
    pixels: PixelReader

    def read(self, window: Window) -> PixelValues:
        values, masked = self.pixels.read(Window(*window[2:], *window[:2]))
        return PixelValues(values.T, None if masked is None else masked.T)


def with_cf(raster: Raster, address: str, tags: dict[str, str], group: SourceGroup) -> Raster:
    """`address` is GDAL's name for the file, and `tags` its attributes as "variable#attribute"."""
    variable, tags = tags.get("NETCDF_VARNAME"), {key: value.strip().lower() for key, value in tags.items()}
    named_depth = re.match(r"(sea_floor_)?depth", tags.get(f"{variable}#standard_name", ""))
    raster = replace(
        raster, depths=tags.get(f"{variable}#positive", "down" if named_depth else "up") == "down"
    )
    x, y = (_find_axis(axis, address, tags, raster) for axis in "XY")
    if x is None or y is None:
        return raster
    for axis in (x, y):
        _check_even(axis, raster)
    if (own := raster.transform) is None:
        return raster
    if np.ptp(unwrapped := x.unwrapped) != np.ptp(
        x.values
    ):  # It jumps from 180° to −180°, or from 360° to 0°.
        step = (unwrapped[-1] - unwrapped[0]) / (len(unwrapped) - 1)
        if not y.is_spanned_by(own.origin[1], own.down[1], raster.shape[0]):
            raise InputError(
                f"{raster.name}: its longitudes jump, and are its first axis; store latitude first"
            )
        own = replace(own, origin=(float(unwrapped[0]), own.origin[1]), across=(float(step), 0.0))
        raster = replace(raster, transform=own)
    fits_x_first = y.is_spanned_by(own.origin[0], own.across[0], raster.shape[1])
    fits_x_first &= x.is_spanned_by(own.origin[1], own.down[1], raster.shape[0])
    are_alike = np.array_equal(np.sort(x.values), np.sort(y.values))
    if fits_x_first and (not are_alike or _is_stored_x_first(raster, variable, x, group)):
        raster, own = _transposed(raster, own)
    if own.crs is None and group.offset and (group.size or group.spacing) and own.down[1] < 0 < own.across[0]:
        return replace(raster, transform=None)  # The settings lay it out as a heightmap.
    if x.is_angle:
        is_rotated = tags.get(f"{x.name}#standard_name") == "grid_longitude"
        return raster if is_rotated else replace(raster, default_crs=WGS84)
    return replace(raster, transform=_in_crs_units(own, x, raster.shape[1], group))


def _find_axis(axis: str, address: str, tags: dict[str, str], raster: Raster) -> _Axis | None:
    """The coordinate variable for X or Y, by its attributes or else by its name."""
    marked = [
        key.partition("#")[0]
        for key, value in tags.items()
        if key.endswith(("#axis", "#units", "#standard_name")) and re.fullmatch(_MARKS[axis], value)
    ]
    spelt = (spell(name) for name in _NAMES[axis] for spell in (str.lower, str.upper, str.title))
    for name in dict.fromkeys([*marked, *spelt]):
        # Without the option, GDAL subtracts 360 from any X axis that lies above 180.
        opening = gdal.dataset(f'NETCDF:"{address}":{name}', raster.name, GDAL_NETCDF_CENTERLONG_180="NO")
        with suppress(InputError), opening as variable:
            if variable.count == 1 and variable.height == 1 and variable.width in raster.shape:
                values = variable.read(1)[0] * variable.scales[0] + variable.offsets[0]
                return _Axis(name, values, (variable.units[0] or "").strip().lower())
    return None


def _check_even(axis: _Axis, raster: Raster) -> None:
    values = axis.unwrapped
    even, step = np.linspace(float(values[0]), float(values[-1]), len(values), retstep=True)
    if not abs(values - even).max() <= max(abs(step) / 4, 2 * np.spacing(abs(values).max())):
        raise InputError(
            f"{raster.name}: its axis {axis.name} is not evenly spaced; resample it with gdalwarp -geoloc"
        )


def _is_stored_x_first(raster: Raster, variable: str | None, x: _Axis, group: SourceGroup) -> bool:
    """For axes with equal values, which GDAL's geotransform cannot tell apart."""
    from scipy.io import netcdf_file

    try:
        with netcdf_file(raster.name) as file:
            return bool(file.variables[variable].dimensions[-2] == x.name)
    except (OSError, TypeError, ValueError, LookupError):  # netCDF-4, or in an archive.
        if group.axes:
            return group.axes == "xy"
    advice = setting("axes", '"yx"')
    raise InputError(
        f"{raster.name}: its two axes have the same values, so their order cannot be told; "
        f'if ncdump -h shows {variable}(y, x), as is usual, give {advice}, or else "xy"'
    )


def _transposed(raster: Raster, own: GeoTransform) -> tuple[Raster, GeoTransform]:
    own = GeoTransform(own.origin[::-1], (own.down[1], 0.0), (0.0, own.across[0]), own.crs)
    whole = Window(0, raster.shape[1], 0, raster.shape[0])
    pixels, key = _Transposed(raster.pixels), digest(raster.key, "transposed")
    return replace(
        raster, key=key, shape=whole.shape, pixels=pixels, areas=(whole,), transform=own, seek_cost="none"
    ), own


def _in_crs_units(own: GeoTransform, x: _Axis, columns: int, group: SourceGroup) -> GeoTransform:
    """Convert axes in km, say, to the unit of the CRS, unless GDAL has done so."""
    system = describe(crs) if (crs := own.crs or group.crs) else None
    if not (metres := unit_named(x.unit)) or (system and system.geographic):
        return own
    scale = metres / (system.unit if system else 1.0)
    if not math.isclose(np.ptp(x.values), abs(own.across[0]) * (columns - 1), rel_tol=0.01):
        return own
    (left, top), dx, dy = own.origin, own.across[0], own.down[1]
    return GeoTransform((left * scale, top * scale), (dx * scale, 0.0), (0.0, dy * scale), own.crs)
