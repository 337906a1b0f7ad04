"""Measuring a mesh at a patch's samples on their own grid, which is far quicker than locating each."""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Floats, Ints
from cook.meshing.fitting import Fitting
from cook.sources.grid import Window
from cook.surface.patch import Patch
from cook.tiling import QUANT_MAX, Rect
from cook.tin.grid import ON_THE_BORDER, fit_affine
from cook.tin.samples import RESOLUTION

_MAX_STRAY = 1.0  # Cells. A window that strays further from an affine map is scanned in parts...
_LEAST_PART = 256  # ...of at least this many samples.


def scan_patch(patch: Patch, tile: Rect, fitting: Fitting, triangles: Ints) -> tuple[Floats, Floats]:
    """The errors under the `triangles`, good to `MARGIN` steps: at each place, and each triangle's worst.

    They include samples that do not count, and are 0 elsewhere.
    """
    errors, worst = np.zeros(patch.size), np.zeros(len(fitting.mesher.corners))
    for x, y, heights, places in patch.grids():
        u, v = map(np.atleast_2d, tile.to_uv(x, y))
        fixed = [np.rint(each.clip(0, QUANT_MAX) / RESOLUTION) * RESOLUTION for each in (u, v)]
        grid = *fixed, heights, fitting.low, fitting.step, errors[places].reshape(heights.shape)
        for frame, box in _frames(u, v, Window(0, len(heights), 0, heights.shape[1])):
            fitting.mesher.scan_grid(fitting.mesher.meeting(triangles, box), frame, *grid, worst)
    return errors, worst


def _frames(u: Floats, v: Floats, window: Window) -> Iterator[tuple[Floats, Rect]]:
    """The `frame`s that scan a window of a grid (see `cook.tin.scan`), each with its bounds in u and v."""
    top, bottom, left, right = window
    rows, columns = slice(top, bottom), slice(left, right)
    own_u, own_v = (
        u[rows if len(u) > 1 else slice(1), columns],
        v[rows, columns if v.shape[1] > 1 else slice(1)],
    )
    affine, stray = _fit_affine(own_u, own_v, window)
    height, width = window.shape
    if not stray <= _MAX_STRAY and height * width > _LEAST_PART:
        row, column = (top + bottom) // 2, (left + right) // 2
        for half in (
            ({"bottom": row}, {"top": row}) if height > width else ({"right": column}, {"left": column})
        ):
            yield from _frames(u, v, window._replace(**half))
        return
    if not stray <= _MAX_STRAY:  # Around a pole, say. Try every sample in every triangle that is near.
        affine, stray = np.zeros(6), bottom + right
    box = Rect(*(end.reduce(each, None) for end in (np.fmin, np.fmax) for each in (own_u, own_v)))
    yield np.array([*affine, stray, top, bottom - 1, left, right - 1]), box.grown(1, 1)


def _fit_affine(u: Floats, v: Floats, window: Window) -> tuple[Floats, float]:
    """`fit_affine` for a window, and the most cells by which any sample strays from it."""
    if not (maps := fit_affine(u, v, *window.shape)):
        return np.zeros(6), np.inf
    indices = np.arange(window.shape[1]), np.arange(window.shape[0])[:, None]
    with np.errstate(all="ignore"):  # A point that a CRS cannot map is infinite.
        strays = [
            np.abs((by_u and by_u * u) + (by_v and by_v * v) + start - index).max()
            + 2 * ON_THE_BORDER * (abs(by_u) + abs(by_v))
            for (by_u, by_v, start), index in zip(maps, indices, strict=True)
        ]
    affine = np.array(maps)
    affine[:, 2] += window.left, window.top
    return affine.ravel(), np.max(strays) + 1e-6
