"""What ESRI's side files state and GDAL drops: the CRS and units in a .prj, and the sample type in a .hdr."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cook.sources import gdal
from cook.sources.archives import Member
from cook.sources.band import BandStatistics
from cook.sources.crs import describe
from cook.sources.grid import GeoTransform, Window
from cook.sources.limits import MAX_HEIGHT
from cook.sources.raster import PixelReader, PixelValues, Raster
from cook.sources.scaling import Warn, unit_named
from cook.sources.settings import SourceGroup
from cook.workspace import digest
from formats.text import decode_any_text

_MAX_BYTES = 1 << 16


def with_prj(raster: Raster, prj: Member, group: SourceGroup, warn: Warn) -> Raster:
    """The raster with the CRS and unit of height of a .prj, where it states none itself."""
    if (own := raster.transform) is None:
        return raster
    text = _read(prj)
    if z_units := re.search(r"^\s*zunits\s+(\S+)", text, re.IGNORECASE | re.MULTILINE):
        raster = _with_z_units(raster, z_units[1], group, warn)
    if own.crs is not None and not re.search("VERT", text):
        return raster
    crs, unit = gdal.parse_prj(text.strip())
    if "CRS[" in text and describe(text):  # WKT 2, which GDAL does not expect in a .prj.
        crs = text
    if own.crs is not None:  # Only the vertical CRS can be new.
        old, new = describe(own.crs), describe(crs or "")
        is_new = old and new and not old.vertical and old.crs == new.crs
        return replace(raster, transform=replace(own, crs=crs)) if is_new else raster
    stated, given = describe(crs) if crs else None, describe(group.crs) if group.crs else None
    if group.size or group.spacing or (given and stated and given.crs != stated.crs):
        return raster  # The settings come first, since a .prj may belong to another file of the same name.
    if crs is None and group.crs is None:
        warn("the .prj beside it holds no CRS that can be read; give `crs`")
    origin, across, down = ((x * unit, y * unit) for x, y in (own.origin, own.across, own.down))
    return replace(raster, transform=GeoTransform(origin, across, down, crs))


def _with_z_units(raster: Raster, name: str, group: SourceGroup, warn: Warn) -> Raster:
    """ArcInfo's Zunits is NO, the name of a unit, or the number of units in a metre."""
    if name.upper() == "NO" or raster.unit or group.units or group.height_range:
        return raster
    per_metre = float(name) if re.fullmatch(r"\d+\.?\d*|\.\d+", name) else 0.0
    if not (metres := 1 / per_metre if per_metre else unit_named(name)):
        warn(f"its .prj gives the Zunits {name!r:.40}, which are taken to be metres; give `units`")
    return replace(raster, unit="m", implied_scale=raster.implied_scale * (metres or 1.0))


@dataclass(frozen=True)
class _Reinterpreted:
    pixels: PixelReader
    dtype: np.dtype[Any]

    def read(self, window: Window) -> PixelValues:
        values, masked = self.pixels.read(window)
        return PixelValues(values.view(self.dtype), masked)


def with_hdr(raster: Raster, hdr: Member, group: SourceGroup) -> Raster:
    """A BIL whose header gives no PIXELTYPE takes `sample_type`, or else is marked as `untyped`."""
    if raster.dtype.kind == "f" or raster.dtype.itemsize == 1 or "pixeltype" in _read(hdr).lower():
        return raster
    raster = replace(raster, untyped=True)
    if group.sample_type and np.dtype(group.sample_type).itemsize == raster.dtype.itemsize:
        return _as_type(raster, np.dtype(group.sample_type))
    return raster


def with_likely_type(raster: Raster, found: BandStatistics, group: SourceGroup) -> Raster:
    """An `untyped` raster as signed integers or floats, if only that gives possible heights."""
    is_scaled = group.height_range or group.height_scale is not None or group.units in ("dm", "cm", "mm")
    if not raster.untyped or group.sample_type or found.low > found.high:
        return raster
    if raster.dtype.itemsize == 2:
        return _as_type(raster, np.dtype("int16")) if found.high > 32_767 and not is_scaled else raster
    if max(-found.low, found.high) <= 10 * MAX_HEIGHT:
        return raster
    # A float's bits make an integer far from 0 either way, and a negative integer's make a NaN.
    ends = np.array([found.low, found.high]).astype(np.int64).astype(np.uint32)
    return _as_type(
        raster, np.dtype("float32" if abs(ends.view(np.int32) / 1).max() > 10 * MAX_HEIGHT else "int32")
    )


def _as_type(raster: Raster, dtype: np.dtype[Any]) -> Raster:
    nodata = raster.nodata
    if nodata is not None and dtype.kind == "i" and nodata > np.iinfo(dtype).max:
        nodata -= 256**dtype.itemsize
    pixels = _Reinterpreted(raster.pixels, dtype)
    return replace(raster, key=digest(raster.key, dtype.name), dtype=dtype, pixels=pixels, nodata=nodata)


def _read(member: Member) -> str:
    with member.open() as file:
        return decode_any_text(file.read(_MAX_BYTES))
