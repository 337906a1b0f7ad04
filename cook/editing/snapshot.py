"""The state of a single-grid terrain after some steps, read by chunk. It backs `cook.Editor`."""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bytes, Floats
from cook.editing.roads.earthworks import Earthworks
from cook.editing.space import indices
from cook.editing.step import Step
from cook.editing.tool import EditContext
from cook.sources.grid import Window
from cook.sources.pages import hull
from formats.terrain_json import ChunkedDocument, Coord

_CHUNK_SAMPLES = 33, 33  # Where the terrain has no chunks of its own.
_CHUNKS_IN_A_READ = 16  # Along each side.


class ChunkData(NamedTuple):
    heights: Floats
    weights: Bytes

    def equal(self, other: "ChunkData") -> bool:
        """Compare bit for bit, so that NaN equals NaN."""
        same_heights = self.heights.tobytes() == other.heights.tobytes()
        return same_heights and np.array_equal(self.weights, other.weights)


class Snapshot:
    def __init__(self, context: EditContext) -> None:
        self.context, self.paint, self.grid = context, context.paint, context.ground.grids[0]
        document = context.mosaic.document
        self._record = document if isinstance(document, ChunkedDocument) else None
        self._cells = [n - 1 for n in (self._record.chunk_samples if self._record else _CHUNK_SAMPLES)]
        self._first = (0, 0) if self._record else (self.grid.extent.left, self.grid.extent.top)

    def window(self, chunk: Coord) -> Window:
        (x, z), (across, down) = self._first, self._cells
        left, top = x + chunk[0] * across, z + chunk[1] * down
        return Window(top, top + down + 1, left, left + across + 1).clipped(self.grid.extent)

    def has(self, chunk: Coord) -> bool:
        return chunk in self._record.chunks if self._record else min(self.window(chunk).shape) > 1

    def meeting(self, window: Window) -> list[Coord]:
        """The chunks that have a sample in the window, in order."""
        (x, z), (across, down) = self._first, self._cells
        found = {
            chunk
            for top, bottom, left, right in self.grid.patches(window)
            for chunk in product(
                range((left - x - 1) // across, (right - x - 1) // across + 1),
                range((top - z - 1) // down, (bottom - z - 1) // down + 1),
            )
        }
        return sorted(filter(self.has, found))

    def reached(self, earlier: "Snapshot", first: int) -> tuple[list[Coord], set[Coord]]:
        """The chunks that steps from `first` on may have changed, and those under a new hole or bed."""
        step, grid = self.context.steps[-1], self.grid
        changed = self.context.steps[first:] + earlier.context.steps[first:]
        near = sorted({chunk for one in changed for chunk in self._under(one)})
        outlines = self.context.holes[len(earlier.context.holes) :]
        if isinstance(step.effect, Earthworks):
            outlines = list(step.effect.pavement.polygons)
        if not (near and outlines):
            return near, set()
        boxes = shapely.box(*np.array([grid.view.box(self.window(chunk)) for chunk in near]).T)
        return near, {near[i] for i in shapely.STRtree(outlines).query(boxes, "intersects")[0]}

    def _under(self, step: Step) -> list[Coord]:
        near = self.meeting(self.grid.window_of(step).grown(1, 1))
        return [chunk for chunk in near if step.region.meets(self.grid.box_of(self.window(chunk)))]

    def read_chunks(self, chunks: list[Coord]) -> dict[Coord, ChunkData]:
        neighbours = defaultdict(list)
        for x, z in chunks:
            neighbours[x // _CHUNKS_IN_A_READ, z // _CHUNKS_IN_A_READ].append((x, z))
        found = {}
        for group in neighbours.values():
            held = hull([self.window(chunk) for chunk in group])
            heights, weights = self.read(held)
            for chunk in group:
                own = self.window(chunk).within(held)
                found[chunk] = ChunkData(heights[own].copy(), weights[:, *own].copy())
        return found

    def read(self, window: Window) -> ChunkData:
        """Samples inside a hole have no height."""
        heights, box = self.grid.compute(window), self.grid.view.box(window)
        if holes := [hole for hole in self.context.holes if box.meets(hole.bounds)]:
            xy = np.broadcast_arrays(*self.grid.view.position(*indices(window)))
            heights[shapely.contains_xy(shapely.union_all(holes), *xy)] = np.nan
        weights = self.paint.compute(0, window) if self.paint else np.empty((0, *window.shape), np.uint8)
        return ChunkData(heights, weights)
