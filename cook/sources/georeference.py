"""Work out where a raster's samples lie, from the file's georeference or from the settings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.crs import System, adds_datum, describe
from cook.sources.grid import GeoTransform, Window
from cook.sources.raster import Raster
from cook.sources.scaling import Warn
from cook.sources.settings import SourceGroup, setting


@dataclass(frozen=True)
class Georeference:
    transform: GeoTransform  # Of the samples once flipped: if it is upright, they run east and south.
    system: System | None
    shape: tuple[int, int]
    flips: tuple[bool, bool]  # Whether the file's rows, and its columns, are in reverse order.
    by_settings: bool  # Whether it is laid out as a heightmap, not by a georeference.

    def flipped(self, window: Window) -> Window:
        """Convert a window between the file's indices and those of `transform`, in either direction."""
        if not any(self.flips):
            return window
        (rows, columns), (top, bottom, left, right) = self.shape, window
        if self.flips[0]:
            top, bottom = rows - bottom, rows - top
        if self.flips[1]:
            left, right = columns - right, columns - left
        return Window(top, bottom, left, right)


def georeference(raster: Raster, group: SourceGroup, warn: Warn) -> Georeference:
    """The raster's position, before the group's `offset` is added."""
    own = raster.transform
    system = choose_system(raster.name, own.crs if own else None, group, warn)
    if system is None and raster.default_crs and not (group.size or group.spacing):
        system = describe(raster.default_crs)
    if own is None or (system is None and (group.size or group.spacing)):
        return Georeference(
            _as_heightmap(raster, group, system), system, raster.shape, (group.flip, False), True
        )
    flips = own.upright and own.down[1] > 0, own.upright and own.across[0] < 0
    transform = GeoTransform(own.origin, own.across, own.down, system and system.crs)
    if any(flips):
        row, column = (np.array((side - 1) * flip) for side, flip in zip(raster.shape, flips, strict=True))
        x, y = own.position(column, row)
        transform = GeoTransform(
            (float(x), float(y)), (abs(own.across[0]), 0.0), (0.0, -abs(own.down[1])), transform.crs
        )
    if system is None:
        transform = _without_crs(raster, transform, warn)
    elif system.geographic:
        _check_angles(raster, transform, system)
    elif _looks_like_degrees(raster, transform, 0.002):
        warn(f"its coordinates look like degrees, but its CRS, {system.name}, is projected; check the `crs`")
    return Georeference(transform, system, raster.shape, flips, False)


def choose_system(name: str, crs: str | None, group: SourceGroup, warn: Warn) -> System | None:
    """The CRS that a file states, or else its group's."""
    stated = describe(crs) if crs else None
    if group.crs is None:
        return stated
    if (given := describe(group.crs)) is None:
        raise InputError(
            f'{name}: `crs` is {group.crs!r:.80}; expected a geographic or projected CRS, such as "EPSG:4326"'
        )
    if stated and stated.crs != given.crs:
        if adds_datum(stated.crs, given.crs):
            return stated._replace(crs=given.crs, name=given.name) if stated.vertical else given
        warn(f"states its own CRS, {stated.name}, which is used: `crs` only supplies a missing one")
        return stated
    return stated if stated and stated.vertical else given


def _as_heightmap(raster: Raster, group: SourceGroup, system: System | None) -> GeoTransform:
    rows, columns = raster.shape
    across, down = group.spacing or raster.spacing or (1.0, 1.0)
    if group.size:
        across, down = group.size[0] / (columns - 1), group.size[1] / (rows - 1)
    if system is None:
        return GeoTransform((0.0, 0.0), (across, 0.0), (0.0, down))
    if group.offset is None or not (group.size or group.spacing or raster.spacing):
        raise InputError(
            f"{raster.name}: has no position in its `crs`; give its north-west sample's as "
            f"{setting('offset', '[X, Y]')}, and its `spacing` or `size`"
        )
    unit = 1.0 if system.geographic else system.unit
    transform = GeoTransform((0.0, 0.0), (across / unit, 0.0), (0.0, -down / unit), system.crs)
    if system.geographic:
        _check_angles(raster, replace(transform, origin=group.offset), system)
    return transform


def _without_crs(raster: Raster, transform: GeoTransform, warn: Warn) -> GeoTransform:
    if _looks_like_degrees(raster, transform, 0.09) or _spans_the_world(raster, transform):
        advice = setting("crs", '"EPSG:4326"')
        raise InputError(
            f"{raster.name}: states no CRS, and its coordinates look like degrees; "
            f"if they are, give {advice}, and if they are metres, give its `spacing`"
        )
    advice = setting("crs", '"EPSG:CODE"')
    warn(
        f"states no CRS, so it is cooked as a game terrain in metres, with z = −northing; "
        f"name one with {advice}"
    )
    (x, y), (a, b), (c, d) = transform.origin, transform.across, transform.down
    return GeoTransform((x, -y), (a, -b + 0.0), (c, -d))


def _corners(raster: Raster, transform: GeoTransform) -> tuple[Floats, Floats]:
    rows, columns = raster.shape
    return transform.position(np.array([0, 1, 0, 1]) * (columns - 1.0), np.array([0, 0, 1, 1]) * (rows - 1.0))


def _looks_like_degrees(raster: Raster, transform: GeoTransform, coarsest: float) -> bool:
    if math.hypot(*transform.down) >= coarsest:
        return False
    x, y = _corners(raster, transform)
    return bool(abs(x).max() <= 361 and abs(y).max() <= 91)


def _spans_the_world(raster: Raster, transform: GeoTransform) -> bool:
    x, y = _corners(raster, transform)
    return bool(357 <= np.ptp(x) <= 361 and abs(y).max() <= 91 and y.min() < 0 < y.max())


def _check_angles(raster: Raster, transform: GeoTransform, system: System) -> None:
    x, y = _corners(raster, transform)
    overhang = min(float(np.hypot(*transform.down)), system.turn / 36)
    if abs(y).max() > system.turn / 4 + overhang or abs(x).max() > 1.5 * system.turn:
        raise InputError(
            f"{raster.name}: lies at x {x.min():.8g} to {x.max():.8g} and y {y.min():.8g} to {y.max():.8g}, "
            f"which cannot be longitude and latitude in {system.name}; "
            "correct the CRS that the file states, or the `crs` given for it"
        )
