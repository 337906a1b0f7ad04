"""Where each source of a mosaic wins, and the depth and bound that it asks for there."""

import math
from typing import Any, NamedTuple

import shapely

from cook.surface.terrain import Terrain
from cook.surface.view import View
from cook.tiling import WGS84

MAX_DEFAULT_ERROR = 100.0  # Metres. A tenth of a world base's spacing would flatten whole mountain ranges.


class SourceCoverage(NamedTuple):
    area: Any  # Where it wins.
    finest: int  # Its finest level...
    max_error: float  # ...and its bound there.
    explicit: bool  # Whether the user set that bound.
    spacing: float  # Metres between its samples, rounded down to a power of two so that it seldom changes.


def source_coverages(terrain: Terrain) -> list[SourceCoverage]:
    """One for each of the terrain's views."""
    coverages = []
    for view, layer, area in zip(terrain.views, terrain.asset.layers, _won_areas(terrain), strict=True):
        chosen = layer.max_error or terrain.asset.recipe.mesh.max_error
        usual = view.survey.default_error if view.survey else _tenth_of_spacing(terrain, view)
        max_error = chosen or min(usual, MAX_DEFAULT_ERROR)
        spacing = 2.0 ** math.floor(math.log2(max(view.grid.spacing)))
        coverages.append(
            SourceCoverage(area, terrain.finest_level(view), max_error, chosen is not None, spacing)
        )
    return coverages


def _won_areas(terrain: Terrain) -> list[Any]:
    """The ground, divided among the views. The last also takes the slivers that join them."""
    footprints, areas = terrain.footprints, []
    index = shapely.STRtree(footprints)
    for rank, footprint in enumerate(footprints[:-1]):
        winners = [footprints[other] for other in sorted(index.query(footprint)) if other < rank]
        area = footprint if terrain.kept is None else shapely.intersection(footprint, terrain.kept)
        areas.append(shapely.difference(area, shapely.union_all(winners)) if winners else area)
    left = shapely.difference(terrain.ground, shapely.union_all(footprints[:-1])) if areas else terrain.ground
    return [area if area.area else shapely.Polygon() for area in (*areas, left)]


def _tenth_of_spacing(terrain: Terrain, view: View) -> float:
    if view.aligned and terrain.tiling.is_globe:  # North to south, which is the same at every latitude.
        return float(f"{math.radians(view.cell[1]) * WGS84.equatorial_radius / 10:.3g}")
    return float(f"{min(view.grid.spacing) / 10:.6g}")
