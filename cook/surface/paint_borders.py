"""Points along the borders between materials.

They depend on position alone, never on the tile that asks, so neighbouring tiles agree.
"""

from collections.abc import Iterator

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.surface.materials import NO_GROUND, PaintedWindow, cells_across, materials_at, painted_windows
from cook.surface.terrain import Terrain
from cook.tiling import Rect

_MAX_EDGE_PROBES = 4096  # More would fall within a few quantisation units of each other.


def border_points(terrain: Terrain, rect: Rect) -> tuple[Floats, Floats]:
    """Points on either side of the borders between materials, in a finest tile.

    They are the centres of the cells along each border, and a pair of points exactly on the tile's edge
    wherever a border crosses it. `rect` may be just an edge, with no width or no height.
    """
    found = [np.empty((2, 0))]
    if terrain.paint is not None:
        edges = [rect._replace(west=x, east=x) for x in (rect.west, rect.east)]
        edges += [rect._replace(south=y, north=y) for y in (rect.south, rect.north)]
        found += [_crossings(terrain, edge) for edge in dict.fromkeys(edges) if edge.width or edge.height]
        if rect.width and rect.height:
            found += [points for piece in terrain.pieces(rect) for points in _centres(terrain, piece, rect)]
    x, y = np.unique(np.concatenate(found, axis=1), axis=1)
    if terrain.kept is None:
        return x, y
    keep = shapely.intersects_xy(terrain.kept, x, y)
    return x[keep], y[keep]


def _crossings(terrain: Terrain, edge: Rect) -> Floats:
    """Probe an edge in the middle of each cell's length, and keep the probes beside a change."""
    count = min(max(cells_across(terrain, edge)), _MAX_EDGE_PROBES)
    along = (np.arange(count) + 0.5) / count
    x, y = edge.west + edge.width * along, edge.south + edge.height * along
    materials = materials_at(terrain, x, y)
    change = (materials[1:] != materials[:-1]) & ~np.isnan(np.diff(terrain.heights(x, y)))
    keep = np.append(change, False) | np.append(False, change)
    return np.stack([x[keep], y[keep]])


def _centres(terrain: Terrain, piece: Rect, rect: Rect) -> Iterator[Floats]:
    for window in painted_windows(terrain, piece):
        rows, columns = np.nonzero(_along_borders(window))
        x, y = window.position(columns.astype(float) + 0.5, rows.astype(float) + 0.5)
        keep = window.owns(piece, x, y) & (x > rect.west) & (y > rect.south)
        yield np.stack([x[keep], y[keep]])


def _along_borders(window: PaintedWindow) -> Bools:
    """The cells beside another material. Where a border runs straight along an axis, every other one."""
    materials = window.materials
    beside, spare = np.zeros((2, *materials.shape), bool)
    for cells, flags, straight, first in (
        (materials, beside, spare, window.window.top),
        (materials.T, beside.T, spare.T, window.window.left),
    ):
        before, after = cells[:, :-1], cells[:, 1:]
        change = (before != after) & (before != NO_GROUND) & (after != NO_GROUND)
        flags[:, :-1] |= change
        flags[:, 1:] |= change
        same = (cells[:-2] == cells[1:-1]) & (cells[2:] == cells[1:-1])
        odd = np.arange(first + 1, first + len(cells) - 1)[:, None] % 2 == 1
        straight[1:-1, 1:-1] |= odd & same[:, :-2] & same[:, 1:-1] & same[:, 2:]
    return beside & ~spare
