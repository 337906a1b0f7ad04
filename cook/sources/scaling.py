"""Convert a raster's stored values to metres, and check that the resulting heights are plausible."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.band import EARTH, TRENCH, Band, BandStatistics, advise_encoding
from cook.sources.crs import System
from cook.sources.heightmap import layout_warning
from cook.sources.limits import MAX_HEIGHT
from cook.sources.raster import Raster
from cook.sources.settings import SourceGroup, setting

Warn = Callable[[str], None]

_US_FOOT = 1200 / 3937
_UNITS = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("dm", "decimetre", "decimetres", "decimeter", "decimeters"), 0.1),
    **dict.fromkeys(("cm", "centimetre", "centimetres", "centimeter", "centimeters"), 0.01),
    **dict.fromkeys(("mm", "millimetre", "millimetres", "millimeter", "millimeters"), 0.001),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0),
    **dict.fromkeys(("ft", "foot", "feet", "internationalfoot", "internationalfeet", "footintl"), 0.3048),
    **dict.fromkeys(("usft", "ftus", "footus", "usfoot", "usfeet", "ussurveyfoot", "ussurveyfeet"), _US_FOOT),
}
_PIT = 1000  # Metres. A lowest value this far below the next lowest is probably nodata.
GIVE_RANGE = setting("height_range", "[LOW, HIGH]")


class HeightScale(NamedTuple):
    """Height = (`offset` + stored × `factor` / `full`) × `unit`."""

    factor: float = 1.0
    offset: float = 0.0
    unit: float = 1.0
    full: float = 1.0
    top: float | None = None  # The height of a stored `full`, which the formula may miss by rounding.

    @property
    def step(self) -> float:
        """Metres from one stored whole number to the next."""
        return self.factor / self.full * self.unit

    def __call__(self, stored: Floats) -> Floats:
        if self == _AS_STORED:
            return stored
        heights = self.offset + stored * self.factor / self.full
        if self.top is not None:
            heights[stored == self.full] = self.top
        return heights * self.unit

    def range(self, low: float, high: float) -> list[float]:
        """The heights of two stored values, the lower first."""
        if self == _AS_STORED:
            return [low, high]
        with np.errstate(over="ignore"):
            return sorted(self(np.array([low, high])).tolist())


_AS_STORED = HeightScale()


def choose_scale(
    raster: Raster, group: SourceGroup, system: System | None, warn: Warn, mostly_positive: bool = False
) -> HeightScale:
    """How stored values become metres.

    A header's factor or sign of depth is not applied if `height_scale` already does the same.
    `mostly_positive` describes the stored values.
    """
    given = unit_named(group.units or "m") or 1.0
    if group.height_range:
        low, high = group.height_range
        return HeightScale(high - low, low, given, raster.full_scale, high)
    if group.encoding:
        return HeightScale(unit=given)
    if not (math.isfinite(raster.scale + raster.offset) and raster.scale):
        raise InputError(
            f"{raster.name}: its scale is {raster.scale} and its offset {raster.offset}; give {GIVE_RANGE}"
        )
    unit = given if group.units else _stated_unit(raster, system, warn)
    if not math.isclose(group.height_scale or 1, raster.implied_scale, rel_tol=1e-4):
        unit *= raster.implied_scale
    # A BAG holds elevations, though its CRS speaks of depth.
    depths = system is not None and (system.height_unit or 1) < 0 and raster.driver != "BAG"
    depths |= raster.depths and not (mostly_positive and (group.height_scale or 1) < 0)
    return HeightScale(raster.scale, raster.offset, -unit if depths else unit)


@functools.lru_cache(64)
def unit_named(name: str) -> float | None:
    """The metres in a unit of length, however it is spelt; None if it is unknown."""
    return _UNITS.get("".join(filter(str.isalpha, name.lower())))


def _stated_unit(raster: Raster, system: System | None, warn: Warn) -> float:
    of_band = unit_named(raster.unit or "")
    of_crs = abs(system.height_unit) if system and system.height_unit else None
    advice = "say which with " + setting("units", '"ft"') + ', or "m" or "us-ft"'
    if of_band and of_crs and not math.isclose(of_band, of_crs, rel_tol=1e-4):
        warn(f"its heights are read in its band's unit, {raster.unit}, but its CRS has another; {advice}")
        return of_band
    if unit := of_crs or of_band:
        return unit
    if raster.unit and raster.unit.lower() not in ("unknown", "unspecified", "none"):
        warn(f"its heights are in {raster.unit!r:.40}, which is taken to be metres; {advice}")
    elif system and not system.geographic and math.isclose(system.unit, 0.3048, rel_tol=1e-4):
        warn(f"its CRS is in feet, but its heights have no stated unit and are taken as metres; {advice}")
    return 1.0


def check_heights(
    raster: Raster,
    group: SourceGroup,
    system: System | None,
    found: BandStatistics,
    scale: HeightScale,
    warn: Warn,
) -> None:
    """Refuse impossible heights, and warn of improbable ones."""
    _warn_of_undeclared(raster, found, group, warn)
    if layout := layout_warning(raster, group):
        warn(layout)
    if found.low > found.high:
        return
    low, high = scale.range(found.low, found.high)
    heights = f"its heights would run from {low:.6g} to {high:.6g} m"
    earthly = EARTH[0] <= low and high <= EARTH[1]
    give_nodata = setting("nodata", _shortest(found.low if -low > high else found.high))
    if group.encoding and not earthly:
        advice = advise_encoding(raster.pixels.read(raster.middle).values)
        raise InputError(f"{raster.name}: as {group.encoding}, {heights}, which is impossible; {advice}")
    if not max(-low, high) <= MAX_HEIGHT:
        remedy = layout or f"if the extreme means no data, give {give_nodata}"
        raise InputError(f"{raster.name}: {heights}, past the limit of {MAX_HEIGHT:,.0f}; {remedy}")
    if _lacks_range(raster, group, scale):
        levels = f"stores levels from 0 to {raster.full_scale:.0f}, not heights"
        remedy = f"give the heights of those two as {GIVE_RANGE}, or `units` if they are heights"
        if not earthly:
            also = f"; and {layout}" if layout else ""
            raise InputError(f"{raster.name}: {levels}: as metres, {heights}; {remedy}{also}")
        warn(f"{levels}, and a level is taken to be a metre; {remedy}")
    elif group.encoding and high < TRENCH:
        warn(f"as {group.encoding}, {heights}; {advise_encoding(raster.pixels.read(raster.middle).values)}")
    elif group.height_range:
        if not -0.01 <= found.low / scale.full <= found.high / scale.full <= 1.01:
            warn(f"`height_range` is for values from 0 to {scale.full:g}, but it has others, so {heights}")
    elif group.height_scale is None:
        if system and system.on_earth and not earthly:
            warn(f"{heights}, as nowhere on Earth; it may need {give_nodata}, or `units` if not in metres")
        elif scale.unit < 0 and found.high < -found.low:
            warn(
                f"it states that it holds depths, so {heights}; "
                f"if it holds heights, give {setting('height_scale', '-1')}"
            )
        elif system and group.nodata != () and _PIT < (found.next_low - found.low) * scale.step < math.inf:
            advice = setting("nodata", _shortest(found.low))
            warn(
                f"its lowest value lies over {_PIT:,} m below all others; if it means no data, give {advice}"
            )


def _warn_of_undeclared(raster: Raster, found: BandStatistics, group: SourceGroup, warn: Warn) -> None:
    if not (found.undeclared or any(found.rims)):
        return
    declared, undeclared = Band.of(raster, group).nodata, found.undeclared + found.rims.collars
    values = " and ".join(map(_shortest, undeclared))
    advice = setting("nodata", f"[{', '.join(map(_shortest, declared + undeclared)) or 'nan'}]")
    if group.nodata is not None:
        if undeclared:
            warn(f"holds {values}, which `nodata` leaves a height; if it means no data, give {advice}")
        return
    if undeclared:
        warn(
            f"holds {values}, which it does not declare as nodata but is taken so; "
            f"confirm with {advice}, or keep it as a height with `nodata = []`"
        )
    if found.rims.halo_at_voids or found.rims.halo_at_border:
        warn(
            "its rim lies impossibly far from the ground, as if resampled against nodata, and is left out; "
            f"confirm with {advice}, or keep every value with `nodata = []`"
        )


def _shortest(value: float) -> str:
    return repr(value).removesuffix(".0")


def _lacks_range(raster: Raster, group: SourceGroup, scale: HeightScale) -> bool:
    """Whether it is a game's heightmap, and nothing says what its levels mean."""
    explained = group.encoding or group.height_range or group.units or group.height_scale is not None
    return (
        raster.transform is None
        and raster.dtype.kind == "u"
        and scale == HeightScale()
        and not (explained or raster.unit)
    )
