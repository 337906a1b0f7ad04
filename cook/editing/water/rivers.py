"""Water levels along a river network: the running minimum of the ground downstream, also called breaching."""

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.roads.junctions import Junctions, find_junctions
from cook.editing.roads.polylines import Polylines, offsets_of
from cook.editing.roads.profiles import simplified_profiles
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
from cook.editing.water.standing import StandingWater

_HEADCUT = 0.1  # The gradient, beyond the ground's own, at which a tributary descends to a lower river.
_POOL = 3  # Half widths of both rivers, above a confluence, over which they share one level.


def water_levels(
    routes: list[Route], earlier: list[Route], spans: list[Route], standing: StandingWater
) -> list[Floats]:
    """Return the routes' lines with the height of the water, which never rises along a line.

    `earlier` are rivers whose levels are settled, and `spans` are culverts.
    """
    ground = standing.ground
    space, every = ground.space, lines_with_heights(routes + earlier, ground.space)
    half_widths = np.array([route.half_width for route in routes + earlier])
    own = every.where(every.owner < len(routes))
    half_cells = every_half_cell(own, ground)
    junctions = _with_pools(find_junctions(every, half_widths, len(routes), space), half_widths)
    stations, nodes = place_stations(own, half_cells, half_widths, junctions, space)
    draped = np.array([route.draped for route in routes])[stations.owner]
    wanted = np.where(draped, _lowest_across(stations, half_widths, standing), stations.points[:, 2])

    along, across = links_along(stations), links_across(nodes, np.zeros(len(nodes)))
    culverts = links_over([span.line for span in spans], stations, space)
    natural_drop = np.fmax(wanted[along.start] - wanted[along.end], 0)
    links = Links.all_of(
        *(each._replace(weight=0 * each.weight) for each in (along, culverts)),
        Links(along.end, along.start, natural_drop + _HEADCUT * along.weight),
        across,
        across.reversed(),
    )
    pins = pinned_heights(len(wanted), nodes, junctions, every)
    levels = links.lower_envelope(np.fmin(wanted, pins))

    # A river must not arrive below a lake, the sea, or a river that is already dug.
    mouths = np.fmax(
        np.where(draped, standing.levels(*stations.points[:, :2].T), np.nan),
        np.where(_ends_within(stations, _POOL * half_widths.max()), pins, np.nan),
    )
    if not np.isnan(mouths).all():
        upstream = Links.all_of(along.reversed(), culverts.reversed(), across, across.reversed())
        levels = np.maximum(levels, -upstream._replace(weight=0 * upstream.weight).lower_envelope(-mouths))
    stations.points[:, 2] = np.where(np.isfinite(levels), levels, np.nan)
    return simplified_profiles(stations, nodes, ground)


def channels(route: Route, depth: float, standing: StandingWater) -> list[Route]:
    """The parts of a solved route that are dug: all but those that cross open water."""
    ground = standing.ground
    line = Polylines.of([route.line], ground.space)
    line, corners = line.with_vertices(*line.between(ground.spacing_at(*line.middles.T) / 2))
    x, y, _ = line.points.T
    is_open = standing.needs_no_channel(x, y, depth)
    dug = np.pad(~(is_open[:-1] & is_open[1:]), 1)
    parts = []
    for first, last in np.flatnonzero(dug[:-1] != dug[1:]).reshape(-1, 2):
        corners[[first, last]] = True
        part = slice(first, last + 1)
        parts.append(route._replace(line=line.points[part][corners[part]]))
    return parts


def _ends_within(stations: Polylines, metres: float) -> Bools:
    """Return which stations are within `metres` of their line's end."""
    return stations.along >= stations.along[stations.tips][1::2][stations.owner] - metres


def _with_pools(junctions: Junctions, half_widths: Floats) -> Junctions:
    """Tie each line's last stretch to its confluence, so that the beds are level where they overlap."""
    pair, along, metres = junctions
    above = np.maximum(along - _POOL * half_widths[pair].mean(axis=1, keepdims=True), 0)
    ties = np.column_stack([above.ravel(), along.ravel()])
    lines = np.repeat(pair.reshape(-1, 1), 2, axis=1)
    return Junctions(np.vstack([pair, lines]), np.vstack([along, ties]), np.zeros(3 * len(metres)))


def _lowest_across(stations: Polylines, half_widths: Floats, standing: StandingWater) -> Floats:
    """The lowest ground at the centre and the edges of the bed, so that water stays below both banks."""
    ground = standing.ground
    a = np.arange(len(stations.owner)) - (np.diff(stations.owner, append=-1) != 0)
    dx, dy = offsets_of(stations.points[a], stations.points[a + 1], ground.space)
    (x, y, _), (kx, ky) = stations.points.T, ground.space.scale(stations.points[:, 1])
    offsets = np.array([[-1], [0], [1]]) * half_widths[stations.owner] / np.hypot(dx, dy)
    heights = standing.surface((x - dy * offsets / kx).ravel(), (y + dx * offsets / ky).ravel())
    return np.fmin.reduce(heights.reshape(3, -1))
