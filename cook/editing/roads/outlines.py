"""The lines that a mesh must contain for beds to be exact: their visible edges, and their creases."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.editing.ground import EditedSurface
from cook.editing.roads.creases import Creases, find_creases
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.overlaps import Overlaps
from cook.editing.roads.polylines import Lines, simplified
from cook.editing.shapes import Breakline
from cook.editing.step import Step
from cook.tiling import QUANT_MAX

_GAP = 4  # Quantisation units of a finest tile between a step's foot and its top: two on the level above.
_LONGEST_EDGE = 4  # Cells. Longer ones make fans of slivers, which shade badly.
_TILE_CELLS = 16, 128  # The fewest and the most, by default.
_LEAST_RELIEF = 8.0  # Metres. Flatter tiles are taken to have this much.
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)


class Footprint(NamedTuple):
    """A corridor step, as its outlines need it."""

    step: Step
    works: Earthworks
    polygons: Any  # Of its pieces, within its target.
    area: Any  # Its target, if it has one, less a shoulder: samples just outside have the ground's height.
    spacing: float  # Of the ground under it.
    gap: float  # Metres between the foot and the top of a step in a bed.

    @classmethod
    def of(cls, step: Step, works: Earthworks, ground: EditedSurface, tile_cells: int | None) -> "Footprint":
        polygons, spacing = works.pavement.polygons, ground.spacing(works.pavement.box)
        if (area := step.region.area()) is not None:
            area = ground.space.buffer(np.array([area]), -works.shoulder)[0] if area.area else area
            parts = map(shapely.get_parts, shapely.intersection(polygons, area))
            polygons = np.array(
                [shapely.MultiPolygon([part for part in each if part.area]) for each in parts]
            )
        return cls(
            step,
            works,
            polygons,
            area,
            spacing,
            _GAP * max(tile_cells or 0, _TILE_CELLS[1]) / QUANT_MAX * spacing,
        )


@dataclass(frozen=True)
class Outliner:
    corridors: list[Footprint]
    ground: EditedSurface
    tile_cells: int | None
    heights: Callable[[Floats, Floats, float], Floats]  # Of the finished beds.

    def outlines(self, moved: Floats) -> list[Breakline]:
        """`moved` are boxes in which other steps, targets or masks may have bent the beds up or down."""
        counts = [len(corridor.polygons) for corridor in self.corridors]
        of_piece, firsts = np.repeat(np.arange(len(counts)), counts), np.cumsum([0, *counts[:-1]])
        spacings, gaps = np.array([(each.spacing, each.gap) for each in self.corridors])[of_piece].T
        polygons = np.concatenate([corridor.polygons for corridor in self.corridors])
        scales = self.ground.space.scale(np.nan_to_num(shapely.bounds(polygons)[:, 1]))
        overlaps = Overlaps(polygons, gaps / np.minimum(*scales))

        creases, tolerances = zip(*map(self._creases, self.corridors, firsts), strict=True)
        tolerance = np.concatenate(tolerances)
        beyond = gaps * 2 * np.ceil(4 * np.maximum(*scales) / np.minimum(*scales)) / 4
        guards = overlaps.guards(lambda xy, over: self._steps(xy, beyond[over], tolerance[over]))
        edges = shapely.boundary(polygons), np.arange(len(polygons))
        lines, piece = map(np.concatenate, zip(edges, guards, *creases, strict=True))
        first_crease = len(polygons) + len(guards[0])

        lines, origin = overlaps.visible(lines, piece)
        piece = piece[origin]
        longest = (_LONGEST_EDGE * spacings / np.maximum(*scales))[piece]
        long = shapely.length(lines) > longest
        lines[long] = shapely.segmentize(lines[long], longest[long])
        self._bend(lines, moved, spacings[piece], tolerance[piece])
        labels = [c.works.routes[route].label for c in self.corridors for route in c.works.pavement.routes]
        levels = np.array([corridor.works.levels for corridor in self.corridors])[of_piece[piece]]
        levels[origin >= first_crease] = 1  # They are too fine for a coarser level to show.
        return [
            Breakline(line, n, labels[i]) for line, n, i in zip(lines, levels.tolist(), piece, strict=True)
        ]

    def _creases(self, corridor: Footprint, first: int) -> tuple[Creases, Floats]:
        """A corridor's creases, with pieces counted from `first`; and each piece's tolerance."""
        pavement, area = corridor.works.pavement, corridor.area
        tolerance = self._height_steps(corridor) / 3  # Rounding takes half a step, and this is a guess.
        lines, piece = find_creases(pavement, tolerance, 2 * corridor.gap)
        creases = Creases(lines if area is None else shapely.intersection(lines, area), piece + first)
        return creases, np.minimum.reduceat(tolerance, np.flatnonzero(pavement.starts))

    def _height_steps(self, corridor: Footprint) -> Floats:
        """At each quad, an estimate of a finest tile's height step, from the relief around it.

        It is rounded down to a power of two, so that an edit nearby seldom changes it.
        """
        cells = self.tile_cells or np.clip(max(self.ground.grids[0].extent.shape) / 4, *_TILE_CELLS)
        x, y = corridor.works.pavement.corners[:, 0, :2].T
        stride = cells * corridor.spacing / 3 / self.ground.space.scale(np.zeros(1))[1]
        nodes, node = np.unique(np.round(x / stride) + 1j * np.round(y / stride), return_inverse=True)
        x, y = (np.stack([nodes.real, nodes.imag])[:, :, None] + _AROUND) * stride
        heights = self.ground.heights(self.corridors[0].step.index, x.ravel(), y.ravel()).reshape(x.shape)
        relief = np.fmax(np.fmax.reduce(heights, axis=1) - np.fmin.reduce(heights, axis=1), _LEAST_RELIEF)
        return 2 ** np.floor(np.log2(relief))[node] / QUANT_MAX

    def _steps(self, xy: Floats, beyond: Floats, tolerance: Floats) -> Bools:
        """At which points a later bed within `beyond` metres differs in height from their own."""
        rise = np.zeros(len(xy))
        for slack in np.unique(beyond):
            x, y = xy[some := beyond == slack].T
            rise[some] = self.heights(x, y, slack) - self.heights(x, y, 0)
        return np.abs(rise) > tolerance

    def _bend(self, lines: Any, moved: Floats, spacings: Floats, tolerance: Floats) -> None:
        """Add vertices to lines in the `moved` boxes, until heights are linear between them."""
        bent: Ints = np.unique(shapely.STRtree(shapely.box(*moved.T)).query(lines)[0])
        if not bent.size:
            return
        plan = Lines.of([shapely.get_coordinates(line) for line in lines[bent]], self.ground.space)
        dense, corners = plan.with_vertices(*plan.between(spacings[bent][plan.owner[plan.segments]] / 2))
        heights = np.nan_to_num(self.heights(dense.points[:, 0], dense.points[:, 1], 0))
        dense = dense._replace(points=np.column_stack([dense.points, heights]))
        kept = simplified(dense, tolerance[bent], self.ground.space, corners)
        lines[bent] = [shapely.linestrings(line[:, :2]) for line in kept]
