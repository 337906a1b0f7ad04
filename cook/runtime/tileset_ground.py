"""The ground of a tileset: at each point, the deepest tile there."""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from cook.arrays import Array, Floats, Ints
from cook.geometry import along
from cook.runtime import kernels, quadtree
from cook.runtime.frame import Frame
from cook.runtime.ground import GroundModel, layer_table
from cook.runtime.mesh_index import MeshIndex
from cook.runtime.splats import Splat
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.tiling.mercator import Mercator

_EPSILON = 1e-7  # In tiles of the finest level: above float noise, and far below a quantisation unit.
_NOWHERE = TileId(-2, 0, 0)
_TOP = TileId(-1, 0, 0)  # Its children are the roots.

_Kept = TypeVar("_Kept", MeshIndex, Splat)
_Query = Callable[[TileId, Floats, Floats], Array]


class TilesetGround(GroundModel):
    """Loads tiles on demand, and keeps the most recently used within `budget` bytes.

    The part of the quadtree met so far is mirrored in an array, so that a kernel can walk it.
    """

    def __init__(self, tileset: Tileset, level: int | None = None, budget: int = 512 << 20) -> None:
        self.tileset = tileset
        self._roots = quadtree.roots(tileset)
        self.depth = tileset.levels[-1] if level is None else min(level, tileset.levels[-1])
        self.frame = Frame.of_tileset(tileset)
        self.box = tileset.tiling.bounds
        self.layers = layer_table(tileset.properties)
        self.decks = tileset.properties.get("decks") or ()
        self.painted = bool(tileset.properties.get("splats"))
        self._lock = threading.RLock()  # Guards all that follows.
        self._cells = [_NOWHERE, _TOP]  # By node.
        self._sources: list[TileId | None] = [None, None]  # By node: the tile with its ground.
        self._first_child = np.array([kernels.LEAF, kernels.UNEXPLORED])
        self._kept: LRUCache[tuple[str, TileId], Any] = LRUCache(budget, lambda one: min(one.bytes, budget))

    @cached_property
    def max_height(self) -> float:  # type: ignore[override]
        outlines = [self.tileset.outline(root) for root in self._roots]
        highest = max(max(abs(outline.low), abs(outline.high)) for outline in outlines)
        return highest + 2 * max(map(self.tileset.error, self.tileset.levels))

    def heights(self, x: Floats, y: Floats) -> Floats:
        return self._evaluate(self._heights_in, x, y)

    def materials(self, x: Floats, y: Floats) -> Ints:
        return np.nan_to_num(self._evaluate(self._materials_in, x, y), nan=-1).astype(np.int64)

    def jumps(self, starts: Floats, ends: Floats) -> Floats:
        """Tiles differ at a seam by one height quantum, or between levels by up to their error bounds."""
        first, last = (np.array(self._to_cells(*points)) + _EPSILON for points in (starts, ends))
        crossed = (np.floor(first) != np.floor(last)) & (np.abs(last - first) < 1)
        axis, moves = np.nonzero(crossed)
        before, after = first[axis, moves], last[axis, moves]
        share = (np.floor(np.maximum(before, after)) + _EPSILON - before) / (after - before)
        x, y = along(starts.T[moves], ends.T[moves], share).T
        old, new = (
            self._evaluate_at_nodes(self._heights_in, self._locate(*c[:, moves]), x, y) for c in (first, last)
        )
        return np.bincount(moves, np.nan_to_num(new - old), starts.shape[1]).astype(float)

    def cross(self, starts: Floats, ends: Floats) -> Floats:
        """Exact. Each round takes every segment across one cell."""
        hits, done = np.full(len(starts), np.inf), np.zeros(len(starts))
        above = np.full(len(starts), np.nan)  # Its height over the ground as it left the last cell.
        active = np.arange(len(starts))
        while active.size:
            here, end = along(starts[active], ends[active], done[active]), ends[active]
            heading = np.where(end[:, :2] < starts[active, :2], -1.0, 1.0).T
            for node, rays, leave in self._next_cells(here, end, heading):
                which, left = active[rays], 1 - done[active[rays]]
                out = along(here[rays], end[rays], leave)
                hit, above[which] = self._intersect_tile(self._sources[node], here[rays], out, above[which])
                met = np.isfinite(hit)
                hits[which[met]] = (done[which] + np.where(met, hit, 0) * leave * left)[met]
                onward = np.nextafter(done[which] + leave * left, 2)
                done[which] = np.where((leave > 0) & (leave < 1), onward, 1.0)
            active = active[(done[active] < 1) & np.isinf(hits[active])]
        return hits

    def weights(self, layer: int, x: Floats, y: Floats) -> Floats:
        """A layer's weight, from 0 to 255; NaN where there is no tile."""
        return self._evaluate(lambda tile, x, y: self._splat(tile).weight(layer, x, y), x, y)

    def mesh(self, tile: TileId) -> MeshIndex:
        rect = self.tileset.tiling.rect
        return self._keep(("mesh", tile), lambda: MeshIndex(self.tileset.read(tile), rect(tile)))

    def _splat(self, tile: TileId) -> Splat:
        return self._keep(("splat", tile), lambda: Splat(self.tileset, tile))

    def _keep(self, key: tuple[str, TileId], load: Callable[[], _Kept]) -> _Kept:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = load()
            return self._kept[key]

    def _heights_in(self, tile: TileId, x: Floats, y: Floats) -> Floats:
        return self.mesh(tile).find(x, y)[1]

    def _materials_in(self, tile: TileId, x: Floats, y: Floats) -> Floats:
        """Splat images keep every cell's paint; vertices keep only its borders."""
        triangles, _ = self.mesh(tile).find(x, y)
        ground, materials = triangles >= 0, np.full(len(x), np.nan)
        if self.painted:
            materials[ground] = self._splat(tile).materials(x[ground], y[ground])
        else:
            materials[ground] = self.mesh(tile).vertex_materials(triangles[ground], x[ground], y[ground])
        return materials

    def _next_cells(self, here: Floats, end: Floats, heading: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each node that segments cross next, those segments, and the parameter at which they leave."""
        column, row = self._to_cells(here[:, 0], here[:, 1])
        nodes = self._locate(column + _EPSILON * heading[0], row + _EPSILON * heading[1])
        for axis in (0, 1):  # One that runs along a border may have its ground on the other side.
            sliding = np.flatnonzero(here[:, axis] == end[:, axis])
            turned = heading[:, sliding] * np.where(np.arange(2) == axis, -1, 1)[:, None]
            others = self._locate(column[sliding] + _EPSILON * turned[0], row[sliding] + _EPSILON * turned[1])
            better = self._levels(others) > self._levels(nodes[sliding])
            nodes[sliding[better]], heading[:, sliding[better]] = others[better], turned[:, better]
        for node, rays in _groups(nodes):
            leave = np.zeros(len(rays))
            if node:
                rect = self.tileset.tiling.rect(self._cells[node])
                exits = np.where(heading[:, rays].T > 0, rect[2:], rect[:2]) - here[rays, :2]
                deltas = end[rays, :2] - here[rays, :2]
                shares = np.divide(exits, deltas, out=np.ones_like(exits), where=deltas != 0)
                leave = shares.min(axis=1).clip(0, 1)
            yield node, rays, leave

    def _intersect_tile(
        self, tile: TileId | None, start: Floats, end: Floats, before: Floats
    ) -> tuple[Floats, Floats]:
        """Where segments meet a tile, and their height over it at their ends.

        Neighbours differ a little on their seam. A segment that is on the other side of the ground than it
        was `before` the seam has met it there.
        """
        if tile is None:
            return np.full(len(start), np.inf), np.full(len(start), np.nan)
        mesh = self.mesh(tile)
        entering, leaving = (p[:, 2] - mesh.find(p[:, 0], p[:, 1])[1] for p in (start, end))
        return np.where(before * entering <= 0, 0.0, mesh.follow(start, end).hit), leaving

    def _evaluate(self, query: _Query, x: Floats, y: Floats) -> Floats:
        """Run `query` on each point's tile. On a border, use the deepest tile there that has ground."""
        column, row = self._to_cells(x, y)
        nodes = self._locate(column + _EPSILON, row + _EPSILON)
        answers = self._evaluate_at_nodes(query, nodes, x, y)
        near = np.flatnonzero(np.minimum(abs(column - np.rint(column)), abs(row - np.rint(row))) <= _EPSILON)
        best = np.where(np.isnan(answers[near]), -1, self._levels(nodes[near]))
        for across, up in ((-1, 1), (1, -1), (-1, -1)) if near.size else ():
            others = self._locate(column[near] + across * _EPSILON, row[near] + up * _EPSILON)
            levels = self._levels(others)
            again = self._evaluate_at_nodes(query, np.where(levels > best, others, 0), x[near], y[near])
            better = ~np.isnan(again)
            answers[near[better]], best[better] = again[better], levels[better]
        return answers

    def _evaluate_at_nodes(self, query: _Query, nodes: Ints, x: Floats, y: Floats) -> Floats:
        answers = np.full(len(x), np.nan)
        for node, which in _groups(nodes):
            if (tile := self._sources[node]) is not None:
                answers[which] = query(tile, x[which], y[which])
        return answers

    def _levels(self, nodes: Ints) -> Ints:
        """The level of the tile that each node's ground comes from; −1 for none."""
        sources = (self._sources[node] for node in nodes.tolist())
        return np.array([-1 if tile is None else tile.level for tile in sources], np.int64)

    def _to_cells(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Points as fractional columns and rows of the finest level."""
        tiling = self.tileset.tiling
        width, height = tiling.span(self.depth)
        row = (
            tiling.share(y) * 2**self.depth if isinstance(tiling, Mercator) else (y - self.box.south) / height
        )
        return (x - self.box.west) / width, row

    def _locate(self, column: Floats, row: Floats) -> Ints:
        """The leaf that holds each point."""
        nodes = np.empty(len(column), np.int32)
        with self._lock:
            while True:
                kernels.descend(self._first_child, self.depth, column, row, nodes)
                unexplored = self._first_child[nodes] == kernels.UNEXPLORED
                if not unexplored.any():
                    return nodes
                self._explore(np.flatnonzero(np.bincount(nodes[unexplored])).tolist())

    def _explore(self, nodes: list[int]) -> None:
        for node in nodes:
            cell = self._cells[node]
            deeper = self._sources[node] is not None and cell.level < self.depth
            ground = self._roots if cell == _TOP else quadtree.split(self.tileset, cell) if deeper else None
            self._first_child[node] = kernels.LEAF if ground is None else len(self._cells)
            if ground is not None:
                self._cells += cell.children
                self._sources += [
                    quadtree.source(self.tileset, child) if child in ground else None
                    for child in cell.children
                ]
                self._first_child = _padded(self._first_child, len(self._cells))


def _padded(first_child: Ints, size: int) -> Ints:
    if size <= len(first_child):
        return first_child
    return np.pad(first_child, (0, size), constant_values=kernels.UNEXPLORED)


def _groups(nodes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct node, with the positions at which it occurs."""
    counts = np.bincount(nodes)
    ends, order = np.cumsum(counts), np.empty(len(nodes), np.int64)
    kernels.sort_by_key(nodes, ends - counts, order)
    for node in np.flatnonzero(counts).tolist():
        yield node, order[ends[node] - counts[node] : ends[node]]
