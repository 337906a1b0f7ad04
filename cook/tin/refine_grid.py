"""Greedy insertion on a grid of samples, which are scanned and never binned.

Each new triangle is scanned within its box on the grid, eight columns at a time, and each sample there is
tested at its true position. There is one tolerance, and no remedy for a sample that a vertex cannot satisfy.
So `refine` must follow, unless `measure_grid` finds that all fit.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, inner, kernel, raw
from cook.jit.simd import (
    LANES,
    absolute,
    at_least,
    fill_where,
    greater,
    greatest_lane,
    lesser,
    load_lanes,
    store_lanes,
    where,
)
from cook.tin.cavity import (
    AU,
    AV,
    BU,
    BV,
    MAX_SIDES,
    SLOPE_U,
    SLOPE_V,
    TRIANGLE,
    as_fan,
    open_cavity,
    write_fan,
)
from cook.tin.grid import MAX_PLACES, Affine, Layout, Values, on_grid, position
from cook.tin.mesh import FREE, MAX_VERTICES, NONE, TOUCHED, TRIANGLES, VERTICES, Tin, interior, round_height
from cook.tin.queue import clear_queue, peek, priority, push, unlink
from cook.tin.topology import insert

# A sample's key is its error in whole `_GRAIN`s, times `MAX_PLACES`, plus its place. One maximum finds both.
_GRAIN = 2.0**-10  # Height steps.
_ROUNDER = 1.5 * 2.0**52 * MAX_PLACES  # Adding this and taking it away rounds to a multiple of `MAX_PLACES`.
_SLACK = 1e-5  # In twice a triangle's area. It exceeds rounding, so no sample falls between two triangles.
_LANE_NUMBERS = np.arange(float(LANES))


class Tables(NamedTuple):
    owners: Array  # By place: the triangle that holds the sample.
    columns: (
        Floats  # By side of a fan: where its triangle's box starts and, `MAX_SIDES` later, where it ends.
    )
    rows: Floats
    keys: Floats  # `LANES` to a side.
    worst: Ints

    @classmethod
    def of(cls, values: Values) -> "Tables":
        owners, boxes = np.full(values.heights.size, NONE, np.int32), np.empty((2, 2 * MAX_SIDES))
        return cls(owners, boxes[0], boxes[1], np.empty(LANES * MAX_SIDES), np.empty(MAX_SIDES, np.int64))


class Scale(NamedTuple):
    low: float  # The metres at z = 0.
    step: float
    tolerance: float  # Height steps.


@kernel
def refine_grid(mesh: Tin, arrays: Values, layout: Layout, scratch: Tables, scale: Scale) -> bool:
    """Insert a vertex at the worst sample until all fit or cannot be helped. False if the arrays are full."""
    m, values, tables = raw(mesh), raw(arrays), raw(scratch)
    clear_queue(m)
    for t in range(m.n[TRIANGLES]):
        if m.origin[4 * t] != NONE:
            _requeue(m, values, layout, tables, scale, t)
    while True:
        (t, place), p = peek(m), m.n[VERTICES]
        if t == NONE or p + 4 > m.n[MAX_VERTICES]:
            return t == NONE
        row = int(np.uint32(place) // np.uint32(layout.columns))
        at = position(values, layout, row, place - row * layout.columns)
        u, v = interior(int(np.rint(at[0]))), interior(int(np.rint(at[1])))
        z = round_height((values.heights[place] - scale.low) / scale.step)
        sides = open_cavity(m, t, u, v, z)
        if sides != NONE:
            write_fan(m, p, sides)
            _queue_fan(m, values, layout, tables, scale, p, sides)
            continue
        unlink(m, t)
        push(m, t, 0)  # If a vertex is there already, give up on the triangle.
        insert(m, t, u, v, z, FREE)
        for k in range(m.n[TOUCHED]):
            m.is_touched[m.touched[k]] = False
            _requeue(m, values, layout, tables, scale, m.touched[k])
        m.n[TOUCHED] = 0


@inner
def _requeue(m: Tin, values: Values, layout: Layout, tables: Tables, scale: Scale, t: int) -> None:
    unlink(m, t)
    _queue_fan(m, values, layout, tables, scale, as_fan(m, t), 1)


@inline
def _queue_fan(
    m: Tin, values: Values, layout: Layout, tables: Tables, scale: Scale, p: int, sides: int
) -> None:
    """Queue each triangle by its worst sample. The loops are apart so that no triangle waits for another."""
    for group in range((sides + LANES - 1) // LANES):
        _find_ranges(m, p, LANES * group, layout.column, layout.margin, layout.columns, tables.columns)
        _find_ranges(m, p, LANES * group, layout.row, layout.margin, layout.rows, tables.rows)
    for k in range(sides):
        store_lanes(tables.keys, LANES * k, _scan(m, values, layout, tables, scale, p, k))
    for k in range(sides):
        tables.worst[k] = int(greatest_lane(load_lanes(tables.keys, LANES * k)))
    for k in range(sides):
        excess = tables.worst[k] // MAX_PLACES * _GRAIN - scale.tolerance
        push(m, m.cavity[TRIANGLE + k], priority(tables.worst[k] % MAX_PLACES, excess))


@inline
def _find_ranges(m: Tin, p: int, k: int, axis: Affine, margin: float, count: int, ranges: Floats) -> None:
    """The half-open ranges, once rounded down, of eight triangles of a fan along one axis of the grid."""
    by_u, by_v, start = axis
    a = load_lanes(m.fan, AU + k) * by_u + load_lanes(m.fan, AV + k) * by_v
    b = load_lanes(m.fan, BU + k) * by_u + load_lanes(m.fan, BV + k) * by_v
    past = by_u * m.u[p] + by_v * m.v[p] + start + 1
    store_lanes(ranges, k, lesser(greater(lesser(lesser(a, b), 0.0) + (past - margin), 0.0), float(count)))
    store_lanes(ranges, MAX_SIDES + k, lesser(greater(greater(a, b), 0.0) + (past + margin), float(count)))


@inline
def _scan(m: Tin, values: Values, layout: Layout, tables: Tables, scale: Scale, p: int, k: int) -> Floats:
    """The greatest key in each lane, of the samples in the triangle on side `k`. It becomes their owner."""
    pu, pv, t, fan = float(m.u[p]), float(m.v[p]), m.cavity[TRIANGLE + k], m.fan
    au, av, bu, bv = fan[AU + k], fan[AV + k], fan[BU + k], fan[BV + k]
    z, du, dv = scale.low + m.z[p] * scale.step, fan[SLOPE_U + k] * scale.step, fan[SLOPE_V + k] * scale.step
    area, to_key = au * bv - av * bu, MAX_PLACES / (_GRAIN * scale.step)
    column, right = int(tables.columns[k]), int(tables.columns[MAX_SIDES + k])
    top, bottom = int(tables.rows[k]), int(tables.rows[MAX_SIDES + k])
    keys, is_wide = where(0, 0.0, 0.0), right - column > 2 * LANES
    while True:
        if is_wide:
            top, bottom = _rows_in_strip(m, layout, p, k, column)
        for row in range(top, bottom):
            place = row * layout.columns + column
            u = load_lanes(values.u, row * layout.u_by_row + column) - pu
            v = load_lanes(values.v, row * layout.v_by_row + column * layout.v_by_column) - pv
            of_a, of_b = u * bv - v * bu, v * au - u * av
            inside = at_least(lesser(lesser(of_a, of_b), (of_a + of_b) * -1.0 + area), -_SLACK)
            error = absolute(load_lanes(values.heights, place) - z - (u * du + v * dv))
            key = error * to_key + _ROUNDER - _ROUNDER + (load_lanes(_LANE_NUMBERS, 0) + float(place))
            keys = where(inside, greater(key, keys), keys)
            fill_where(tables.owners, place, t, inside)
        column += LANES
        if column >= right:
            return keys


@inline
def _rows_in_strip(m: Tin, layout: Layout, p: int, k: int, column: int) -> tuple[int, int]:
    """The half-open range of rows that the triangle on side `k` meets in eight columns from `column`."""
    u, v, margin = float(m.u[p]), float(m.v[p]), layout.margin
    a = on_grid(layout, u + m.fan[AU + k], v + m.fan[AV + k])
    b, c = on_grid(layout, u + m.fan[BU + k], v + m.fan[BV + k]), on_grid(layout, u, v)
    low, high = float(layout.rows), -1.0
    for start, end in ((a, b), (b, c), (c, a)):
        first = max(column - margin, min(start[0], end[0]))
        last = min(column + LANES - 1 + margin, max(start[0], end[0]))
        if first < last:
            slant = (end[1] - start[1]) / (end[0] - start[0])
            one, other = start[1] + slant * (first - start[0]), start[1] + slant * (last - start[0])
            low, high = min(low, one, other), max(high, one, other)
    return max(int(low - margin + 1), 0), min(int(high + margin + 1), layout.rows)
