"""The falloff: on the globe, the ground outside the data slopes from its boundary to the base height.

At a distance d from the data the ground is d / 4 nearer the base height than the boundary is. Where the
boundary is uneven, any height between the lowest and the highest of its `envelope` will do, which spares the
mesh from carrying each notch of the boundary down the slope.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Floats
from cook.jit import kernel
from cook.sources.hashes import scramble
from cook.surface.envelope import PENALTY, SegmentTree
from cook.surface.terrain import Terrain
from cook.surface.view import View
from cook.tiling import QUANT_MAX, Rect, Tiling
from cook.workspace import digest

SLOPE = 0.25
_INSET = 0.25  # Of the band of heights that will do: a margin for the mesh between its control points.
_BESIDE = 0.05  # Cells. A grid's outline is on the boundary if there is no ground this far to one side.
_CLIP_SEGMENTS = 8  # A cell. The ground is not linear along a clip's boundary.
_LONGEST = 0.02  # Degrees. A longer segment would sink noticeably below the ellipsoid.
_SURVEY = np.mgrid[0:1:9j, 0:1:9j]

Heights = Callable[[Floats, Floats], Floats]  # `Terrain.heights`, or a cache of it.


def trace_boundary(terrain: Terrain, heights: Heights, *, strands: bool = True) -> Floats:
    """The boundary of the data as segments, each a pair of rows of x, y and height.

    Older tilesets were made without the `strands`.
    """
    parts = [_exposed_outline(terrain, view, heights, strands) for view in terrain.views]
    if terrain.kept is not None:
        parts = [
            part[shapely.intersects_xy(terrain.kept, *_wrapped(terrain, *part.mean(axis=1).T))]
            for part in parts
        ]
        for view, footprint in zip(terrain.views, terrain.footprints, strict=True):
            cut = shapely.intersection(terrain.kept.boundary, footprint)
            parts.append(segments_along(cut, min(*view.cell, _LONGEST * _CLIP_SEGMENTS) / _CLIP_SEGMENTS))
    x, y = _wrapped(terrain, *np.concatenate(parts).reshape(-1, 2).T)
    segments = np.column_stack([x, y, heights(x, y)]).reshape(-1, 2, 3)
    return segments[~np.isnan(segments).any(axis=(1, 2))].reshape(-1, 3)


def boundary_margin(terrain: Terrain, rect: Rect) -> float:
    """Metres from the data at which a tile must follow the falloff: a tenth of a cell, or four units.

    Nearer in, it repeats each cliff of the boundary more sharply than samples or vertices can define it.
    """
    unit = rect.height * float(terrain.tiling.metres(0.0)[1]) / QUANT_MAX
    return max([4 * unit, *(max(view.grid.spacing) / 10 for view, _ in terrain.parts(rect))])


def segments_along(lines: Any, longest: float) -> Floats:
    """The lines of a geometry as [segment, end, (x, y)], with none longer than `longest`."""
    parts = shapely.segmentize(shapely.get_parts(shapely.get_parts(lines)), longest)
    points, owner = shapely.get_coordinates(parts, return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[np.diff(owner) == 0]


def _exposed_outline(terrain: Terrain, view: View, heights: Heights, strands: bool) -> Floats:
    """A grid's strands and the sides of its outermost cells, less those with other ground beside them."""
    pieces = 2 ** np.ceil(np.log2(max(*view.cell, _LONGEST) / _LONGEST)) if terrain.tiling.is_globe else 1
    cells = np.round(segments_along(view.cells().boundary, 1 / pieces) * pieces) / pieces
    if strands:
        cells = np.concatenate([cells, np.stack([view.grid.strays] * 2, axis=1)])
    if len(terrain.views) > 1 or view.period:
        is_level = cells[:, :1, 1:] == cells[:, 1:, 1:]
        across = np.where(is_level, (0, _BESIDE), (_BESIDE, 0))
        beside = np.concatenate([cells + across, cells - across], axis=1).reshape(-1, 2)
        x, y = _wrapped(terrain, *view.position(*beside.T))
        bare = np.isnan(heights(x, y)).reshape(-1, 2, 2)
        cells = cells[bare.any(axis=(1, 2))]
    return np.column_stack(view.position(*cells.reshape(-1, 2).T)).reshape(-1, 2, 2)


