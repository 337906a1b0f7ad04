"""Geoids: grids of the height of sea level above the ellipsoid."""

import copy
import functools
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.errors import InputError
from cook.inputs import Inputs
from cook.jit import inline, kernel
from cook.sources import gdal
from cook.sources.cache import DECODED
from cook.sources.crs import WGS84, convert, metres_between, offline_pyproj, parse, system_of
from cook.sources.datum_shift import Area
from cook.sources.grid import GeoTransform, Window
from cook.sources.offline import any_case
from cook.sources.sampling import indices, positions, sample
from cook.sources.sheet import Sheet, Stack
from cook.workspace import digest

_MAX_UNDULATION = 200.0  # The Earth's geoid keeps within 110 m of the ellipsoid.
_PROBES = 64  # The geoid is evaluated at least this many times across each of its cells.
_NODES = 128  # Across a square of the evaluated heights, which are cached.
_GAP = np.float32(-88.8888)  # Marks no data in .gtx files, and in rasters that were converted from them.

EGM96_FILE = Path(__file__).with_name("data") / "egm96.tif"
_PROJ_NAMES = {"egm96_15": "us_nga_egm96_15", "egm2008": "us_nga_egm08_25", "egm08": "us_nga_egm08_25"}


class Geoid:
    """Heights of sea level above the ellipsoid."""

    def __init__(self, path: Path, sheets: list[Sheet]) -> None:
        self.path, self.key = path, digest([(sheet.key, sheet.transform, sheet.shift) for sheet in sheets])
        self.name = path.name
        self._beyond: Geoid | None = None
        transforms = {sheet.transform for sheet in sheets}
        if len(transforms) != 1 or (transform := transforms.pop()).crs is None:
            raise InputError(f"{path}: is not one georeferenced grid, so it cannot be the `geoid`")
        self._stack, self._cell = Stack(transform, sheets), _cell(transform)
        self._rows = -np.inf, np.inf
        top, bottom, left, right = self._stack.extent
        turn = system_of(transform.crs).turn
        if turn and abs((right - left) * transform.across[0] - turn) < transform.across[0] / 2:
            # It goes round the world: repeat it, for the cell between its last column and its first.
            copies = [sheet.on(transform, 0, by) for sheet in sheets for by in (left - right, right - left)]
            self._stack = Stack(transform, sheets + copies)
            self._rows = top, bottom - 1

    def worldwide(self) -> "Geoid":
        """The same, with EGM96 wherever it has no value."""
        if self._beyond:
            return self
        whole = copy.copy(self)
        whole._beyond, whole.key = EGM96, digest(self.key, EGM96.key)
        return whole

    def at(self, x: Floats, y: Floats, crs: str | None) -> Floats:
        """Its heights in metres at points in `crs`, given as flat arrays; NaN where it has none."""
        column, row = indices(self._stack, x, y, crs)
        nearest = np.clip(row, *self._rows)  # A pole may lie half a cell past the last row.
        heights = sample(self._stack, column, np.where(abs(nearest - row) <= 0.5, nearest, row), self._read)
        if self._beyond and (gaps := np.isnan(heights)).any():
            heights[gaps] = self._beyond.at(x[gaps], y[gaps], crs)
        return heights

    def add_to(self, heights: Floats, transform: GeoTransform, window: Window, sign: float = 1.0) -> None:
        """Add it to a window's samples, in place. It is evaluated at every few, and bilinear between."""
        stride = max(1, int(min(self._cell / _cell(transform) / _PROBES, 16)))
        missed, lines = np.zeros(window.shape, bool), np.empty((2, window.shape[1]))
        for square in window.squares(_NODES * stride):
            nodes = self._nodes(transform, square, stride)
            _add(
                heights, missed, window.top, window.left, nodes, square.top, square.left, stride, sign, lines
            )
        if missed.any():
            heights[missed] += sign * self._at_samples(*positions(transform, window, missed), transform.crs)

    def _read(self, window: Window) -> Floats:
        heights = self._stack.read(window)
        return np.where(heights.astype(np.float32) == _GAP, np.nan, heights)

    def _nodes(self, transform: GeoTransform, square: Window, stride: int) -> Floats:
        """Its heights at every `stride` samples of a square, and just past the square's end."""
        key = self.key, transform.key, square
        if (nodes := DECODED.get(key)) is None:
            row, column = np.mgrid[
                square.top : square.bottom + 1 : stride, square.left : square.right + 1 : stride
            ]
            x, y = transform.position(column.ravel().astype(float), row.ravel().astype(float))
            nodes = self.at(x, y, transform.crs).reshape(row.shape)
            DECODED.put(key, nodes, nodes.nbytes)
        return nodes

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


@functools.lru_cache(256)
def _cell(transform: GeoTransform) -> float:
    """Metres between rows."""
    return metres_between(transform, Window(0, 1, 0, 1))[1]


@kernel
def _add(
    heights: Floats, missed: Bools, top: int, left: int,
    nodes: Floats, nodes_top: int, nodes_left: int, stride: int, sign: float, lines: Floats,
) -> None:  # fmt: skip
    """Add the bilinear `nodes` to the `heights` that they span, or mark a height that they cannot serve."""
    size = _NODES * stride
    first, last = max(left, nodes_left), min(left + heights.shape[1], nodes_left + size)
    above, below, expanded, is_known = lines[0], lines[1], -1, True
    for row in range(max(top, nodes_top), min(top + heights.shape[0], nodes_top + size)):
        i, down = (row - nodes_top) // stride, (row - nodes_top) % stride / stride
        if i != expanded:
            expanded = i
            is_known = _expand(nodes[i], stride, first - nodes_left, last - nodes_left, above)
            is_known &= _expand(nodes[i + 1], stride, first - nodes_left, last - nodes_left, below)
        own = heights[row - top, first - left : last - left]
        if is_known:
            for k in range(own.size):
                own[k] += sign * (above[k] + (below[k] - above[k]) * down)
            continue
        for k in range(own.size):
            if np.isnan(above[k] + below[k]):
                missed[row - top, first - left + k] = not np.isnan(own[k])
            else:
                own[k] += sign * (above[k] + (below[k] - above[k]) * down)


