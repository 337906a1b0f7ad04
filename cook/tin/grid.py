"""A grid of samples in a tile's u and v, and the mesh's error on it."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.jit import inline, kernel, raw
from cook.jit.simd import LANES, fill_lanes
from cook.tin.mesh import NONE, QUANT_MAX, Tin
from cook.tin.samples import contains, plane, to_fixed_point, triangle_of
from cook.tin.topology import locate

ON_THE_BORDER = 1e-4  # Quantisation units. A sample this near a border belongs to both tiles.
MAX_PLACES = 1 << 24

_MAX_STRAY = 1.0  # Cells.

Affine = tuple[float, float, float]  # Multiples of u, v and 1.


class Values(NamedTuple):
    """Flat arrays with `LANES` spare at the end. A sample's place is its index in `heights`."""

    heights: Floats  # Metres. NaN where there is no sample, and outside the tile.
    u: Floats
    v: Floats


class Layout(NamedTuple):
    rows: int
    columns: int
    u_by_row: int  # Strides. If rows run along u, `u` has one row, and `v` has `LANES` copies of each row's.
    v_by_row: int
    v_by_column: int
    column: Affine
    row: Affine
    margin: float  # The most cells by which a sample strays from those maps, as a projected one does.


class Grid(NamedTuple):
    values: Values
    layout: Layout
    size: int  # How many samples it has.
    low: float
    high: float


def make_grid(u: Floats, v: Floats, heights: Floats) -> Grid | None:
    """From two-dimensional arrays that broadcast. None if it is empty, too large, or far from affine."""
    rows, columns = heights.shape
    if heights.size > MAX_PLACES or not (maps := fit_affine(u, v, rows, columns)):
        return None
    is_aligned = len(u) == 1 and v.shape[1] == 1
    strides = (0, LANES, 0) if is_aligned else (columns, columns, 1)
    sizes = heights.size, *((columns, LANES * rows) if is_aligned else (heights.size, heights.size))
    values = Values._make([np.empty(size + LANES) for size in sizes])
    layout = Layout(rows, columns, strides[0], strides[1], strides[2], *maps, 0.0)
    count, low, high, stray = _fill(u, v, heights, values, layout)
    if not (count and stray <= _MAX_STRAY):
        return None
    return Grid(values, layout._replace(margin=stray + 1e-6), count, low, high)


def fit_affine(u: Floats, v: Floats, rows: int, columns: int) -> tuple[Affine, Affine] | None:
    """The maps to columns and rows that are exact at three corners of a grid; None if those are in line."""
    (u0, v0), across, down = ((u.item(at), v.item(at)) for at in ((0, 0), (0, -1), (-1, 0)))
    a, b, c, d = across[0] - u0, down[0] - u0, across[1] - v0, down[1] - v0
    if not 0 < abs(area := a * d - b * c) < np.inf:
        return None
    x, y = (columns - 1) / area, (rows - 1) / area
    return (d * x, -b * x, (b * v0 - d * u0) * x), (-c * y, a * y, (c * u0 - a * v0) * y)


@kernel
def _fill(
    u: Floats, v: Floats, heights: Floats, values: Values, layout: Layout
) -> tuple[int, float, float, float]:
    """Returns the number of samples in the tile, their least and greatest height, and how far they stray."""
    out, count, low, high, stray = raw(values), 0, np.inf, -np.inf, 0.0
    u_by_row, v_by_column = np.uint64(len(u) > 1), np.uint64(v.shape[1] > 1)  # Unsigned indices are quicker.
    for row in range(layout.rows):
        fill_lanes(out.v, row * layout.v_by_row, _clamp(v[row, 0]))
        for column in range(layout.columns):
            i, j = np.uint64(row), np.uint64(column)
            given, height = (u[i * u_by_row, j], v[i, j * v_by_column]), heights[i, j]
            pu, pv = _clamp(given[0]), _clamp(given[1])
            out.u[row * layout.u_by_row + column] = pu
            out.v[row * layout.v_by_row + column * layout.v_by_column] = pv
            if (
                abs(given[0] - pu) <= ON_THE_BORDER
                and abs(given[1] - pv) <= ON_THE_BORDER
                and height == height
            ):
                x, y = on_grid(layout, pu, pv)
                count, low, high = count + 1, min(low, height), max(high, height)
                stray = max(stray, max(abs(x - column), abs(y - row)))
            else:
                height = np.nan
            out.heights[row * layout.columns + column] = height
    fill_lanes(out.heights, values.heights.size - LANES, np.nan)
    fill_lanes(out.u, values.u.size - LANES, np.nan)
    fill_lanes(out.v, values.v.size - LANES, np.nan)
    return count, low, high, stray


@inline
def _clamp(at: float) -> float:
    return min(max(at, 0.0), float(QUANT_MAX))


@inline
def on_grid(layout: Layout, u: float, v: float) -> tuple[float, float]:
    """The column and the row of a point, to within the margin."""
    column, row = layout.column, layout.row
    return column[0] * u + column[1] * v + column[2], row[0] * u + row[1] * v + row[2]


@inline
def position(values: Values, layout: Layout, row: int, column: int) -> tuple[float, float]:
    u = values.u[row * layout.u_by_row + column]
    return u, values.v[row * layout.v_by_row + column * layout.v_by_column]


@kernel
def measure_grid(
    mesh: Tin, arrays: Values, layout: Layout, owners: Array, low: float, step: float
) -> tuple[float, float]:
    """The largest error in metres, and the sum of the squares. `owners` only say where to look first."""
    m, values = raw(mesh), raw(arrays)
    worst = total = 0.0
    t = m.spoke[0] >> 2
    triangle, (u0, v0, z0, du, dv) = triangle_of(m, t), plane(m, t)
    for row in range(layout.rows):
        for column in range(layout.columns):
            place = np.uint64(row * layout.columns + column)
            if np.isnan(values.heights[place]):
                continue
            u, v = position(values, layout, row, column)
            if owners[place] != t and owners[place] != NONE:
                t = owners[place]
                triangle, (u0, v0, z0, du, dv) = triangle_of(m, t), plane(m, t)
            if not contains(triangle, u, v):
                t = locate(m, t, to_fixed_point(u), to_fixed_point(v))
                triangle, (u0, v0, z0, du, dv) = triangle_of(m, t), plane(m, t)
            error = low + (z0 + du * (u - u0) + dv * (v - v0)) * step - values.heights[place]
            worst, total = max(worst, abs(error)), total + error * error
    return worst, total
