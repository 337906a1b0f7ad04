"""Fill small voids by Laplace interpolation.

Each filled height is the mean of its four neighbours. Such a surface has its highest and lowest points on the
void's boundary, so a void never becomes a pit or a spike, and a plane is restored exactly.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.sources.grid import Window
from cook.sources.limits import MAX_VOID
from cook.sources.sheet import Stack

_HALOS = (24, MAX_VOID)  # Most voids are tiny, so a narrow halo is tried first.


class _Voids(NamedTuple):
    labels: Ints  # Numbered from 1; 0 where there is a height.
    small: Bools  # By label: it is to be filled.
    cut: bool  # Whether one that may prove small runs out of the window.


def fill_voids(stack: Stack, window: Window, heights: Floats) -> None:
    """Fill the small voids in `heights`, which is `stack.read(window)`, each from its whole boundary."""
    missing = np.isnan(heights)
    if not missing.any() or not (missing & stack.fillable(window)).any():
        return
    if missing.all() and max(window.shape) > MAX_VOID:
        return
    for halo in _HALOS:
        around = window.grown(halo, halo)
        wide = stack.read(around)
        voids = _find(np.isnan(wide), stack.fillable(around), window.within(around))
        if not voids.cut:
            break
    if voids.small.any():
        _solve(wide, voids.labels, voids.small[voids.labels])
        heights[:] = wide[window.within(around)]


def _find(missing: Bools, fillable: Bools, inner: tuple[slice, slice]) -> _Voids:
    """The voids that overlap `inner`, and are neither too wide nor open to the outside."""
    from scipy import ndimage

    labels, count = ndimage.label(missing)
    small = np.zeros(count + 1, bool)
    small[labels[inner]] = True
    small[labels[~fillable]] = False
    small[0] = False
    boxes = ndimage.find_objects(labels)
    for label in np.flatnonzero(small).tolist():
        small[label] = all(side.stop - side.start <= MAX_VOID for side in boxes[label - 1])
    at_edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return _Voids(labels, small, bool(small[at_edge].any()))


def _solve(heights: Floats, labels: Ints, unknown: Bools) -> None:
    """Solve Laplace's equation for the `unknown` samples, none of which lies on the array's edge."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    at = np.flatnonzero(unknown)
    beside = at[:, None] + np.array([-heights.shape[1], -1, 1, heights.shape[1]])
    boundary = heights.ravel()[beside]  # NaN where the neighbour is unknown too.
    row, side = np.nonzero(np.isnan(boundary))
    links = sparse.csc_array(
        (np.ones(len(row)), (row, np.searchsorted(at, beside[row, side]))), (len(at),) * 2
    )
    laplacian = 4 * sparse.eye_array(len(at), format="csc") - links
    solver = splu(laplacian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    solution = solver.solve(np.nansum(boundary, axis=1))
    # Rounding to float32 hides the solver's noise, which depends on the other voids solved with this one.
    rounded = np.round(solution * 2.0**20) / 2.0**20
    void = labels.ravel()[at]
    low, high = _extreme(np.fmin, boundary, void), _extreme(np.fmax, boundary, void)
    heights.flat[at] = np.clip(rounded.astype(np.float32).astype(np.float64) + 0.0, low, high)


def _extreme(choose: np.ufunc, boundary: Floats, void: Ints) -> Array:
    """For each unknown sample, the lowest or the highest point on its void's boundary."""
    extremes = np.full(int(void.max()) + 1, np.nan)
    choose.at(extremes, void, choose.reduce(boundary, axis=1))
    return extremes[void]
