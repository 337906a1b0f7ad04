"""What the ground is made of, at points in a tiling's frame. No answer depends on the other points."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from cook.arrays import Bools, Bytes, Floats, Ints
from cook.editing.paint.weights import blank, cell_materials
from cook.jit import kernel
from cook.lazy import lazy
from cook.surface.bilinear import OVERHANG
from cook.surface.terrain import Terrain
from cook.surface.view import Part, View
from cook.tiling import Rect

NO_GROUND = 255  # Never a layer's index: there are at most 255 of them.

_ON_THE_LINE = 1e-7  # In cells: a point this near a line of samples is in the cell that starts there.
_BESIDE = 0.9  # In cells: a vertex on a boundary may stray off the ground, and takes the material beside it.


class PaintedWindow:
    """One view's paint in a window. The terrain must have paint."""

    def __init__(self, terrain: Terrain, view: View, part: Part, winners: list["PaintedWindow"]) -> None:
        assert terrain.paint is not None
        self._winners = winners
        self.view, self.part, self.window = view, part, part.window
        source = terrain.views.index(view)
        self.weights = terrain.paint.weights(source, part.window)
        self.has_height = terrain.paint.has_height(source, part.window)

    @lazy
    def materials(self) -> Bytes:
        """Each cell's material, or `NO_GROUND`."""
        pairs = self.has_height[:, 1:] & self.has_height[:, :-1]
        return np.where(pairs[1:] & pairs[:-1], cell_materials(self.weights), NO_GROUND)

    def position(self, column: Floats, row: Floats) -> tuple[Floats, Floats]:
        """The points of fractional indices into the window."""
        return self.view.position(column + self.window.left, row + self.window.top, self.part.turn)

    def locate(self, x: Floats, y: Floats, halo: float) -> tuple[Bools, Ints, Ints]:
        """Which points have a cell of ground within `halo` cells; and for those, its row and column."""
        column, row = self.view.index_in(self.part, x, y)
        rows, columns = np.empty((2, x.size), np.int64)
        _find_cells(self.materials, self.window.top, self.window.left, column, row, halo, rows, columns)
        found = rows >= 0
        return found, rows[found], columns[found]

    def owns(self, piece: Rect, x: Floats, y: Floats) -> Bools:
        """Which points no better source covers, and lie in `piece`. Its east and north sides are left out."""
        owned = ((x >= piece.west) & (x < piece.east)) & ((y >= piece.south) & (y < piece.north))
        x, y = np.broadcast_arrays(x, y)
        for winner in self._winners:
            owned[owned] = ~winner.locate(x[owned], y[owned], 0.0)[0]
        return owned


@kernel
def _find_cells(
    materials: Bytes, top: int, left: int, column: Floats, row: Floats, halo: float, rows: Ints, columns: Ints
) -> None:
    """Set each point's cell of ground: its own, or else the first within `halo`. Row −1 means none."""
    offsets = (_ON_THE_LINE, -halo, halo)
    for k in range(len(rows)):
        rows[k] = -1
        for nth in range(9):
            i, j = np.floor(row[k] + offsets[nth // 3]) - top, np.floor(column[k] + offsets[nth % 3]) - left
            inside = 0 <= i < materials.shape[0] and 0 <= j < materials.shape[1]
            if inside and materials[int(i), int(j)] != NO_GROUND:
                rows[k], columns[k] = int(i), int(j)
                break


def painted_windows(terrain: Terrain, rect: Rect) -> list[PaintedWindow]:
    """The paint under a small rectangle, the winner's first."""
    windows: list[PaintedWindow] = []
    for view, part in terrain.parts(rect):
        windows.append(PaintedWindow(terrain, view, part, [w for w in windows if w.view is not view]))
    return windows


def cells_across(terrain: Terrain, rect: Rect) -> tuple[int, int]:
    """How many of the finest cells under `rect` would span it, from west to east and from south to north."""
    sizes = [view.cell for view, _ in terrain.parts(rect)] or [(math.inf, math.inf)]
    width, height = min(sizes, key=math.prod)
    return max(1, math.ceil(rect.width / width - 1e-6)), max(1, math.ceil(rect.height / height - 1e-6))


def materials_at(terrain: Terrain, x: Floats, y: Floats) -> Bytes:
    """The layer underfoot at finite points, given as flat arrays. Off the data it is the first base layer."""
    if (paint := terrain.paint) is None:
        return np.zeros(x.size, np.uint8)
    materials = np.full(x.size, paint.base[0], np.uint8)
    for window, points, rows, columns in _cells(terrain, x, y):
        materials[points] = window.materials[rows, columns]
    return materials


def weights_at(terrain: Terrain, x: Floats, y: Floats) -> Floats:
    """Bilinear weights from 0 to 255, as [layers, points]. Off the data the first base layer is full."""
    if (paint := terrain.paint) is None:
        return blank(1, [0], x.shape).astype(float)
    weights = blank(len(paint.layers), paint.base, x.shape).astype(float)
    for window, points, i, j in _cells(terrain, x, y):
        column, row = window.view.index(x[points], y[points], window.part.turn)
        s, t = (column - (j + window.window.left)).clip(0, 1), (row - (i + window.window.top)).clip(0, 1)
        _interpolate(window.weights, i, j, s, t, points, weights)
    return weights


@kernel
def _interpolate(grid: Bytes, i: Ints, j: Ints, s: Floats, t: Floats, chosen: Ints, out: Floats) -> None:
    """Set the `chosen` columns of `out` to the weights at fractions `s`, `t` of the cells `i`, `j`."""
    for layer in range(len(grid)):
        w = grid[layer]
        for k in range(chosen.size):
            upper = w[i[k], j[k]] * (1 - s[k]) + w[i[k], j[k] + 1] * s[k]
            lower = w[i[k] + 1, j[k]] * (1 - s[k]) + w[i[k] + 1, j[k] + 1] * s[k]
            out[layer, chosen[k]] = upper * (1 - t[k]) + lower * t[k]


def _cells(terrain: Terrain, x: Floats, y: Floats) -> Iterator[tuple[PaintedWindow, Ints, Ints, Ints]]:
    """Each point's cell in the source that wins: a window, the points it answers, their rows and columns."""
    for rect, points in terrain.clusters(x, y):
        for halo, window in itertools.product((OVERHANG, _BESIDE), painted_windows(terrain, rect)):
            found, rows, columns = window.locate(x[points], y[points], halo)
            yield window, points[found], rows, columns
            if not len(points := points[~found]):
                break
