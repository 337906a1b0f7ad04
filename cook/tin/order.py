"""Triangle order by Tipsify (Sander, Nehab and Barczak, 2007), and flood fill between constraints.

Tipsify emits the fan around one vertex, then moves to a neighbour that is still in the vertex cache. With
vertices numbered by first use, the deltas that the tile format stores are then small.
"""

from cook.arrays import Array
from cook.jit import inner, kernel, raw
from cook.tin.mesh import NONE, TRIANGLES, VERTICES, Tin, after, before, is_inner, next_spoke
from cook.tin.topology import first_spoke

_CACHE = 20


@kernel
def write_out(mesh: Tin, wanted: Array, live: Array, cached_at: Array, stack: Array, corners: Array) -> None:
    """List the `corners` of the `wanted` triangles, clearing that array as it goes.

    `live` and `cached_at` (zeroed, by vertex) and `stack` are scratch.
    """
    m = raw(mesh)
    for t in range(wanted.size):
        for edge in range(4 * t, 4 * t + 3 * wanted[t]):
            live[m.origin[edge]] += 1
    written = length = unvisited = 0
    clock, p = _CACHE + 1, 0
    while written < corners.size:
        fan = written
        written = _write_fan(m, p, wanted, corners, written)
        for k in range(fan, written):
            q = stack[length] = corners[k]
            length += 1
            live[q] -= 1
            if clock - cached_at[q] > _CACHE:
                cached_at[q] = clock
                clock += 1
        p, oldest = NONE, -1
        for k in range(fan, written):
            q = corners[k]
            age = clock - cached_at[q] if clock - cached_at[q] + 2 * live[q] <= _CACHE else 0
            if live[q] and age > oldest:
                p, oldest = q, age
        while p == NONE and length:  # A dead end: take a recent vertex, or failing that, any.
            length -= 1
            p = stack[length] if live[stack[length]] else NONE
        while p == NONE and unvisited < m.n[VERTICES]:
            p = unvisited if live[unvisited] else NONE
            unvisited += 1


@inner
def _write_fan(m: Tin, p: int, wanted: Array, corners: Array, written: int) -> int:
    """Write the wanted triangles round `p`, starting next to one that is written already."""
    start = edge = m.spoke[p] if is_inner(m, p) else first_spoke(m, p)
    while m.twin[start] != NONE and wanted[m.twin[start] >> 2]:
        start = after(m.twin[start])
        if start == edge:
            break
    edge = start
    while True:
        if wanted[edge >> 2]:
            wanted[edge >> 2] = False
            corners[written], corners[written + 1] = p, m.origin[after(edge)]
            corners[written + 2] = m.origin[before(edge)]
            written += 3
        edge = next_spoke(m, edge)
        if edge in (NONE, start):
            return written


@kernel
def number_by_first_use(corners: Array, number: Array, vertices: Array) -> int:
    """Renumber `corners`, listing the old numbers in `vertices`. `number` starts full of their count."""
    count = 0
    for k in range(corners.size):
        p = corners[k]
        vertices[count] = p
        corners[k] = number[p] = first = min(number[p], count)
        count += first == count
    return count


@kernel
def label_regions(mesh: Tin, region: Array, stack: Array) -> None:
    """Give triangles that no constraint separates the same `region`, which starts full of NONE."""
    m = raw(mesh)
    for seed in range(m.n[TRIANGLES]):
        if region[seed] != NONE or m.origin[4 * seed] == NONE:
            continue
        region[seed] = stack[0] = seed
        length = 1
        while length:
            length -= 1
            t = stack[length]
            for edge in range(4 * t, 4 * t + 3):
                other = m.twin[edge] >> 2
                if other != NONE and region[other] == NONE and not m.fixed[edge]:
                    region[other], stack[length] = seed, other
                    length += 1
