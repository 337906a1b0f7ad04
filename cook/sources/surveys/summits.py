"""Heights for the summits, hollows, spurs and valleys that contours alone would leave flat.

A triangle with all its corners on contours of one height is flat. Such triangles join into areas, and each
is given points that rise or sink with their distance from the contour, by at most half an interval.
"""

import numpy as np

from cook.arrays import Bools, Floats
from cook.sources.surveys.delaunay import Triangulation
from cook.sources.surveys.tin import sides_of


def summit_points(
    points: Floats, mesh: Triangulation, kept: Bools, on_contour: Bools, interval: float
) -> Floats:
    """Rows of column, row and height, to be added to the `points`."""
    heights = points[mesh.corners, 2]
    is_flat = kept & on_contour[mesh.corners].all(axis=1) & (np.ptp(heights, axis=1) < 1e-6)
    if not (flat := np.flatnonzero(is_flat)).size:
        return np.empty((0, 3))

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    neighbours, is_chord = (
        np.where(kept[mesh.neighbours[flat]], mesh.neighbours[flat], -1),
        mesh.segments[flat] < 0,
    )
    is_inner = (neighbours >= 0) & is_flat[neighbours]
    own, side = np.nonzero(is_inner & is_chord)
    links = coo_array((np.ones(own.size), (own, flat.searchsorted(neighbours[own, side]))), (flat.size,) * 2)
    count, area = connected_components(links, directed=False)

    # The ground goes on as it comes: up to a chord's far side, and away from what lies across the contour.
    own, side = np.nonzero((neighbours >= 0) & ~is_inner)
    ends = sides_of(mesh.corners[flat])
    apex = points[mesh.corners[neighbours[own, side]].sum(axis=1) - ends[own, side].sum(axis=1)]
    offset = apex - points[ends[own, side]].mean(axis=1)
    slopes = offset[:, 2] / np.hypot(offset[:, 0], offset[:, 1]) * np.where(is_chord[own, side], 1, -1)
    slope = np.bincount(area[own], slopes, count) / np.maximum(np.bincount(area[own], minlength=count), 1)

    own, side = np.nonzero(is_chord & (neighbours >= 0) & (~is_inner | (neighbours > flat[:, None])))
    is_hub = is_chord.sum(axis=1) % 3 == 0  # No chord passes near its middle.
    added = np.vstack([points[ends[own, side]].mean(axis=1), points[mesh.corners[flat[is_hub]]].mean(axis=1)])
    area = np.append(area[own], area[is_hub])
    distance = KDTree(points[on_contour, :2]).query(added[:, :2])[0]
    widest = np.zeros(count)
    np.maximum.at(widest, area, distance)
    top = (slope * widest).clip(-interval, interval) / 2
    inward = distance / widest[area]
    added[:, 2] += top[area] * inward * (2 - inward)
    return added
