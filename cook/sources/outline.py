"""From samples that have heights to polygons of the cells between them."""

from typing import TYPE_CHECKING

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.sources.grid import Window
from cook.sources.pages import joined

if TYPE_CHECKING:
    import shapely

Outline = Window | bytes  # The samples of a full rectangle, or any other shape as well-known binary.


def trace(valid: Bools, window: Window) -> Outline:
    """The outline of the cells of `window` whose four corners are `valid`."""
    cells = _full_cells(valid)
    rows, columns = np.flatnonzero(cells.any(axis=1)).tolist(), np.flatnonzero(cells.any(axis=0)).tolist()
    if not rows:
        return Window(0, 0, 0, 0)
    if cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].all():
        top, left = window.top, window.left
        return Window(top + rows[0], top + rows[-1] + 2, left + columns[0], left + columns[-1] + 2)

    import shapely

    sides = np.concatenate([_sides_along_rows(cells), _sides_along_rows(cells.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(sides)))
    column, row = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    ground = shapely.multipolygons(faces[cells[row, column]])
    return shapely.to_wkb(
        shapely.transform(ground, lambda points: points + np.array([window.left, window.top]))
    )


def stray_samples(valid: Bools, window: Window) -> Array:
    """The column and row of each `valid` sample that is a corner of none of the window's full cells.

    The last row and column are left to the next window.
    """
    cells = np.pad(_full_cells(valid), ((1, 0), (1, 0)))
    in_a_cell = cells[:-1, :-1] | cells[:-1, 1:] | cells[1:, :-1] | cells[1:, 1:]
    rows, columns = np.nonzero(valid[:-1, :-1] & ~in_a_cell)
    return np.column_stack([columns + window.left, rows + window.top])


def _full_cells(valid: Bools) -> Bools:
    return valid[:-1, :-1] & valid[:-1, 1:] & valid[1:, :-1] & valid[1:, 1:]


def _sides_along_rows(cells: Bools) -> Floats:
    """The longest level segments that have ground on one and the same side, as [n, 2 ends, (x, y)]."""
    side = np.diff(np.pad(cells, 1).astype(np.int8), axis=0)
    changes = side[:, 1:] != side[:, :-1]
    row, start = np.nonzero(changes & (side[:, 1:] != 0))
    _, end = np.nonzero(changes & (side[:, :-1] != 0))
    return np.stack([start, row, end, row], axis=1).reshape(-1, 2, 2).astype(float)


def unite(outlines: list[Outline]) -> "shapely.Geometry":
    """One polygon or several, with vertices at corners only."""
    import shapely

    rectangles = joined([one for one in outlines if isinstance(one, Window) and not one.empty])
    parts = [shapely.box(left, top, right - 1, bottom - 1) for top, bottom, left, right in rectangles]
    parts += [shapely.from_wkb(one) for one in outlines if isinstance(one, bytes)]
    if not parts:
        return shapely.Polygon()
    return shapely.normalize(shapely.simplify(shapely.union_all(parts), 0, preserve_topology=False))
