"""Scan each raster once, for its range and for nodata values that it does not declare."""

import functools
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.sources.band import HIGH_SENTINELS, SENTINELS, VOIDS, Band
from cook.sources.grid import Window
from cook.sources.raster import Raster
from cook.sources.rims import Cliffs, Rims, RimSurvey
from cook.store import Store, StoredTable
from cook.workspace import Workspace, digest

_NEAR = 500  # Real ground at a sentinel's height has more samples this near to it than exactly at it.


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
