"""The lines that a mesh must contain for beds to be exact: their visible edges, and their creases.

A bed folds where two quads join, and a quad on a sloping bend is warped. A triangle across a fold, or across
all of a warped quad, would cut into the bed. So folds become lines, and warped quads are cut lengthwise into
lanes, along which heights are exactly linear.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.ground import EditedSurface
from cook.editing.roads.bed import bed_of, bed_target, within_target
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.pavement import Pavement
from cook.editing.roads.polylines import Polylines, simplify
from cook.editing.shapes import Breakline
from cook.editing.space import TOUCH
from cook.editing.step import Step
from cook.tiling import QUANT_MAX, Rect

_GAP = 4  # Quantisation units of a finest tile between a cliff's foot and its top: two on the level above.
_LONGEST_EDGE = 4  # Cells. Longer ones make fans of slivers, which shade badly.
_TILE_CELLS = 16, 128  # The fewest and the most, by default.
_LEAST_RELIEF = 8.0  # Metres. Flatter tiles are taken to have this much.
_ON_THE_LINE = 2e-3  # Metres by which a computed outline may miss its bed.
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)

_MOST_LANES = 32

_SHORTEST = 1e-3  # Of a gap. Shorter lines are what rounding leaves of edges that coincide.


class Creases(NamedTuple):
    lines: Any
    piece: Ints


def gap_in_cells(tile_cells: int | None) -> float:
    """Return the width of the ramp that stands for a cliff between two beds."""
    return _GAP * max(tile_cells or 0, _TILE_CELLS[1]) / QUANT_MAX


@dataclass(frozen=True)
class Outliner:
    steps: list[Step]  # Those that have beds.
    ground: EditedSurface
    tile_cells: int | None
    heights: Callable[[Floats, Floats, float], Floats]  # Of the finished beds.

    def outlines(self, moved: Floats) -> list[Breakline]:
        """`moved` are boxes in which other steps, targets or masks may have bent the beds up or down."""
        beds = [bed_of(step) for step in self.steps]
        counts = [len(bed.polygons) for bed in beds]
        polygons = np.concatenate([within_target(bed_of(step).polygons, step) for step in self.steps])
        gaps = gap_in_cells(self.tile_cells) * self._coarsest_spacing(polygons)
        scales = self.ground.space.scale(np.nan_to_num(shapely.bounds(polygons)[:, 1]))
        overlaps = Overlaps(polygons, gaps / np.minimum(*scales))

        creases, tolerances = zip(*map(self._creases, self.steps, np.cumsum([0, *counts[:-1]])), strict=True)
        tolerance = np.concatenate(tolerances)
        beyond = gaps * 2 * np.ceil(4 * np.maximum(*scales) / np.minimum(*scales)) / 4
        guards = overlaps.guards(lambda xy, over: self._is_cliff(xy, beyond[over], tolerance[over]))
        filled = np.repeat([bed.filled for bed in beds], counts)
        guards = guards[0][filled[guards[1]]], guards[1][filled[guards[1]]]
        edges = shapely.boundary(polygons), np.arange(len(polygons))
        edges[0][~filled] = [line for step in self.steps if not bed_of(step).filled for line in _shores(step)]
        levels = np.repeat([bed.levels for bed in beds], counts)
        lines, piece = map(np.concatenate, zip(edges, guards, *creases, strict=True))
        line_levels = levels[piece]
        line_levels[len(polygons) + len(guards[0]) :] = 1  # Creases are too fine for a coarser level to show.
        for bed, own in zip(beds, np.cumsum([0, *counts[:-1]]), strict=True):
            if (placed := bed.outlines()) is not None:
                lines[own] = shapely.LineString()
                lines = np.append(lines, [line.geometry for line in placed])
                piece = np.append(piece, np.full(len(placed), own))
                line_levels = np.append(line_levels, np.array([line.levels for line in placed], int))

        lines, origin = overlaps.visible(lines, piece, ~filled[piece])
        if not len(lines):
            return []
        piece = piece[origin]
        lines = self._with_vertices(lines, moved, piece, tolerance[piece])
        labels = [label for bed in beds for label in bed.labels]
        levels = line_levels[origin]
        return [
            Breakline(line, n, labels[i]) for line, n, i in zip(lines, levels.tolist(), piece, strict=True)
        ]

    def _coarsest_spacing(self, polygons: Any) -> Floats:
        xy, owner = shapely.get_coordinates(polygons, return_index=True)
        spacings = np.full(len(polygons), min(min(grid.spacing) for grid in self.ground.grids))
        np.maximum.at(spacings, owner, self.ground.spacing_at(xy[:, 0], xy[:, 1]))
        return spacings

    def _creases(self, step: Step, first: int) -> tuple[Creases, Floats]:
        """A step's creases, with its pieces counted from `first`, and the tolerance of each piece's lines."""
        if not isinstance(bed := bed_of(step), Earthworks):
            no_creases = Creases(np.empty(0, object), np.empty(0, np.intp))
            return no_creases, np.full(len(bed.polygons), bed.tolerance / 2)
        pavement = bed.pavement
        x, y = pavement.corners[:, 0, :2].T
        spacings = self.ground.spacing_at(x, y)
        # A share of a height step or of the bed's tolerance. Rounding the vertices takes the rest.
        tolerance = np.maximum(self._height_steps(x, y, spacings) / 3, bed.tolerance / 2)
        lines, piece = _find_creases(pavement, tolerance, 2 * gap_in_cells(self.tile_cells) * spacings)
        for cutout, cut in zip(pavement.joins.cutouts.polygons, pavement.joins.cutouts.piece, strict=True):
            lines[piece == cut] = shapely.difference(lines[piece == cut], cutout)
        if (area := bed_target(step)) is not None:
            lines = shapely.intersection(lines, area)
        return Creases(lines, piece + first), np.minimum.reduceat(tolerance, np.flatnonzero(pavement.starts))

    def _height_steps(self, x: Floats, y: Floats, spacings: Floats) -> Floats:
        """Estimate a finest tile's height step at each point, from the relief around it.

        It is rounded down to a power of two, so that an edit nearby seldom changes it.
        """
        cells = self.tile_cells or np.clip(max(self.ground.grids[-1].extent.shape) / 4, *_TILE_CELLS)
        stride = cells * spacings / 3 / self.ground.space.scale(np.zeros(1))[1]
        nodes, node = np.unique(
            [np.round(x / stride), np.round(y / stride), stride], return_inverse=True, axis=1
        )
        x, y = (nodes[:2, :, None] + _AROUND) * nodes[2, :, None]
        heights = self.ground.heights(self.steps[0].index, x.ravel(), y.ravel()).reshape(x.shape)
        relief = np.fmax(np.fmax.reduce(heights, axis=1) - np.fmin.reduce(heights, axis=1), _LEAST_RELIEF)
        return 2 ** np.floor(np.log2(relief))[node.ravel()] / QUANT_MAX

    def _is_cliff(self, xy: Floats, beyond: Floats, tolerance: Floats) -> Bools:
        """Return at which points a later bed within `beyond` metres differs in height from their own."""
        rise = np.zeros(len(xy))
        for slack in np.unique(beyond):
            some = beyond == slack
            x, y = xy[some].T
            rise[some] = self.heights(x, y, slack) - self.heights(x, y, 0)
        return np.abs(rise) > tolerance

    def _with_vertices(self, geometries: Any, moved: Floats, piece: Ints, tolerance: Floats) -> Any:
        """Split long segments, and those that a warp or a step bends, until heights are linear along each."""
        space = self.ground.space
        points, owner = shapely.get_coordinates(geometries, return_index=True)
        lines = Polylines.of_arrays(points, owner, space)
        for spacing in sorted({min(grid.spacing) for grid in self.ground.grids}, reverse=True):
            fine = self.ground.spacing_at(*lines.middles.T) <= spacing
            lines, _ = lines.with_vertices(*lines.between(np.where(fine, _LONGEST_EDGE * spacing, np.inf)))

        pavements = [bed.pavement for bed in map(bed_of, self.steps) if isinstance(bed, Earthworks)]
        warped = np.vstack([moved[:0], *(pavement.warp_boxes for pavement in pavements)])
        widths_by_piece = [
            bed.pavement.widths if isinstance(bed, Earthworks) else np.full(len(bed.polygons), np.inf)
            for bed in map(bed_of, self.steps)
        ]
        widths = np.concatenate(widths_by_piece)[piece[lines.owner[lines.segments]]]
        probing = np.minimum(
            np.where(lines.meeting(moved), self.ground.spacing_at(*lines.middles.T) / 2, np.inf),
            np.where(lines.meeting(warped), widths / 8, np.inf),
        )
        lines, corners = lines.with_vertices(*lines.between(probing))
        heights, bent = np.zeros(len(corners)), np.convolve(~corners, np.ones(3), "same") > 0
        x, y = lines.points[bent].T
        heights[bent] = np.nan_to_num(self.heights(x, y, _ON_THE_LINE))
        profiles = lines._replace(points=np.column_stack([lines.points, heights]))
        lines = lines.where(simplify(profiles, tolerance[lines.owner], space, corners))
        return shapely.linestrings(lines.points, indices=lines.owner)


def _shores(step: Step) -> Any:
    """Return the outlines of a step's polygons within its target, without the target's own outline."""
    lines, area = shapely.boundary(bed_of(step).polygons), step.region.area()
    return lines if area is None else shapely.intersection(lines, area)


def _find_creases(pavement: Pavement, tolerance: Floats, narrowest: Floats) -> Creases:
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
    starts = right_start + share * (left_start - right_start)
    ends = right_end + share * (left_end - right_end)
    points, line = np.insert(ends, first, starts[first], axis=0), np.insert(line, first, line[first])
    return Creases(shapely.linestrings(points, indices=line), pavement.pieces[quad[first]])


class Overlaps:
    """Polygons of which the later lie on top. Each has a gap, in the polygons' units."""

    def __init__(self, polygons: Any, gaps: Floats) -> None:
        self._polygons, self._gaps = polygons, gaps
        boxes = shapely.box(*(shapely.bounds(polygons) + gaps[:, None] * (-1, -1, 1, 1)).T)
        over, under = shapely.STRtree(polygons).query(boxes)
        over, under = over[over > under], under[over > under]
        near = shapely.dwithin(polygons[over], polygons[under], gaps[over])
        order = np.lexsort((over[near], under[near]))
        self._under, self._over = under[near][order], over[near][order]
        tops, self._grown = np.unique(self._over), np.full(len(polygons), None)
        self._grown[tops] = shapely.buffer(polygons[tops], gaps[tops], join_style="mitre", mitre_limit=1.5)

    def guards(self, is_cliff: Callable[[Floats, Ints], Bools]) -> tuple[Any, Ints]:
        """Lines a gap away from where a later bed makes a cliff in an earlier one, and the polygon of each.

        With those the mesh keeps both heights. `is_cliff` is given points on such lines and the later
        polygon of each, and says at which there is a cliff.
        """
        guards = shapely.intersection(shapely.boundary(self._grown)[self._over], self._polygons[self._under])
        xy, pair = shapely.get_coordinates(guards, return_index=True)
        needed = np.unique(pair[is_cliff(xy, self._over[pair])])
        return shapely.line_merge(guards[needed]), self._under[needed]

    def visible(self, lines: Any, owner: Ints, keep_clear: Bools) -> tuple[Any, Ints]:
        """Return what later polygons leave of lines in their `owner`: line strings, and the line of each.

        Lines that `keep_clear` end a gap before a later polygon.
        """
        polygons, lines = self._polygons, lines.copy()
        first = np.searchsorted(self._under, owner)
        line, nth = runs(np.searchsorted(self._under, owner, "right") - first)
        over = self._over[first[line] + nth]
        near = Rect(*shapely.bounds(lines)[line].T).meets(shapely.bounds(self._grown)[over])
        line, over = line[near], over[near]
        cut, counts = np.unique(line, return_counts=True)
        rounds = runs(counts)[1]
        for number in range(counts.max(initial=0)):  # Each round takes one more polygon out of every line.
            now = np.flatnonzero(rounds == number)
            now = now[~shapely.is_empty(lines[line[now]])]
            cutters = np.where(keep_clear[line[now]], self._grown[over[now]], polygons[over[now]])
            lines[line[now]] = shapely.difference(lines[line[now]], cutters)
        broken = cut[shapely.get_num_geometries(lines[cut]) > 1]
        lines[broken] = shapely.line_merge(lines[broken])
        parts, line = shapely.get_parts(lines, return_index=True)
        shows = shapely.length(parts) > self._gaps[owner[line]] * _SHORTEST
        return parts[shows], line[shows]
