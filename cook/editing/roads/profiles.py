"""Heights for roads that have none: the ground, smoothed and held to a greatest grade.

The lines are graded as one network, so roads that meet do so at one height. Of all profiles within the
grade, the highest that nowhere passes above the ground and the lowest that nowhere passes below it are
shortest-path problems. Their mean shares each obstacle between cut and fill, and is the ground itself
wherever that is gentle enough.
"""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.ground import EditedSurface
from cook.editing.roads.bed import SHOULDER
from cook.editing.roads.junctions import find_gores, find_junctions, find_near_misses, find_overlaps
from cook.editing.roads.polylines import Polylines, running_sum, simplified
from cook.editing.roads.ranking import ranking
from cook.editing.roads.routes import Route, lines_with_heights
from cook.editing.roads.stations import (
    Links,
    every_half_cell,
    links_across,
    links_along,
    links_over,
    pinned_heights,
    place_stations,
)


def simplified_profiles(stations: Polylines, junction_nodes: Ints, ground: EditedSurface) -> list[Floats]:
    """The lines through solved stations, less the stations that change a height by under 1/500 cell."""
    tolerance = np.maximum(0.01, ground.spacing_at(stations.points[:, 0], stations.points[:, 1]) / 500)
    return simplified(stations, tolerance, ground.space, np.isin(np.arange(len(tolerance)), junction_nodes))


@dataclass(frozen=True)
class Grading:
    ground: EditedSurface
    index: int  # Of the step.
    max_grade: float
    smoothing: float  # Metres.

    def drape(self, routes: list[Route], fixed: list[Route], spans: list[Route]) -> list[Floats]:
        """Return the routes' lines with heights, which are NaN where no ground is linked to a line.

        They meet the `fixed` routes, which have heights, as far as the grade allows. `spans` are bridges and
        tunnels, which carry the grade from one route's end to another's.
        """
        space = self.ground.space
        every = lines_with_heights(routes + fixed, space)
        half_widths = np.array([route.half_width for route in routes + fixed])
        own = every.where(every.owner < len(routes))
        half_cells = every_half_cell(own, self.ground)
        overlaps, rank = find_overlaps(own, half_widths, space), np.argsort(ranking(routes, space))
        binding = find_junctions(every, half_widths, len(routes), space).followed_by(
            find_gores(overlaps, own, half_widths, rank, space)
        )
        near_misses = find_near_misses(own, half_widths, SHOULDER * self.ground.coarsest_spacing, space)
        junctions = binding.followed_by(overlaps).followed_by(near_misses)
        stations, nodes = place_stations(own, half_cells, half_widths, junctions, space)
        points = stations.points
        points[:, 2] = self.ground.heights(self.index, points[:, 0], points[:, 1])

        links = Links.all_of(
            links_along(stations),
            links_across(nodes, junctions.metres),
            links_over([span.line for span in spans], stations, space),
        )
        links = links._replace(weight=links.weight * self.max_grade)
        links = Links.all_of(links, links.reversed())
        wanted = self._smoothed(stations)
        with np.errstate(invalid="ignore"):
            points[:, 2] = (links.lower_envelope(wanted) - links.lower_envelope(-wanted)) / 2
        if fixed:
            pins = pinned_heights(len(points), nodes, junctions, every)
            lowest, highest = -links.lower_envelope(-pins), links.lower_envelope(pins)
            points[:, 2] = np.minimum(np.maximum(points[:, 2], lowest), highest)
        return simplified_profiles(stations, nodes[: len(binding.metres)], self.ground)

    def _smoothed(self, stations: Polylines) -> Floats:
        """A moving mean whose window shrinks at the ends, so that those and even slopes stay as they are."""
        heights = stations.points[:, 2].copy()
        known = np.flatnonzero(~np.isnan(heights))
        lines = stations.where(known)
        if not self.smoothing or not (inner := np.flatnonzero(~lines.tips)).size:
            return heights
        s, z, line = lines.along, heights[known], lines.owner[inner]
        first, last = np.searchsorted(lines.owner, line), np.searchsorted(lines.owner, line, "right") - 1
        half = np.minimum(self.smoothing / 2, np.minimum(s[inner] - s[first], s[last] - s[inner]))
        integral = running_sum(np.diff(s) * (z[1:] + z[:-1]) / 2, lines.owner)

        def up_to(along: Floats) -> Floats:
            a = lines.segment_at(line, along)
            past = along - s[a]
            return integral[a] + past * (z[a] + (z[a + 1] - z[a]) * past / (s[a + 1] - s[a]) / 2)

        heights[known[inner]] = (up_to(s[inner] + half) - up_to(s[inner] - half)) / (2 * half)
        return heights
