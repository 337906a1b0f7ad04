"""Bridges' decks, as surfaces to query."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.runtime.frame import Frame
from cook.runtime.ground import GroundModel
from cook.tiling import Rect

_EDGE = 1e-6  # Of a triangle: a point this far outside is on it.


def stacked_decks(decks: Sequence[dict[str, Any]], ground: GroundModel) -> list["DeckGround"]:
    """The `decks` of an index, in as few surfaces as keep those that cross apart."""
    if not decks:
        return []
    outlines = [shapely.union_all(shapely.convex_hull(shapely.multipoints(deck["quads"]))) for deck in decks]
    tree, storeys = shapely.STRtree(outlines), list[int]()
    for index, outline in enumerate(outlines):
        crossing = [other for other in tree.query(outline, "intersects") if other < index]
        taken = {storeys[other] for other in crossing}
        storeys.append(min(set(range(len(taken) + 1)) - taken))
    return [
        DeckGround(
            [deck for deck, own in zip(decks, storeys, strict=True) if own == storey],
            ground.frame,
            ground.layers,
        )
        for storey in range(max(storeys) + 1)
    ]


def deck_triangles(quads: Floats) -> Floats:
    """[n, 3, 3]: the corners of the quads' triangles, counter-clockwise in the frame."""
    corners = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)
    turn = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2]
    return np.where(turn[:, None, None] > 0, corners, corners[:, ::-1])[turn != 0]


class DeckGround(GroundModel):
    """Decks that do not overlap."""

    def __init__(
        self, decks: Sequence[dict[str, Any]], frame: Frame, layers: Sequence[dict[str, Any]]
    ) -> None:
        parts = [deck_triangles(np.array(deck["quads"], float)) for deck in decks]
        self.frame, self.layers, self._corners = frame, layers, np.vstack(parts)
        self._layer = np.repeat([deck.get("layer", -1) for deck in decks], [len(part) for part in parts])
        low, high = self._corners[..., :2].min(axis=1), self._corners[..., :2].max(axis=1)
        margin = _EDGE * (high - low)
        self._tree = shapely.STRtree(shapely.box(*(low - margin).T, *(high + margin).T))
        self.box = Rect(*low.min(axis=0).tolist(), *high.max(axis=0).tolist())
        self.max_height = float(np.abs(self._corners[..., 2]).max()) + 1

    def heights(self, x: Floats, y: Floats) -> Floats:
        return self._locate(x, y)[1]

    def materials(self, x: Floats, y: Floats) -> Ints:
        triangle = self._locate(x, y)[0]
        return np.where(triangle >= 0, self._layer[triangle], -1)

    def cross(self, starts: Floats, ends: Floats) -> Floats:
        segment, triangle = self._tree.query(shapely.linestrings(np.stack([starts, ends], axis=1)))
        start, end = starts[segment], ends[segment]
        before, after = (point[:, 2] - self._on_planes(triangle, point)[0] for point in (start, end))
        share = np.divide(before, before - after, out=np.zeros(len(start)), where=before != after)
        is_inside = self._on_planes(triangle, start + share[:, None] * (end - start))[1]
        met = is_inside & (before * after <= 0)
        hits = np.full(len(starts), np.inf)
        np.minimum.at(hits, segment[met], share[met])
        return hits

    def _locate(self, x: Floats, y: Floats) -> tuple[Ints, Floats]:
        """The triangle and the height at each point; −1 and NaN where there is none."""
        point, triangle = self._tree.query(shapely.points(x, y))
        on_plane, is_inside = self._on_planes(triangle, np.column_stack([x, y])[point])
        triangles, heights = np.full(x.size, -1), np.full(x.size, np.nan)
        triangles[point[is_inside]], heights[point[is_inside]] = triangle[is_inside], on_plane[is_inside]
        return triangles, heights

    def _on_planes(self, triangle: Ints, points: Floats) -> tuple[Floats, Any]:
        """For pairs of a triangle and a point: the height of its plane there, and if the point is in it."""
        a, b, c = self._corners[triangle].transpose(1, 2, 0)
        (bx, by, bh), (cx, cy, ch), (x, y) = b - a, c - a, points.T[:2] - a[:2]
        s, t = np.array([x * cy - y * cx, y * bx - x * by]) / (bx * cy - by * cx)
        return a[2] + s * bh + t * ch, np.min([s, t, 1 - s - t], axis=0) >= -_EDGE
