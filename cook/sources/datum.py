"""The vertical datum: from a source's heights to the tileset's, by a scale, an offset and a geoid."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.crs import metres_between, system_of
from cook.sources.grid import GeoTransform, Window
from cook.sources.limits import check_height_limit
from cook.sources.offline import any_case
from cook.sources.sampling import indices, positions, sample
from cook.sources.settings import SourceGroup, setting
from cook.sources.sheet import Sheet, Stack
from cook.workspace import digest

_MAX_UNDULATION = 200.0  # The Earth's geoid keeps within 110 m of the ellipsoid.
_PROBES = 64  # The geoid is evaluated at least this many times across each of its cells.


_EGM96 = Path(__file__).with_name("data") / "egm96.tif"
_PROJ_NAMES = {"egm96_15": "us_nga_egm96_15", "egm2008": "us_nga_egm08_25", "egm08": "us_nga_egm08_25"}


def find_geoid(name: str) -> Path:
    """The grid for "egm96", or for a name in PROJ's data folders. Raises ValueError if there is none."""
    if name.lower() == "egm96":
        return _EGM96
    import pyproj.datadir

    datadir: Any = pyproj.datadir
    lists = datadir.get_user_data_dir(), os.environ.get("PROJ_DATA", ""), datadir.get_data_dir()
    folders = list(dict.fromkeys(Path(one) for some in lists for one in str(some).split(os.pathsep) if one))
    stem = _PROJ_NAMES.get(name.lower(), name)
    for pattern in ("{}", "{}.tif", "{}.gtx", "*_{}.tif"):  # PROJ's names start with a country and an agency.
        for folder in folders:
            for path in filter(
                Path.is_file, sorted(folder.glob(any_case(pattern.format(glob.escape(stem)))))
            ):
                return path
    if stem.removesuffix(".tif") == "us_nga_egm96_15":
        return _EGM96
    raise ValueError(
        f"no such file: {stem}, here or in PROJ's data folders ({', '.join(map(str, folders))}); "
        'put the grid in one of them, or use the built-in "egm96"'
    )


class Geoid:
    """Heights of sea level above the ellipsoid."""

    def __init__(self, path: Path, sheets: list[Sheet]) -> None:
        self.path, self.key = path, digest([(sheet.key, sheet.transform, sheet.shift) for sheet in sheets])
        transforms = {sheet.transform for sheet in sheets}
        if len(transforms) != 1 or (transform := transforms.pop()).crs is None:
            raise InputError(f"{path}: is not one georeferenced grid, so it cannot be the `geoid`")
        self._stack = Stack(transform, sheets)
        self._rows = -np.inf, np.inf
        top, bottom, left, right = self._stack.extent
        turn = system_of(transform.crs).turn
        if turn and abs((right - left) * transform.across[0] - turn) < transform.across[0] / 2:
            # It goes round the world: repeat it, for the cell between its last column and its first.
            self._stack = Stack(
                transform, sheets + [sheet.on(transform, 0, right - left) for sheet in sheets]
            )
            self._rows = top, bottom - 1

    def at(self, x: Floats, y: Floats, crs: str | None) -> Floats:
        """Its heights in metres at points in `crs`, given as flat arrays; NaN where it has none."""
        column, row = indices(self._stack, x, y, crs)
        nearest = np.clip(row, *self._rows)  # A pole may lie half a cell past the last row.
        return sample(self._stack, column, np.where(abs(nearest - row) <= 0.5, nearest, row))

    def add_to(self, heights: Floats, transform: GeoTransform, window: Window) -> Floats:
        undulation = self._interpolated(transform, window)
        if (missing := ~(abs(undulation) <= _MAX_UNDULATION) & ~np.isnan(heights)).any():
            undulation[missing] = self._at_samples(*positions(transform, window, missing), transform.crs)
        return heights + undulation

    def _interpolated(self, transform: GeoTransform, window: Window) -> Floats:
        """Its heights over a window: evaluated at every few samples, and bilinear between those."""
        stride = int(np.clip(_cell(self._stack.transform) / _cell(transform) / _PROBES, 1, 16))
        (i, down), (j, across) = (np.divmod(np.arange(*ends), stride) for ends in (window[:2], window[2:]))
        row, column = np.mgrid[i[0] : i[-1] + 2, j[0] : j[-1] + 2] * float(stride)
        known = self.at(*transform.position(column.ravel(), row.ravel()), transform.crs).reshape(row.shape)
        rows = known[:, j - j[0]] + np.diff(known)[:, j - j[0]] * (across / stride)
        return rows[i - i[0]] + np.diff(rows, axis=0)[i - i[0]] * (down[:, None] / stride)

    def _at_samples(self, xs: Floats, ys: Floats, crs: str | None) -> Floats:
        """`at`, but raising an error where it has no value or an impossible one."""
        undulation = self.at(xs, ys, crs)
        if len(wrong := np.flatnonzero(~(abs(undulation) <= _MAX_UNDULATION))):
            x, y = xs[wrong[0]], ys[wrong[0]]
            if np.isnan(value := undulation[wrong[0]]):
                raise InputError(
                    f"{self.path}: has no value at {x:.6g}, {y:.6g}; the `geoid` must cover the source"
                )
            raise InputError(
                f"{self.path}: is {value:,.0f} m at {x:.6g}, {y:.6g}, so it is no geoid; "
                "`geoid` takes a grid such as EGM96 or EGM2008"
            )
        return undulation


