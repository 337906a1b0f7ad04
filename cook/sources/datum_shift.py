"""Choose one coordinate operation from each source's datum to WGS 84, and report it.

Left to itself, PROJ chooses point by point, so the ground jumps where two operations' areas of use meet.
The choice is pinned to the CRS of the sheets (see `crs.pinned`), so it reaches workers and cache keys.
"""

import functools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cook import tiling
from cook.sources.crs import (
    WGS84,
    convert,
    describe,
    has_datum,
    offline_pyproj,
    parse,
    pinned,
    same_datum,
    system_of,
    unpinned,
)
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.pages import hull
from cook.sources.settings import setting
from cook.sources.sheet import Sheet
from cook.workspace import Workspace

Area = tuple[float, float, float, float]  # West, south, east, north. West exceeds east across 180°.
Extent = tuple[GeoTransform, Window]


class Operation(NamedTuple):
    name: str  # Of its datum shifts alone, such as "OSGB36 to WGS 84 (6)".
    pipeline: str
    accuracy: float | None  # Metres.
    area: Area | None  # Where it is meant to be used.
    better: tuple[float, tuple[str, ...]] | None  # The accuracy and missing grids of a better operation.

    @property
    def is_ballpark(self) -> bool:
        """Whether PROJ knows no shift, and so applies none."""
        return "Ballpark" in self.name


def pin_operations(sheets: Sequence[Sheet]) -> list[Sheet]:
    """The sheets, with the same operation pinned to all that have the same CRS."""
    windows = defaultdict(list)
    for sheet in sheets:
        windows[sheet.transform].append(sheet.window)
    extents = [(transform, hull(some)) for transform, some in windows.items()]
    chosen = {one: replace(one, crs=_pin(one.crs, _in(one.crs, extents))) for one in windows if one.crs}
    return [sheet._replace(transform=chosen.get(sheet.transform, sheet.transform)) for sheet in sheets]


def pin_frame(crs: str, grids: Sequence[Grid]) -> str:
    """The CRS of a local tiling, with the operation of the grids in that CRS, or else one for all of them."""
    if all(same_datum(grid.transform.crs or crs, crs) for grid in grids) or not (system := describe(crs)):
        return crs
    extents = [(grid.transform, grid.extent) for grid in grids]
    return _pin(system.crs, _in(system.crs, extents) or extents)


def _pin(crs: str, extents: Iterable[Extent]) -> str:
    operation = _choose(crs, extents)
    return pinned(crs, operation.pipeline) if operation else crs


def report_operations(grids: Sequence[Grid], target: str, workspace: Workspace) -> list[str]:
    """Describe the operations that take `grids` to the CRS `target`, and warn of the poor ones."""
    extents = [(grid.transform, grid.extent) for grid in grids]
    shifted = [grid for grid in grids if grid.transform.crs and not same_datum(grid.transform.crs, target)]
    areas = {crs: _in(crs, extents) for grid in shifted if (crs := grid.transform.crs)}
    if shifted:
        areas[target] = _in(system_of(target).crs, extents) or extents
    cell = min((min(grid.spacing) for grid in shifted), default=0.0)
    texts = []
    for crs, some in areas.items():
        if operation := _choose(crs, some):
            texts.append(_report(crs, operation, cell, workspace))
            _warn_if_outside(operation, [grid for grid in shifted if grid.transform.crs == crs], workspace)
    return texts


def _in(crs: str, extents: list[Extent]) -> list[Extent]:
    return [extent for extent in extents if unpinned(extent[0].crs or "") == unpinned(crs)]


def _choose(crs: str, extents: Iterable[Extent]) -> Operation | None:
    """None if the CRS needs no shift, or is not on the Earth."""
    if same_datum(crs, WGS84) or not system_of(crs).on_earth:
        return None
    return _best(unpinned(crs), area_of(extents))


@functools.cache
def _best(crs: str, area: Area | None) -> Operation | None:
    """PROJ's first choice: of the operations that cover most of the area, the most accurate."""
    with offline_pyproj() as pyproj, warnings.catch_warnings(action="ignore"):
        interest = area and pyproj.transformer.AreaOfInterest(*area)
        group = pyproj.transformer.TransformerGroup(crs, WGS84, always_xy=True, area_of_interest=interest)
    if not group.transformers:
        return None
    best = group.transformers[0]
    steps = [step for step in best.description.split(" + ") if " to " in step]
    accuracy = best.accuracy if best.accuracy >= 0 else None
    missing = (
        (other.accuracy, tuple(grid.short_name for grid in other.grids if not grid.available))
        for other in group.unavailable_operations
        if 0 <= other.accuracy < (accuracy or math.inf) and any(grid.url for grid in other.grids)
    )
    used_in = best.area_of_use and best.area_of_use.bounds
    return Operation(
        " + ".join(steps) or best.description, best.definition, accuracy, used_in, next(missing, None)
    )