@inline
def _expand(nodes: Floats, stride: int, first: int, last: int, line: Floats) -> bool:
    """Interpolate a row of nodes at some of its samples. NaN, and False, beside a node that is impossible."""
    is_known = True
    for j in range(first // stride, (last - 1) // stride + 1):
        west, slope = nodes[j], (nodes[j + 1] - nodes[j]) / stride
        if not (abs(west) <= _MAX_UNDULATION and abs(nodes[j + 1]) <= _MAX_UNDULATION):
            west, is_known = np.nan, False
        for column in range(max(j * stride, first), min((j + 1) * stride, last)):
            line[column - first] = west + slope * (column - j * stride)
    return is_known


class _Egm96(Geoid):
    """The built-in geoid. Each process reads its own copy, when a height is first asked for."""

    def __init__(self) -> None:
        self.path, self.name, self.key = EGM96_FILE, "EGM96", "egm96"
        self._cell = _cell(GeoTransform((-180.0, 90.0), (0.25, 0.0), (0.0, -0.25), WGS84))

    def worldwide(self) -> Geoid:
        return self

    def at(self, x: Floats, y: Floats, crs: str | None) -> Floats:
        longitude, latitude = (np.ascontiguousarray(each, float) for each in convert(x, y, crs, WGS84))
        _sample_world(_egm96_centimetres(), longitude, latitude, heights := np.empty(x.size))
        return heights


EGM96: Geoid = _Egm96()


@functools.cache
def _egm96_centimetres() -> Array:
    with gdal.dataset(str(EGM96_FILE), EGM96_FILE.name, alone=True) as dataset:
        return dataset.read(1)


@kernel
def _sample_world(centimetres: Array, longitudes: Floats, latitudes: Floats, metres: Floats) -> None:
    """Interpolate a grid whose rows run from pole to pole, and whose first column is at 180° west."""
    rows, columns = centimetres.shape
    for k in range(metres.size):
        if not abs(longitudes[k]) + abs(latitudes[k]) < 1e9:
            metres[k] = np.nan
            continue
        column = (longitudes[k] + 180) * (columns / 360)
        row = min(max((90 - latitudes[k]) * (columns / 360), 0.0), rows - 1.0)
        i, west = min(int(row), rows - 2), int(np.floor(column)) % columns
        east, across = (west + 1) % columns, column - np.floor(column)
        upper = centimetres[i, west] + (centimetres[i, east] - centimetres[i, west]) * across
        lower = centimetres[i + 1, west] + (centimetres[i + 1, east] - centimetres[i + 1, west]) * across
        metres[k] = (upper + (lower - upper) * (row - i)) / 100


def find_geoid(name: str) -> Path:
    """The grid for "egm96", or for a name in PROJ's data folders. Raises ValueError if there is none."""
    if name.lower() == "egm96":
        return EGM96_FILE
    folders, stem = _proj_folders(), _PROJ_NAMES.get(name.lower(), name)
    for pattern in ("{}", "{}.tif", "{}.gtx", "*_{}.tif"):  # PROJ's names start with a country and an agency.
        for folder in folders:
            for path in filter(
                Path.is_file, sorted(folder.glob(any_case(pattern.format(glob.escape(stem)))))
            ):
                return path
    if stem.removesuffix(".tif") == "us_nga_egm96_15":
        return EGM96_FILE
    raise ValueError(
        f"no such file: {stem}, here or in PROJ's data folders ({', '.join(map(str, folders))}); "
        'put the grid in one of them, or use the built-in "egm96"'
    )


def installed_geoid(crs: str, vertical: str, area: Area | None, inputs: Inputs) -> Path | None:
    """PROJ's best grid for a vertical CRS, of those that are installed. Installing one starts a new build."""
    paths = (folder / name for name in _grid_names(crs, vertical, area) for folder in _proj_folders())
    return next(filter(inputs.exists, paths), None)


@functools.cache
def _grid_names(crs: str, vertical: str, area: Area | None) -> list[str]:
    with offline_pyproj() as pyproj, warnings.catch_warnings(action="ignore"):
        degrees = parse(crs).geodetic_crs
        interest = area and pyproj.transformer.AreaOfInterest(*area)
        source = pyproj.crs.CompoundCRS("source", [degrees, parse(vertical)])
        group = pyproj.transformer.TransformerGroup(source, degrees.to_3d(), area_of_interest=interest)
        operations = [*group.transformers, *group.unavailable_operations]
        pipelines = " ".join(operation.to_proj4() or "" for operation in operations)
    return list(dict.fromkeys(re.findall(r"vgridshift \+grids=([\w.-]+)(?!\S)", pipelines)))


def _proj_folders() -> list[Path]:
    import pyproj.datadir

    datadir: Any = pyproj.datadir
    lists = datadir.get_user_data_dir(), os.environ.get("PROJ_DATA", ""), datadir.get_data_dir()
    return list(dict.fromkeys(Path(one) for some in lists for one in str(some).split(os.pathsep) if one))