def _wrapped(terrain: Terrain, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return (x - 360 * np.round(x / 360), np.clip(y, -90, 90)) if terrain.tiling.is_globe else (x, y)


class Falloff:
    """A continuous function of position alone, so it is the same on both sides of a seam and on every level.

    A local tiling has no ground outside the data. There the slope is 0, and it only gives heights to vertices
    that snapping has moved off the data. So it is in `slivers`, the gaps between unlike sheets that abut.
    """

    def __init__(self, tiling: Tiling, base_height: float, boundary: Floats, slivers: Any = None) -> None:
        self._tiling, self._base, self._slivers = tiling, base_height, slivers
        self.boundary = boundary
        ends = boundary if len(boundary) else np.array([[0.0, 0.0, base_height]] * 2)
        self._tree = SegmentTree.of(
            np.column_stack([self._in_space(*ends.T[:2]), ends[:, 2]]).reshape(-1, 2, 4)
        )
        # Both are rounded up to a power of two, so that an edit seldom changes which tiles the keys cover.
        self._relief = 2 ** np.ceil(np.log2(np.ptp(ends[:, 2]) + 1))
        highest = 2 ** np.ceil(np.log2(np.abs(ends[:, 2] - base_height).max() + 1))
        self._width = highest / SLOPE if tiling.is_globe else 1e150  # No slope is wider.

    def heights(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """At points: the height, the mesh's slack besides its bound, and the distance to the data."""
        distance, middle, slack = found = self._above_base(x, y)
        _inset(found, float(self._base))
        return middle, slack, distance

    def band(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """At points: the lowest and highest ground, but for the bound, and the distance to the data."""
        distance, low, high = self._above_base(x, y)
        return self._base + low, self._base + high, distance

    def _above_base(self, x: Floats, y: Floats) -> Floats:
        """Rows of the distance to the data, and of the `band` less the base height."""
        found = self._tree.envelope(self._in_space(x, y), self._width)
        drop = found[0] * (SLOPE * self._tiling.is_globe)
        if self._slivers is not None:
            drop[shapely.intersects_xy(self._slivers, x, y)] = 0
        _descend(found, drop, float(self._base), self._width)
        return found

    def rises(self, x: Floats, y: Floats, width: float, height: float) -> Floats:
        """The rise over one `width` eastward and over one `height` northward."""
        x = np.where(x == 180, -180.0, x)
        points = np.concatenate([x + width, x, x - width, x]), np.concatenate([y, y + height, y, y - height])
        ahead, behind = self.heights(*points)[0].reshape(2, 2, -1)
        return (ahead - behind) / 2

    def key(self, rect: Rect, ground: Any) -> str:
        """A key for the part of the boundary that can shape the falloff in `rect`, outside `ground`."""
        x, y, probes, gap, distance = self._survey(rect)
        # A point outside the data is within `gap` of a probe that is outside it too, or near the boundary.
        outside = (distance <= gap) | ~shapely.intersects_xy(ground, x, y)
        if not (near := outside & (distance <= self._width + gap)).any():
            return digest(self._base, 0) if outside.any() else ""
        nearest = np.minimum(distance[near, None] + gap, self._width)
        radius = np.sqrt(nearest**2 + nearest * self._relief / PENALTY) + gap + self._longest
        low, high = (probes[near] - radius).min(axis=0), (probes[near] + radius).max(axis=0)
        (x, y, z), hashes = self._by_x
        run = slice(x.searchsorted(low[0]), x.searchsorted(high[0], "right"))
        inside = (y[run] >= low[1]) & (y[run] <= high[1]) & (z[run] >= low[2]) & (z[run] <= high[2])
        return digest(self._base, hashes[run].sum(where=inside))

    def reaches(self, rect: Rect) -> bool:
        """Whether a slope may reach into `rect`. If not, what is outside the data is at the base height."""
        *_, gap, distance = self._survey(rect)
        return bool(distance.min() <= self._width + gap)

    def _survey(self, rect: Rect) -> tuple[Floats, Floats, Floats, float, Floats]:
        """A grid of probes: their x, y and points in space, the metres between them, and their distances."""
        x, y = rect.west + rect.width * _SURVEY[1], rect.south + rect.height * _SURVEY[0]
        probes = self._in_space(x, y)
        gap = np.linalg.norm(probes[1:, 1:] - probes[:-1, :-1], axis=-1).max()
        probes = probes.reshape(-1, 3)
        return x.ravel(), y.ravel(), probes, gap, self._tree.envelope(probes, self._width + 2 * gap)[0]

    @cached_property
    def _longest(self) -> float:
        ends = self._tree.segments[..., :3]
        return 2 ** np.ceil(np.log2(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).max() + 1e-9))

    @cached_property
    def _by_x(self) -> tuple[Floats, Array]:
        """The segments' starts in order of x, and a hash of each segment. Hashes add up in any order."""
        segments = self._tree.segments[: max(1, len(self.boundary) // 2)]
        segments = segments[np.argsort(segments[:, 0, 0])]
        hashes = np.zeros(len(segments), np.uint64)
        for column in segments.reshape(-1, 8).T:
            hashes = scramble(hashes ^ column.copy().view(np.uint64))
        return segments[:, 0, :3].T.copy(), hashes

    def _in_space(self, x: Floats, y: Floats) -> Floats:
        """`Tiling.to_space` at height 0, which is too slow for millions of probes."""
        if (ellipsoid := self._tiling.ellipsoid) is None:
            return self._tiling.to_space(x, y, np.zeros(x.shape))
        points = np.empty((*x.shape, 3))
        _onto_ellipsoid(x.ravel(), y.ravel(), *ellipsoid, points.reshape(-1, 3))
        return points


@kernel
def _onto_ellipsoid(x: Floats, y: Floats, equatorial: float, polar: float, points: Floats) -> None:
    for k in range(x.size):
        longitude, latitude = math.radians(-180.0 if x[k] == 180 else x[k]), math.radians(y[k])
        out, up = equatorial * math.cos(latitude), polar * math.sin(latitude)
        scale = 1 / math.sqrt(out * out + up * up)
        out, points[k, 2] = equatorial * out * scale, polar * up * scale
        points[k, 0], points[k, 1] = out * math.cos(longitude), out * math.sin(longitude)


@kernel
def _descend(envelope: Floats, drop: Floats, base: float, width: float) -> None:
    """Take `base` off an envelope's heights, and bring them `drop` nearer to 0."""
    for row in range(1, 3):
        for k in range(drop.size):
            above = envelope[row, k] - base if envelope[0, k] < width else 0.0
            envelope[row, k] = above - min(max(above, -drop[k]), drop[k])


@kernel
def _inset(band: Floats, base: float) -> None:
    """Narrow a band, and replace its ends with its middle and half its width.

    The inset grows gently from the boundary, and is nothing at the base height, which may come early.
    """
    for k in range(band.shape[1]):
        distance, low, high = band[0, k], band[1, k], band[2, k]
        inset = min(_INSET * (high - low), distance)
        low, high = low + min(inset, abs(low)), high - min(inset, abs(high))
        band[1, k], band[2, k] = base + (low + high) / 2, max(high - low, 0.0) / 2