def area_of(extents: Iterable[Extent]) -> Area | None:
    """The bounds of `extents` in degrees, to within a datum shift; None if they cannot be mapped."""
    points = []
    for transform, (top, bottom, left, right) in extents:
        x, y = transform.position(
            *np.meshgrid(np.linspace(left, right - 1, 9), np.linspace(top, bottom - 1, 9))
        )
        points.append(convert(x.ravel(), y.ravel(), transform.crs and unpinned(transform.crs), WGS84))
    x, y = (both := np.hstack(points))[:, np.isfinite(both).all(axis=0)]
    if not len(x):
        return None
    x = min((x + 180) % 360 - 180, x % 360, key=np.ptp)
    west, east = ((float(end) + 180) % 360 - 180 for end in (x.min(), x.max()))
    return west, max(float(y.min()), -90.0), east, min(float(y.max()), 90.0)


def _warn_if_outside(operation: Operation, grids: list[Grid], workspace: Workspace) -> None:
    for grid in grids:
        for patch in grid.patches(grid.extent)[:100]:
            if (
                operation.area
                and (area := area_of([(grid.transform, patch)]))
                and not _overlap(area, operation.area)
            ):
                return workspace.warn(
                    f"the ground near {area[0]:.2f}°, {area[1]:.2f}° lies outside the area of "
                    f"{operation.name}, which is used for all sources in its CRS; cook that part separately"
                )


def _overlap(one: Area, other: Area) -> bool:
    def starts_in(a: Area, b: Area) -> bool:
        return b[2] - b[0] == 360 or (a[0] - b[0]) % 360 <= (b[2] - b[0]) % 360

    return one[1] <= other[3] and other[1] <= one[3] and (starts_in(one, other) or starts_in(other, one))


def _report(crs: str, operation: Operation, cell: float, workspace: Workspace) -> str:
    improve = ""
    if operation.better:
        accuracy, grids = operation.better
        with offline_pyproj() as pyproj:
            folder = Path(pyproj.datadir.get_user_data_dir())
        for grid in grids:
            workspace.inputs.exists(folder / grid)  # Installing it then makes the build run again.
        improve = f"; PROJ's grid {' and '.join(grids)} in {folder} would make it {accuracy:g} m"
    if operation.is_ballpark:
        if not _is_geocentric(parse(crs).ellipsoid):
            workspace.warn(_ballpark_warning(crs) + improve)
        return f"{parse(crs).datum.name} taken as WGS 84 (ballpark: no shift, accuracy unknown)"
    if operation.accuracy is None:
        return f"{operation.name}, accuracy not stated"
    text = f"{operation.name}, accurate to {operation.accuracy:g} m"
    if operation.accuracy > cell:
        workspace.note(f"the datum shift is {text}, which is more than a cell of {cell:.3g} m{improve}")
    return text


def _is_geocentric(figure: Any) -> bool:
    """Whether datums on this ellipsoid normally lie within metres of WGS 84: GRS 80, WGS 84 or a sphere."""
    axes = figure.semi_major_metre, figure.semi_minor_metre
    return axes[0] == axes[1] or math.dist(axes, tiling.WGS84) < 0.01


def _ballpark_warning(crs: str) -> str:
    parsed = parse(crs)
    with warnings.catch_warnings(action="ignore"):  # pyproj warns that a PROJ string loses the names.
        shift = f'"{(parsed.to_proj4() or "").removesuffix(" +type=crs")} +towgs84=DX,DY,DZ"'
    if has_datum(parsed):
        cause, remedy = (
            f"PROJ knows no way from {parsed.datum.name} to WGS 84 here",
            f"`crs = {shift}` in [[source]]",
        )
    else:
        cause = f"the CRS names the ellipsoid {parsed.ellipsoid.name}, but no datum"
        remedy = setting("crs", '"EPSG:CODE"') + f", or `crs = {shift}`"
    return (
        f"{cause}, so no datum shift is applied (a ballpark operation), and the ground may lie hundreds of "
        f"metres off; give {remedy}"
    )
