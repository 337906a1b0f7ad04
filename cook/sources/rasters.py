"""Make sheets from a group's rasters and heightmaps: open, georeference, scan and scale each."""

import glob
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources import esri, whole_files
from cook.sources.alignment import align
from cook.sources.archives import Member
from cook.sources.band import Band, BandScan, BandStatistics, scan_bands, sentinels
from cook.sources.block_cache import with_block_cache
from cook.sources.damage import read_start
from cook.sources.dem import open_dem
from cook.sources.gdal import UnknownFormat
from cook.sources.georeference import Georeference, georeference
from cook.sources.grid import Window
from cook.sources.headers import Headers
from cook.sources.heightmap import RAW_TYPES, open_npy, open_raw
from cook.sources.offline import Guard
from cook.sources.raster import Raster
from cook.sources.rims import Cliffs, Halo, Rims
from cook.sources.scaling import GIVE_RANGE, HeightScale, Warn, check_heights, choose_scale
from cook.sources.selection import rasters_in
from cook.sources.settings import SourceGroup, setting
from cook.sources.sheet import Sheet
from cook.sources.tile_sets import join_tiles
from cook.store import StoredTable
from cook.workspace import Workspace, digest
from formats import ascii_grid, exr

_BARE = ("", ".bin", ".dat", ".bytes")  # RAW files, if `sample_type` says so.
_RECORDED_AT_ONCE = 64  # Files.


class Opened(NamedTuple):
    sheets: list[Sheet]
    applied: set[str]  # The settings that meant something for at least one file.


@dataclass(frozen=True)
class RasterHeights:
    """A raster's values in metres, in the row and column order of its `Georeference`."""

    band: Band
    scale: HeightScale
    where: Georeference

    def read(self, window: Window) -> Floats:
        stored = self.band.read(self.where.flipped(window))
        rows, columns = (-1 if flip else 1 for flip in self.where.flips)
        return self.scale(stored)[::rows, ::columns]


