"""Scan each raster once, for its range and for nodata values that it does not declare."""

import functools
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.sources.band import BLACK, HIGH_SENTINELS, SENTINELS, Band
from cook.sources.grid import Window
from cook.sources.raster import Raster
from cook.store import Store, Table
from cook.workspace import Workspace, digest

_VERSION = 3

_NEAR = 500  # Real ground at a sentinel's height has more samples this near to it than exactly at it.


class BandStatistics(NamedTuple):
    low: float  # Of the valid stored values; above `high` if there are none.
    next_low: float  # The lowest but one; infinite if all are alike.
    high: float
    undeclared: tuple[float, ...]  # Sentinels found to mean nodata. The range leaves them out.
    is_complete: bool  # Whether every sample is valid.


class BandScan(NamedTuple):
    raster: Raster
    band: Band
    sentinels: tuple[float, ...]

    @property
    def key(self) -> str:
        reads = self.raster.key, self.band.key, self.sentinels
        return f"statistics{_VERSION}-{digest(reads)}"


def sentinels(raster: Raster, band: Band, is_dem: bool) -> tuple[float, ...]:
    """The stored values that may be undeclared nodata: sentinels, and those that decode to one."""
    if band.encoding:
        return tuple(dict.fromkeys((BLACK[band.encoding], *SENTINELS, *HIGH_SENTINELS)))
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


def scan_bands(jobs: Sequence[BandScan], workspace: Workspace, table: Table | None) -> list[BandStatistics]:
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
    low, next_low, high, gaps, *counts = figures
    return BandStatistics(
        low, next_low, high, tuple(compress(job.sentinels, counts)), not (gaps or any(counts))
    )


def _measure(job: BandScan) -> Floats:
    """The two lowest values, the highest, whether any is missing, then whether each sentinel means nodata."""
    if job.raster.check:
        job.raster.check()
    lowest, high, gaps = (np.inf, np.inf), -np.inf, False
    exact, near = np.zeros((2, len(job.sentinels)))
    for window in _pieces(job.raster):
        values = job.band.read(window).ravel()
        gaps = gaps or bool(np.isnan(values).any())
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
        close = [(i, value) for i, value in enumerate(job.sentinels) if least - _NEAR < value < most + _NEAR]
        for index, value in close:
            exact[index] += np.count_nonzero(equal := values == value)
            values[equal] = np.nan
        for index, value in close:
            near[index] += np.count_nonzero(np.abs(values - value) < _NEAR)
        lowest = _two_lowest(np.array([*lowest, *_two_lowest(values)]))
        high = np.fmax.reduce(values, initial=high)
    real = np.array(job.sentinels)[(exact > 0) & (exact <= near)]
    low, next_low = _two_lowest(np.array([*lowest, *real]))
    return np.array([low, next_low, real.max(initial=high), gaps, *(exact > near)])


def _two_lowest(values: Floats) -> tuple[float, float]:
    """Infinite for lack of values."""
    least = np.fmin.reduce(values, initial=np.inf)
    return least, values[values > least].min(initial=np.inf)


def _pieces(raster: Raster) -> Iterator[Window]:
    for area in raster.areas:
        for top in range(area.top, area.bottom, 256):
            for left in range(area.left, area.right, 2048):
                yield Window(top, top + 256, left, left + 2048).clipped(area)
