"""Fill small voids by Laplace interpolation.

Each filled height is the mean of its four neighbours. Such a surface has its highest and lowest points on the
void's boundary, so a void never becomes a pit or a spike, and a plane is restored exactly.
"""

import math

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.jit import inner, kernel
from cook.sources.grid import Window
from cook.sources.limits import MAX_VOID
from cook.sources.sheet import Stack

_HALOS = (8, 48, MAX_VOID)  # Most voids are tiny, so narrow halos are tried first.
_DECAY = 32  # Relaxation shrinks the error by e to this power.
_FINEST = 2.0**-20  # Metres. Fills are multiples of it, which hides what is left of that error.


def fill_voids(stack: Stack, window: Window, heights: Floats) -> None:
    """Fill the small voids in `heights`, which is `stack.read(window)`, each from its whole boundary."""
    missing = np.isnan(heights)
    if not missing.any() or not (missing & stack.fillable(window)).any():
        return
    if missing.all() and max(window.shape) > MAX_VOID:
        return
    for halo in _HALOS:  # No small void reaches the edge of the last.
        around = window.grown(halo, halo)
        wide = stack.read(around)
        labels, samples = np.zeros(wide.size, np.int32), np.empty(wide.size, np.int32)
        if _fill(wide.ravel(), stack.fillable(around).ravel(), wide.shape[1], halo, labels, samples):
            break
    heights[:] = wide[window.within(around)]


@kernel
def _fill(heights: Floats, fillable: Bools, width: int, halo: int, labels: Ints, samples: Ints) -> bool:
    """Fill the voids that reach inside the `halo`, and are neither too wide nor open to the outside.

    The arrays are grids of `width` columns, row after row. `labels` is zeroed, and `samples` is spare room.
    Returns False at a void that runs out of the grid and may yet prove small.
    """
    rows, label = heights.size // width, 0
    for row in range(halo, rows - halo):
        for seed in range(row * width + halo, (row + 1) * width - halo):
            if not np.isnan(heights[seed]) or labels[seed]:
                continue
            label += 1
            top, bottom, left, right, is_enclosed = rows, 0, width, 0, True
            for at in samples[: _flood(heights, width, seed, label, labels, samples)]:
                top, bottom = min(top, at // width), max(bottom, at // width + 1)
                left, right = min(left, at % width), max(right, at % width + 1)
                is_enclosed &= fillable[at]
            if not is_enclosed or max(bottom - top, right - left) > MAX_VOID:
                continue
            if top == 0 or left == 0 or bottom == rows or right == width:
                return False
            count = 0
            for colour in range(2):  # Of a chessboard. No sample then waits for the one before it.
                for i in range(top, bottom):
                    for at in range(i * width + left + (i - top + colour) % 2, i * width + right, 2):
                        if labels[at] == label:
                            samples[count] = at
                            count += 1
            _relax(heights, width, samples[:count], bottom - top, right - left)
    return True


@inner
def _flood(heights: Floats, width: int, seed: int, label: int, labels: Ints, samples: Ints) -> int:
    """Label the void at `seed` and list its `samples`. Returns how many there are."""
    labels[seed], samples[0] = label, seed
    done, count = 0, 1
    while done < count:
        at = samples[done]
        done += 1
        west, east = at - (at % width > 0), at + (at % width < width - 1)
        for beside in (at - width, west, east, at + width):
            if 0 <= beside < heights.size and np.isnan(heights[beside]) and not labels[beside]:
                labels[beside], samples[count] = label, beside
                count += 1
    return count


@inner
def _relax(heights: Floats, width: int, samples: Ints, rows: int, columns: int) -> None:
    """Solve Laplace's equation in a void that spans `rows` and `columns`, by successive over-relaxation.

    The factor is the best for the whole rectangle. With it, each sweep multiplies the error in any part of
    the rectangle by `factor` − 1, so the number of sweeps is known.
    """
    low, high = np.inf, -np.inf
    for at in samples:
        for beside in (at - width, at - 1, at + 1, at + width):
            if not np.isnan(heights[beside]):
                low, high = min(low, heights[beside]), max(high, heights[beside])
    for at in samples:
        heights[at] = low
    radius = (math.cos(math.pi / (rows + 1)) + math.cos(math.pi / (columns + 1))) / 2
    factor = 2 / (1 + math.sqrt(1 - radius * radius))
    across, down = np.uint64(1), np.uint64(width)  # Unsigned indices are quicker.
    for _ in range(int(_DECAY / (2 - factor))):
        for sample in samples:
            k = np.uint64(sample)
            mean = (heights[k - down] + heights[k + down] + (heights[k - across] + heights[k + across])) / 4
            heights[k] += factor * (mean - heights[k])
    for at in samples:
        rounded = np.float32(np.rint(heights[at] / _FINEST) * _FINEST)
        heights[at] = min(max(np.float64(rounded) + 0.0, low), high)
