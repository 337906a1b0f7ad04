"""The values that a raster stores, with NaN for no data, and the scan for nodata that it does not declare."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.errors import InputError
from cook.sources.grid import Window
from cook.sources.raster import PixelReader, Raster
from cook.sources.rims import Cliffs, Halo, Rims, RimSurvey
from cook.sources.settings import Encoding, SourceGroup, setting
from cook.store import Store, StoredTable
from cook.workspace import Workspace, digest
from formats.raster_dem import ENCODINGS

EARTH = (-11_500.0, 9_000.0)  # No ground lies lower or higher.
TRENCH = -8_000.0  # Hardly a map lies wholly below this.
# What each encoding's pixel for no data decodes to: black, or (128, 0, 0) in that of Japan's GSI.
VOIDS: dict[Encoding, float] = {"terrain-rgb": -10_000.0, "terrarium": -32_768.0, "gsi": -83_886.08}

# The values that people use for nodata, and forget to declare.
SENTINELS = (-999_999.0, -99_999.0, -32_768.0, -32_767.0, -9_999.0, -999.0)
HIGH_SENTINELS = (32_767.0, 65_535.0)  # In a game's heightmap these are only the highest peak.

_LOWEST_LAND = -500
_HUGE = 1e30  # Files use the limits of float32 as nodata, rounded to any number of digits.

_NEAR = 500  # Real ground at a sentinel's height has more samples this near to it than exactly at it.


@dataclass(frozen=True)
class Band:
    name: str
    pixels: PixelReader
    encoding: Encoding | None
    nodata: tuple[float, ...]
    masks: bool  # Whether an alpha band or a mask counts.
    halo: Halo | None = None

    @classmethod
    def of(cls, raster: Raster, group: SourceGroup) -> "Band":
        if group.encoding and not (raster.colour and raster.dtype == np.uint8):
            raise InputError(
                f"{raster.name}: is not an 8-bit colour image, so remove `encoding` from its [[source]]"
            )
        if group.encoding and raster.lossy:
            raise InputError(
                f"{raster.name}: {raster.lossy} alters colours, and so its heights; use the original PNG"
            )
        nodata: tuple[float, ...] = () if raster.nodata is None else (raster.nodata,)
        if group.encoding and nodata:  # It stands for the pixel that has this value in every channel.
            nodata = (float(_unpack(np.full(3, nodata[0]), group.encoding)),)
        if group.encoding == "gsi":
            nodata += (VOIDS["gsi"],)
        nodata = nodata if group.nodata is None else group.nodata
        if nodata and raster.dtype.kind == "f":
            with np.errstate(over="ignore"):
                nodata = tuple(np.array(nodata).astype(raster.dtype).tolist())
        return cls(raster.name, raster.pixels, group.encoding, nodata, group.nodata != ())

    @property
    def key(self) -> tuple[object, ...]:
        """The settings that decide the values, for cache keys."""
        return self.encoding, self.nodata, self.masks, self.halo

    def read(self, window: Window) -> Floats:
        if self.halo is None:
            return self._read(window)
        around = self.halo.around(window)
        stored = self._read(around)
        self.halo.trim(stored)
        return stored[window.within(around)]

    def _read(self, window: Window) -> Floats:
        values, masked = self.pixels.read(window)
        masked = masked if self.masks else None
        if self.encoding:
            values = _unpack(values, self.encoding)
        elif values.ndim == 3:
            values = self._grey(values, masked)
        with np.errstate(invalid="ignore"):  # Signalling NaNs.
            stored = values.astype(np.float64)
        if values.dtype.kind == "f" and not -_HUGE < float(values.min()) <= float(values.max()) < _HUGE:
            stored[~(np.abs(stored) < _HUGE)] = np.nan
        for value in self.nodata:
            stored[stored == value] = np.nan
        if masked is not None:
            stored[masked] = np.nan
        return stored

    def _grey(self, colours: Array, masked: Array | None) -> Array:
        shown = colours.reshape(3, -1) if masked is None else colours[:, ~masked]
        if (shown != shown[0]).any():
            raise InputError(f"{self.name}: is a colour image, not a grey one; {advise_encoding(shown)}")
        return colours[0]


def _unpack(colours: Array, encoding: Encoding) -> Floats:
    red, green, blue = colours.astype(np.float64)
    packed = red * 65536 + green * 256 + blue
    if encoding == "gsi":
        return np.where(red < 128, packed, packed - 2**24) / 100
    return ENCODINGS["mapbox" if encoding == "terrain-rgb" else encoding].heights(packed)


def advise_encoding(colours: Array) -> str:
    """The ways to read pixels, given as [red green blue, ...], that give possible heights: land first."""
    colours = colours[:, colours.any(axis=0)]
    choices = []
    for encoding, void in VOIDS.items() if colours.dtype == np.uint8 else ():
        heights = _unpack(colours, encoding)
        heights = heights[~np.isin(heights, (void, *SENTINELS, *HIGH_SENTINELS))]
        if heights.size and heights.min() >= EARTH[0] and TRENCH < heights.max() <= EARTH[1]:
            choices.append((encoding, heights.min(), heights.max()))
    choices.sort(key=lambda choice: choice[2] < _LOWEST_LAND)
    advice = [
        f"{encoding} gives {low:.0f} to {high:.0f} m: try " + setting("encoding", f'"{encoding}"')
        for encoding, low, high in choices
    ]
    return "; or ".join(advice) or (
        "no `encoding` gives possible heights: "
        f"it may be a picture, or keep its heights in one channel, as with {setting('band', '1')}"
    )


class BandStatistics(NamedTuple):
    low: float  # Of the valid stored values; above `high` if there are none.
    next_low: float  # The lowest but one; infinite if all are alike.
    high: float
    undeclared: tuple[float, ...]  # Sentinels found to mean nodata. The range leaves them out.
    is_complete: bool  # Whether every sample is valid.
    rims: Rims  # The range includes their values.


class BandScan(NamedTuple):
    raster: Raster
    band: Band
    sentinels: tuple[float, ...]
    cliffs: Cliffs | None  # None if no collar or halo is to be looked for.

    @property
    def key(self) -> str:
        reads = self.raster.key, self.band.key, self.sentinels, self.cliffs
        return f"statistics-{digest(reads)}"


def sentinels(raster: Raster, band: Band, is_dem: bool) -> tuple[float, ...]:
    """The stored values that may be undeclared nodata: sentinels, and those that decode to one."""
    if band.encoding:
        return tuple(dict.fromkeys((VOIDS[band.encoding], *SENTINELS, *HIGH_SENTINELS)))
    return _sentinels(raster.dtype, raster.implied_scale, raster.offset, raster.scale, is_dem)


@functools.lru_cache(64)
def _sentinels(
    dtype: np.dtype[Any], implied_scale: float, offset: float, scale: float, is_dem: bool
) -> tuple[float, ...]:
    values = np.array(SENTINELS + HIGH_SENTINELS * is_dem)
    with np.errstate(all="ignore"):
        stored = (np.array(SENTINELS) / implied_scale - offset) / scale
        nearest = stored.astype(dtype) if dtype.kind == "f" else np.rint(stored)
        decoding = nearest[np.isfinite(nearest) & (abs(nearest - stored) <= 1e-6 * abs(stored))]
    return tuple(dict.fromkeys([*values.tolist(), *decoding.tolist()]))


def scan_bands(
    jobs: Sequence[BandScan], workspace: Workspace, table: StoredTable | None
) -> list[BandStatistics]:
    """Each scan is stored as it ends, so that a killed build loses none. `table` is quicker to read."""
    keys = [job.key for job in jobs]
    figures = {key: table and table.get(key) for key in keys}
    new = {key: job for key, job in zip(keys, jobs, strict=True) if not figures[key]}
    for key, found in zip(
        new, workspace.map("scanning", _scan, workspace.store, [*new.values()]), strict=True
    ):
        figures[key] = found
        if table:
            table.put(key, found)
        else:
            workspace.store.used.add(key)
    return [_statistics(job, figures[key]) for key, job in zip(keys, jobs, strict=True)]


def _scan(store: Store, job: BandScan) -> list[float]:
    return store.fetch(job.key, lambda: {"figures": _measure(job)})["figures"].tolist()


def _statistics(job: BandScan, figures: Any) -> BandStatistics:
    low, next_low, high, gaps, at_voids, at_border, *rest = figures
    undeclared = tuple(compress(job.sentinels, rest))
    rims = Rims(tuple(rest[len(job.sentinels) :]), bool(at_voids), bool(at_border))
    return BandStatistics(low, next_low, high, undeclared, not (gaps or undeclared), rims)


def _measure(job: BandScan) -> Floats:
    """The figures that `_statistics` unpacks. They end with a flag for each sentinel, then the collars."""
    if job.raster.check:
        job.raster.check()
    lowest, high, gaps = (np.inf, np.inf), -np.inf, False
    exact, near = np.zeros((2, len(job.sentinels)))
    survey = RimSurvey(job.raster.shape, job.cliffs) if job.cliffs else None
    for window in _pieces(job.raster):
        values = job.band.read(window)
        gaps = gaps or bool(np.isnan(values).any())
        least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        close = [(i, value) for i, value in enumerate(job.sentinels) if least - _NEAR < value < most + _NEAR]
        for index, value in close:
            exact[index] += np.count_nonzero(equal := values == value)
            values[equal] = np.nan
        for index, value in close:
            near[index] += np.count_nonzero(np.abs(values - value) < _NEAR)
        if survey:
            survey.add(window, values)
        lowest = _two_lowest(np.array([*lowest, *_two_lowest(values)]))
        high = np.fmax.reduce(values, None, initial=high)
    real = np.array(job.sentinels)[(exact > 0) & (exact <= near)]
    low, next_low = _two_lowest(np.array([*lowest, *real]))
    collars, *halos = survey.result() if survey else Rims()
    return np.array([low, next_low, real.max(initial=high), gaps, *halos, *(exact > near), *collars])


def _two_lowest(values: Floats) -> tuple[float, float]:
    """Infinite for lack of values."""
    least = np.fmin.reduce(values, None, initial=np.inf)
    return least, values[values > least].min(initial=np.inf)


def _pieces(raster: Raster) -> Iterator[Window]:
    for area in raster.areas:
        for top in range(area.top, area.bottom, 256):
            for left in range(area.left, area.right, 2048):
                yield Window(top, top + 256, left, left + 2048).clipped(area)