class _Warnings:
    """Warnings about files, each given once however many files it is true of."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)

    def about(self, raster: Raster) -> Warn:
        return lambda message: self._names[message].append(raster.name)

    def report(self, workspace: Workspace) -> None:
        for message, (first, *others) in self._names.items():
            workspace.warn(f"{first}{f' (and {len(others):,} more)' if others else ''}: {message}")


def open_rasters(members: Sequence[Member], group: SourceGroup, guard: Guard, workspace: Workspace) -> Opened:
    warnings = _Warnings()
    headers = Headers(members[0].path.parent, group, guard, workspace) if len(members) > 1 else None
    rasters = [
        _open(member, group, guard, workspace, warnings, headers) for member in _recorded(members, workspace)
    ]
    _refuse_pictures(rasters, group)
    rasters = join_tiles([with_block_cache(raster, workspace.store) for raster in rasters], workspace)
    georeferences = [georeference(raster, group, warnings.about(raster)) for raster in rasters]
    _check_heightmaps(
        [one for one, at in zip(rasters, georeferences, strict=True) if at.by_settings], group, workspace
    )
    jobs, statistics = _scan(rasters, georeferences, group, workspace, headers.table if headers else None)
    if headers:
        headers.table.save()
    sheets, scales = [], []
    for (raster, band, *_), where, found in zip(jobs, georeferences, statistics, strict=True):
        scale = choose_scale(raster, group, where.system, warnings.about(raster), found.high > -found.low)
        scales.append(scale)
        check_heights(raster, group, where.system, found, scale, warnings.about(raster))
        if found.low <= found.high:
            sheets += _sheets(raster, RasterHeights(band, scale, where), found)
    warnings.report(workspace)
    _check_range(rasters[0], statistics, scales, group, workspace)
    return Opened(sheets, _applied(rasters, georeferences))


def open_as_stored(path: Path, guard: Guard, workspace: Workspace, crs: str | None = None) -> list[Sheet]:
    """The sheets of a raster that is not ground, such as a geoid. Its values are not checked or filled.

    `crs` is taken to be its own if it has coordinates and states none.
    """
    group, warnings = SourceGroup.model_validate({"files": str(path)}), _Warnings()
    sheets = []
    for raster in (_open(member, group, guard, workspace, warnings) for member in rasters_in(path)):
        if raster.transform and not raster.transform.crs:
            group = group.model_copy(update={"crs": crs})
        band = Band.of(raster, group)
        scale = choose_scale(raster, group, None, warnings.about(raster))
        where = georeference(raster, group, warnings.about(raster))
        sheets += _sheets(raster, RasterHeights(band, scale, where))
    warnings.report(workspace)
    return align(sheets)


def _recorded(members: Sequence[Member], workspace: Workspace) -> Iterator[Member]:
    """The members. If they are many, their files are recorded as inputs in batches, with progress."""
    if len(members) < _RECORDED_AT_ONCE:
        yield from members
        return
    for start in range(0, len(members), _RECORDED_AT_ONCE):
        batch = members[start : start + _RECORDED_AT_ONCE]
        workspace.inputs.record(member.path for member in batch)
        yield from batch
        workspace.progress("opening", start + len(batch), len(members))


def _open(
    member: Member,
    group: SourceGroup,
    guard: Guard,
    workspace: Workspace,
    warnings: _Warnings,
    headers: Headers | None = None,
) -> Raster:
    if not (raster := headers and headers.get(member)):
        raster = _open_by_format(member, group, guard, workspace)
        if headers:
            headers.put(member, raster)
    prj = guard.side_file(member, ".prj") if raster.transform else None
    return esri.with_prj(raster, prj, group, warnings.about(raster)) if prj else raster


def _open_by_format(member: Member, group: SourceGroup, guard: Guard, workspace: Workspace) -> Raster:
    head, path, suffix = read_start(member), member.path, member.path.suffix.lower()
    if suffix == ".npy":
        return open_npy(path, workspace.inputs)
    has_header = suffix in (".raw", ".f32") and workspace.inputs.exists(path.with_suffix(".hdr"))
    if (suffix in RAW_TYPES and not has_header) or (group.sample_type and suffix in _BARE):
        return open_raw(path, group, workspace.inputs)
    if head.startswith(exr.MAGIC):
        return whole_files.open_whole(member, whole_files.decode_exr, group, workspace)
    if ascii_grid.needs_decoding(head):
        return whole_files.open_whole(member, whole_files.decode_ascii_grid, group, workspace)
    if member.suffix not in (".xyz", ".csv", ".tsv") or head.lower().startswith(b"ncols"):
        try:
            return open_dem(member, group, guard, workspace)
        except UnknownFormat:
            if re.search(rb"[\1-\10]|\0{4}", head):  # It is not text, so it is no table either.
                raise
    return whole_files.open_whole(member, whole_files.decode_table, group, workspace)


def _refuse_pictures(rasters: list[Raster], group: SourceGroup) -> None:
    """A colour image among DEMs is an orthophoto or a shaded relief."""
    if group.encoding or all(raster.colour for raster in rasters):
        return
    images = ((raster.name, raster.pixels.read(raster.middle).values) for raster in rasters if raster.colour)
    if pictures := [name for name, colours in images if (colours != colours[0]).any()]:
        patterns = [glob.escape(os.path.basename(name)).replace(" ", "?") for name in pictures[:5]]
        others = f", or a pattern that matches all {len(pictures):,}" if pictures[5:] else ""
        raise InputError(
            f"{pictures[0]}: is a colour image among DEMs, such as an orthophoto; "
            f"leave it out with {setting('exclude', json.dumps(patterns, ensure_ascii=False))}{others}"
        )


def _scan(
    rasters: list[Raster],
    georeferences: list[Georeference],
    group: SourceGroup,
    workspace: Workspace,
    table: StoredTable | None,
) -> tuple[list[BandScan], list[BandStatistics]]:
    """Scan the rasters, and again those that prove to have another sample type, a collar or a halo."""
    jobs = [_job(raster, where, group) for raster, where in zip(rasters, georeferences, strict=True)]
    statistics = scan_bands(jobs, workspace, table)
    for index, raster in enumerate(rasters):
        if (typed := esri.with_likely_type(raster, statistics[index], group)) is not raster:
            advice = setting("sample_type", f'"{raster.dtype.name}"')
            workspace.note(
                f"{raster.name}: its header has no PIXELTYPE, and its values suit {typed.dtype.name}, "
                f"so it is read as that; else give {advice}"
            )
            jobs[index] = _job(typed, georeferences[index], group)
            [statistics[index]] = scan_bands([jobs[index]], workspace, table)

    collars = {value for found in statistics for value in found.rims.collars}
    for index, found in enumerate(statistics):
        # A sheet that is all collar has no edge to show it.
        if found.low == found.high and found.low in collars:
            statistics[index] = found._replace(rims=Rims((found.low,)))
    jobs = [_without_undeclared(job, found, group) for job, found in zip(jobs, statistics, strict=True)]
    trimmed = [index for index, found in enumerate(statistics) if any(found.rims)]
    again = scan_bands([jobs[index] for index in trimmed], workspace, table)
    for index, found in zip(trimmed, again, strict=True):
        statistics[index] = found._replace(
            undeclared=statistics[index].undeclared, rims=statistics[index].rims
        )
    return jobs, statistics


def _job(raster: Raster, where: Georeference, group: SourceGroup) -> BandScan:
    band = Band.of(raster, group)
    if group.nodata == ():
        return BandScan(raster, band, (), None)
    is_dem = raster.transform is not None and group.height_range is None
    cliffs = None
    if is_dem and where.system:
        step = choose_scale(raster, group, where.system, lambda _: None).step * (group.height_scale or 1)
        cliffs = Cliffs.of(math.hypot(*where.transform.down) * where.system.unit, abs(step))
    return BandScan(raster, band, sentinels(raster, band, is_dem), cliffs)


def _without_undeclared(job: BandScan, found: BandStatistics, group: SourceGroup) -> BandScan:
    """The job with what its scan found to be no data taken out of its band. `nodata` overrules the values."""
    band, rims = job.band, found.rims
    if group.nodata is None and (found.undeclared or rims.collars):
        band = replace(band, nodata=band.nodata + found.undeclared + rims.collars)
    if job.cliffs and (rims.halo_at_voids or rims.halo_at_border):
        rows, columns = job.raster.shape
        band = replace(
            band, halo=Halo(Window(0, rows, 0, columns), rims.halo_at_border, job.cliffs.tolerance)
        )
    return job._replace(band=band, cliffs=None)


def _sheets(raster: Raster, samples: RasterHeights, found: BandStatistics | None = None) -> list[Sheet]:
    """Only ground is scanned, and only its voids are filled."""
    where = samples.where
    key = digest((raster.key, samples.band.key, *samples.scale, where.flips))
    return [
        Sheet(
            raster.name,
            key,
            where.transform,
            where.flipped(area),
            samples,
            fills=found is not None,
            vertical=where.system.vertical if where.system else None,
            sample_bytes=raster.dtype.itemsize,
            is_mask=found is not None and found.low >= 0 and found.high == 1,
            is_complete=found is not None and found.is_complete,
            is_trimmed=found is not None and any(found.rims),
        )
        for area in raster.areas
    ]


def _check_heightmaps(heightmaps: list[Raster], group: SourceGroup, workspace: Workspace) -> None:
    if len(heightmaps) > 1:
        raise InputError(
            f"{heightmaps[0].name} and {heightmaps[1].name} have no georeference, so one hides the other; "
            "give each a [[source]] of its own, with `offset = [x, z]`, or name tiles like h_x0_y0.png"
        )
    if heightmaps and not (group.size or group.spacing or heightmaps[0].spacing):
        workspace.note(
            f"{heightmaps[0].name}: samples are taken to be 1 m apart; else give {setting('size', 'METRES')}"
        )


def _check_range(
    first: Raster,
    statistics: list[BandStatistics],
    scales: list[HeightScale],
    group: SourceGroup,
    workspace: Workspace,
) -> None:
    """Check the range of the whole group, since a single sheet may well be empty or all at sea level."""
    low, high = min(found.low for found in statistics), max(found.high for found in statistics)
    if low > high:
        advice = setting("nodata", "[]")
        raise InputError(
            f"{first.name}: every sample is nodata; if its nodata value is a real height, give {advice}"
        )
    as_stored = set(scales) == {HeightScale()} and group.height_scale is None and group.units is None
    if as_stored and low >= 0 and 0 < high <= 1:
        workspace.warn(
            f"{first.name}: all its heights lie in 0..1, so they may be fractions of a range; "
            f"give {GIVE_RANGE}"
        )
    elif group.height_range and first.dtype.kind != "f" and 0 <= low < high <= first.full_scale / 256:
        workspace.warn(
            f"{first.name}: its values reach only {high:g} of {first.full_scale:.0f}, so `height_range` "
            "leaves it almost flat; if it was saved with more bits than it uses, give `height_scale` instead"
        )


def _applied(rasters: list[Raster], georeferences: list[Georeference]) -> set[str]:
    applied = {"crs", "band", "variable", "encoding", "nodata", "height_range", "units"}
    if any(where.by_settings for where in georeferences):
        applied |= {"size", "spacing", "flip"}
    if any(raster.untyped for raster in rasters):
        applied.add("sample_type")
    if any(raster.driver == "netCDF" for raster in rasters):
        applied.add("axes")
    if any(raster.driver.startswith("RAW") for raster in rasters):
        applied |= {"width", "depth", "sample_type", "byte_order"}
    return applied
