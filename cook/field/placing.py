"""Where a raster's samples lie."""

from dataclasses import dataclass, replace

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.field.crs import System, describe
from cook.field.grid import Lattice, Window
from cook.field.metres import Warn
from cook.field.raster import Raster
from cook.field.settings import SourceGroup, setting
from cook.field.sheet import Samples


@dataclass(frozen=True)
class Placing:
    lattice: Lattice  # Of the samples once flipped: if it is upright, they run east and south.
    system: System | None
    shape: tuple[int, int]
    flips: tuple[bool, bool]  # Whether the file's rows, and its columns, are in reverse order.
    by_settings: bool  # Whether it is laid out as a heightmap, not by a georeference.

    def flipped(self, window: Window) -> Window:
        """The file's window for the lattice's, and the other way round."""
        (rows, columns), (top, bottom, left, right) = self.shape, window
        if self.flips[0]:
            top, bottom = rows - bottom, rows - top
        if self.flips[1]:
            left, right = columns - right, columns - left
        return Window(top, bottom, left, right)


@dataclass(frozen=True)
class Placed:
    samples: Samples
    placing: Placing

    def read(self, window: Window) -> Floats:
        rows, columns = (-1 if flip else 1 for flip in self.placing.flips)
        return self.samples.read(self.placing.flipped(window))[::rows, ::columns]


def place(raster: Raster, group: SourceGroup, warn: Warn) -> Placing:
    """All but the group's `offset`."""
    system = _system(raster, group, warn)
    own = raster.lattice
    if own is None or (system is None and (group.size or group.spacing)):
        return Placing(_as_heightmap(raster, group, system), system, raster.shape, (group.flip, False), True)
    flips = own.upright and own.down[1] > 0, own.upright and own.across[0] < 0
    lattice = Lattice(own.origin, own.across, own.down, system and system.crs)
    if any(flips):
        row, column = (np.array((side - 1) * flip) for side, flip in zip(raster.shape, flips, strict=True))
        x, y = own.place(column, row)
        lattice = Lattice(
            (float(x), float(y)), (abs(own.across[0]), 0.0), (0.0, -abs(own.down[1])), lattice.crs
        )
    if system is None:
        lattice = _without_crs(raster, lattice, warn)
    elif system.geographic:
        _check_angles(raster, lattice, system)
    elif _looks_like_degrees(raster, lattice, 0.002):
        warn(f"its coordinates look like degrees, but its CRS, {system.name}, is projected; check the `crs`")
    return Placing(lattice, system, raster.shape, flips, False)


def _system(raster: Raster, group: SourceGroup, warn: Warn) -> System | None:
    stated = _describe(raster.lattice.crs) if raster.lattice and raster.lattice.crs else None
    if group.crs is None:
        return stated
    if (given := _describe(group.crs)) is None:
        raise InputError(
            f"{raster.name}: `crs` is {group.crs!r:.80}; "
            'expected a geographic or projected CRS, such as "EPSG:4326"'
        )
    if stated and stated.crs != given.crs:
        warn(f"states its own CRS, {stated.name}, which is used: `crs` only supplies a missing one")
        return stated
    return stated if stated and stated.vertical else given


def _describe(text: str) -> System | None:
    try:
        return describe(text)
    except ValueError:
        return None


def _as_heightmap(raster: Raster, group: SourceGroup, system: System | None) -> Lattice:
    rows, columns = raster.shape
    across, down = group.spacing or (1.0, 1.0)
    if group.size:
        across, down = group.size[0] / (columns - 1), group.size[1] / (rows - 1)
    if system is None:
        return Lattice((0.0, 0.0), (across, 0.0), (0.0, down))
    if group.offset is None or not (group.size or group.spacing):
        raise InputError(
            f"{raster.name}: has no position in its `crs`; give its north-west sample's as "
            f"{setting('offset', '[X, Y]')}, and its `spacing` or `size`"
        )
    unit = 1.0 if system.geographic else system.unit
    lattice = Lattice((0.0, 0.0), (across / unit, 0.0), (0.0, -down / unit), system.crs)
    if system.geographic:
        _check_angles(raster, replace(lattice, origin=group.offset), system)
    return lattice


def _without_crs(raster: Raster, lattice: Lattice, warn: Warn) -> Lattice:
    if _looks_like_degrees(raster, lattice, 0.09) or _spans_the_world(raster, lattice):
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
    (x, y), (a, b), (c, d) = lattice.origin, lattice.across, lattice.down
    return Lattice((x, -y), (a, -b + 0.0), (c, -d))


def _corners(raster: Raster, lattice: Lattice) -> tuple[Floats, Floats]:
    rows, columns = raster.shape
    return lattice.place(np.array([0, 1, 0, 1]) * (columns - 1.0), np.array([0, 0, 1, 1]) * (rows - 1.0))


def _looks_like_degrees(raster: Raster, lattice: Lattice, coarsest: float) -> bool:
    x, y = _corners(raster, lattice)
    return bool(abs(x).max() <= 361 and abs(y).max() <= 91 and np.hypot(*lattice.down) < coarsest)


def _spans_the_world(raster: Raster, lattice: Lattice) -> bool:
    x, y = _corners(raster, lattice)
    return bool(357 <= np.ptp(x) <= 361 and abs(y).max() <= 91 and y.min() < 0 < y.max())


def _check_angles(raster: Raster, lattice: Lattice, system: System) -> None:
    x, y = _corners(raster, lattice)
    overhang = min(float(np.hypot(*lattice.down)), system.turn / 36)
    if abs(y).max() > system.turn / 4 + overhang or abs(x).max() > 1.5 * system.turn:
        raise InputError(
            f"{raster.name}: lies at x {x.min():.8g} to {x.max():.8g} and y {y.min():.8g} to {y.max():.8g}, "
            f"which cannot be longitude and latitude in {system.name}; "
            "correct the CRS that the file states, or the `crs` given for it"
        )