def _cell(transform: GeoTransform) -> float:
    """Metres between rows."""
    return metres_between(transform, Window(0, 1, 0, 1))[1]


@dataclass(frozen=True)
class _VerticalShift:
    name: str
    scale: float
    offset: float
    geoid: Geoid | None

    def __call__(self, heights: Floats, transform: GeoTransform, window: Window) -> Floats:
        heights = heights * self.scale + self.offset
        check_height_limit(heights, f"{self.name}: `height_scale` or `height_offset`")
        return self.geoid.add_to(heights, transform, window) if self.geoid else heights


def with_datum(sheet: Sheet, group: SourceGroup, geoid: Geoid | None) -> Sheet:
    """The sheet with its group's `height_scale`, `height_offset` and `geoid` applied."""
    if geoid and not (sheet.transform.crs and system_of(sheet.transform.crs).on_earth):
        raise InputError(
            f"{sheet.name}: has no position on the Earth, so no `geoid` applies; use `height_offset`"
        )
    scale, offset = 1.0 if group.height_scale is None else group.height_scale, float(group.height_offset)
    if (scale, offset, geoid) == (1, 0, None):
        return sheet
    key = digest(sheet.key, scale, offset, geoid and geoid.key)
    return sheet._replace(key=key, datum=_VerticalShift(sheet.name, scale, offset, geoid))


def describe_datum(group: SourceGroup, stated: str | None) -> str:
    """What was assumed of a georeferenced group's heights. `stated` is the vertical CRS of its files."""
    if group.geoid:
        name = "EGM96" if group.geoid == _EGM96 else group.geoid.name
        text = f"{stated or 'above sea level'}, made ellipsoidal with {name}"
    elif stated and "ellipsoidal" in stated:
        text = "ellipsoidal, as the source states"
    else:
        text = f"{stated or 'not stated'}, taken as ellipsoidal (no geoid given)"
    return f"{text}, plus {group.height_offset:g} m" if group.height_offset else text


def sea_level_warning(path: Path, group: SourceGroup, stated: str | None) -> str | None:
    """The warning for the globe, if the files say that they are above sea level and nothing corrects that."""
    if not stated or "ellipsoidal" in stated or group.geoid or "height_offset" in group.model_fields_set:
        return None
    advice = setting("geoid", '"egm96"')
    return (
        f"{path}: its heights are above sea level ({stated}), but the globe's are above the ellipsoid, which "
        f"is up to 107 m off; give {advice}, or `height_offset = 0` to keep them as they are"
    )
