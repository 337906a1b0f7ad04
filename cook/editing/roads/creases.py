"""Lines inside a bed that its mesh needs besides the edges.

A bed folds where two quads join, and a quad on a sloping bend is warped. A triangle across a fold, or across
all of a warped quad, would cut into the bed. So folds become lines, and warped quads are cut lengthwise into
lanes, along which heights are exactly linear.
"""

from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats, Ints, runs
from cook.editing.roads.pavement import Pavement
from cook.editing.space import TOUCH

_MOST_LANES = 32


class Creases(NamedTuple):
    lines: Any
    piece: Ints


def find_creases(pavement: Pavement, tolerance: Floats, narrowest: Floats) -> Creases:
    """Return the lines that keep each quad within its `tolerance`, with no lane under `narrowest` metres."""
    corners = pavement.corners - pavement.corners[:, :1]
    for axis, scale in enumerate(pavement.space.scale(pavement.corners[:, :1, 1])):
        corners[:, :, axis] *= scale
    width = np.hypot(corners[:, 3, 0], corners[:, 3, 1])
    normals = np.cross(corners[:, 2], corners[:, 3] - corners[:, 1])  # Square to both diagonals.
    normals /= np.maximum(normals[:, 2:], TOUCH**2)

    folds = np.hypot(*np.diff(normals[:, :2].T)) * width[1:] / 4 > tolerance[1:]
    quad = 1 + np.flatnonzero(folds & ~pavement.starts[1:])
    sections = shapely.linestrings(pavement.corners[quad][:, ::3, :2])

    warps = np.abs((normals * corners[:, 1]).sum(axis=1)) / 2  # Half the gap between the diagonals.
    wanted = 2 ** np.ceil(np.log2(np.maximum(warps / tolerance, 1)))
    fitting = 2 ** np.floor(np.log2(np.clip(width / narrowest, 1, _MOST_LANES)))
    lanes, piece = _lanes(pavement, np.minimum(wanted, fitting).astype(np.intp))
    return Creases(np.append(sections, lanes), np.append(pavement.pieces[quad], piece))


def _lanes(pavement: Pavement, counts: Ints) -> Creases:
    """The lines between each quad's lanes. Counts are powers of two, so lines run on from quad to quad."""
    quad, nth = runs(counts - 1)
    share = (nth + 1) / counts[quad]
    order = np.lexsort((quad, share))
    quad, share = quad[order], share[order, None]
    right_start, right_end, left_end, left_start = pavement.corners[quad, :, :2].transpose(1, 0, 2)
    begins = (np.diff(quad, prepend=-2) != 1) | (np.diff(share[:, 0], prepend=0) != 0) | pavement.starts[quad]
    first, line = np.flatnonzero(begins), np.cumsum(begins) - 1
    starts, ends = (
        right_start + share * (left_start - right_start),
        right_end + share * (left_end - right_end),
    )
    points, line = np.insert(ends, first, starts[first], axis=0), np.insert(line, first, line[first])
    return Creases(shapely.linestrings(points, indices=line), pavement.pieces[quad[first]])
