"""Vertical datums: what each sheet's heights are measured from, and bringing a mosaic's sheets to one."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.crs import ELLIPSOIDAL, parse, system_of
from cook.sources.geoid import Geoid
from cook.sources.grid import GeoTransform, Window
from cook.sources.limits import check_height_limit
from cook.sources.settings import SourceGroup
from cook.sources.sheet import Sheet
from cook.workspace import digest

Datum = Literal["ellipsoid", "sea-level"]
_PROBED_SHEETS, _PROBES = 64, 10_000  # For the range of a geoid's heights that the summary gives.


class Vertical(NamedTuple):
    """What heights are measured from."""

    geoid: Geoid | None = None  # Sea level. None if the heights are to be taken as they are, as a game's are.
    is_ellipsoidal: bool = False
    is_named: bool = False  # Whether a `geoid` setting made them ellipsoidal, for every output.


class Origin(NamedTuple):
    """What is known of a sheet's heights."""

    vertical: Vertical
    text: str  # For the summary.


def common_vertical(verticals: Sequence[Vertical], output: Datum | None) -> Vertical:
    """The one that a mosaic is edited in, which is that of its sheets wherever they agree.

    `output` is what the tiles' heights must be measured from, if they are on the globe.
    """
    known = [one for one in verticals if one.geoid]
    if not known:
        return Vertical()
    first = max(known, key=lambda one: (one.is_named, not one.is_ellipsoidal))
    assert first.geoid
    # Meshes add no geoid to heights that are taken as they are, so the others must get theirs beforehand.
    is_mixed = output == "ellipsoid" and len(known) < len(verticals)
    return Vertical(first.geoid.worldwide(), first.is_ellipsoidal or is_mixed, first.is_named)


@dataclass(frozen=True)
class _VerticalShift:
    name: str
    scale: float
    offset: float
    geoid: Geoid | None

    def __call__(self, heights: Floats, transform: GeoTransform, window: Window) -> Floats:
        heights = heights * self.scale + self.offset
        check_height_limit(heights, f"{self.name}: `height_scale` or `height_offset`")
        if self.geoid:
            self.geoid.add_to(heights, transform, window)
        return heights


def with_datum(sheet: Sheet, group: SourceGroup, geoid: Geoid | None) -> Sheet:
    """The sheet with its group's `height_scale`, `height_offset` and `geoid` applied."""
    if geoid and not is_on_earth(sheet):
        raise InputError(
            f"{sheet.name}: has no position on the Earth, so no `geoid` applies; use `height_offset`"
        )
    scale, offset = 1.0 if group.height_scale is None else group.height_scale, float(group.height_offset)
    if (scale, offset, geoid) == (1, 0, None):
        return sheet
    key = digest(sheet.key, scale, offset, geoid and geoid.key)
    return sheet._replace(key=key, datum=_VerticalShift(sheet.name, scale, offset, geoid))


def is_on_earth(sheet: Sheet) -> bool:
    return bool(sheet.transform.crs and system_of(sheet.transform.crs).on_earth)


@dataclass(frozen=True)
class Conversion:
    """From one vertical datum to another, by way of the ellipsoid."""

    before: Callable[[Floats, GeoTransform, Window], Floats] | None
    added: Geoid | None
    removed: Geoid | None

    def __call__(self, heights: Floats, transform: GeoTransform, window: Window) -> Floats:
        heights = self.before(heights, transform, window) if self.before else heights.astype(float)
        for geoid, sign in ((self.added, 1.0), (self.removed, -1.0)):
            if geoid:
                geoid.add_to(heights, transform, window, sign)
        return heights


def converted(sheet: Sheet, own: Vertical, wanted: Vertical) -> Sheet:
    added, removed = (None if one.is_ellipsoidal else one.geoid for one in (own, wanted))
    keys = added and added.key, removed and removed.key
    if own.geoid is None or keys[0] == keys[1]:
        return sheet
    return sheet._replace(key=digest(sheet.key, keys), datum=Conversion(sheet.datum, added, removed))


def name_of(vertical: str) -> str:
    """The name of a `System.vertical`."""
    return "ellipsoidal" if vertical == ELLIPSOIDAL else parse(vertical).name


def describe_heights(sheets: Sequence[Sheet], origins: Sequence[Origin], datum: Datum) -> list[str]:
    """What was assumed of each kind of sheet, and how far it moves to be measured from `datum`."""
    kinds = defaultdict(list)
    for sheet, origin in zip(sheets, origins, strict=True):
        kinds[origin].append(sheet)
    texts = []
    for ((geoid, is_ellipsoidal, is_named), text), some in kinds.items():
        if geoid and datum == "ellipsoid" and (is_named or not is_ellipsoidal):
            text += f", made ellipsoidal with {geoid.name} ({_span(geoid, some, 1)})"
        elif geoid and datum == "sea-level" and is_ellipsoidal and not is_named:
            text += f", brought to sea level with {geoid.name} ({_span(geoid, some, -1)})"
        texts.append(text)
    return list(dict.fromkeys(filter(None, texts)))


def _span(geoid: Geoid, sheets: list[Sheet], sign: int) -> str:
    """The least and the most that the geoid moves a grid of points on the sheets."""
    found, sheets = [], sheets[:: len(sheets) // _PROBED_SHEETS + 1]
    side = math.isqrt(_PROBES // len(sheets))
    for sheet in sheets:
        top, bottom, left, right = sheet.window
        column, row = np.meshgrid(np.linspace(left, right - 1, side), np.linspace(top, bottom - 1, side))
        x, y = sheet.transform.position(column.ravel(), row.ravel())
        found.append(sign * geoid.worldwide().at(x, y, sheet.transform.crs))
    heights = np.concatenate(found)
    low, high = f"{np.fmin.reduce(heights):+.1f}", f"{np.fmax.reduce(heights):+.1f}"
    return f"{low} m" if low == high else f"{low} to {high} m"
