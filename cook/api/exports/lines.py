"""The solved centre lines of roads and rivers, and the lakes and the sea with their levels, as GeoJSON."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import shapely

from cook.api.exports import Exported, Request
from cook.arrays import Floats
from cook.editing.roads.beds import Beds, PlacedBeds
from cook.editing.roads.centre_lines import centre_lines
from cook.editing.roads.earthworks import Earthworks
from cook.editing.space import Space
from cook.editing.water.lakes import Lakes
from cook.editing.water.mask import Water
from cook.errors import InputError
from cook.geometry import polygons_of
from cook.runtime.asset_ground import AssetGround
from cook.sources.crs import WGS84

OPTIONS = ()


def write(request: Request) -> Exported:
    """Coordinates are those of a recipe's `file`: longitude, latitude and height, or x, z and height."""
    ground = request.ground()
    if not isinstance(ground, AssetGround):
        raise InputError(f"{request.path}: tiles hold no centre lines; export them from the source")
    beds, water = ground.terrain.beds, ground.terrain.water
    features = [*(_features(beds) if beds else ()), *(_seas(water) if water else ())]
    if not features:
        raise InputError(
            f"{request.path}: has no corridor, river, lake or sea, so there are no lines to export"
        )
    counts = Counter(feature["properties"]["kind"] for feature in features)
    rows = ",\n".join(json.dumps(feature, ensure_ascii=True) for feature in features)
    text = f'{{"type": "FeatureCollection", "features": [\n{rows}\n]}}\n'
    summary = ", ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items())
    return Exported({request.output: text.encode()}, {"features": dict(counts)}, summary)


def _features(beds: Beds) -> Iterator[dict[str, Any]]:
    for step, route, is_span in centre_lines(beds):
        bed = step.effect
        assert isinstance(bed, Earthworks)
        cant = route.cant if bed.space.crs else 0 - route.cant
        facts = {
            "width": 2 * route.half_width or None,
            "depth": bed.depth,
            "cant": cant,
            "on_ground": not is_span,
        }
        geometry = {"type": "LineString", "coordinates": _positions(route.line, beds.ground.space)}
        yield _feature(geometry, route.properties, kind=bed.kind, step=step.index + 1, **facts)
    for polygon, given, facts in _lakes(beds):
        level = round(float(shapely.get_coordinates(polygon.exterior, include_z=True)[:, 2].mean()), 3)
        geometry = {"type": "Polygon", "coordinates": _rings(polygon, beds.ground.space)}
        yield _feature(geometry, given, kind="lake", level=level, **facts)


def _lakes(beds: Beds) -> Iterator[tuple[Any, Mapping[str, Any], dict[str, Any]]]:
    """Each lake's polygon, with heights; its own properties; and its step and depth."""
    for step in beds.steps:
        found = []
        if isinstance(bed := step.effect, PlacedBeds):
            for polygon, given, facts in _lakes(bed.beds):
                found += [(part, {"asset": bed.labels[0], **given}, facts) for part in bed.move(polygon)]
        elif isinstance(bed, Lakes):
            for index, polygon in enumerate(bed.polygons):
                x, y = shapely.get_coordinates(polygon).T
                points = np.column_stack([x, y, bed.level(np.full(len(x), index), x, y)])
                polygon = shapely.set_coordinates(shapely.force_3d(polygon), points)
                found.append((polygon, bed.properties[index], {"step": step.index + 1, "depth": bed.depth}))
        for polygon, given, facts in found:
            points = shapely.get_coordinates(polygon, include_z=True)
            points[:, 2] = beds.carried_after(step.index, *points.T.copy())
            yield shapely.set_coordinates(polygon, points), given, facts


def _seas(water: Water) -> Iterator[dict[str, Any]]:
    """A sea whose coast is not traced has no geometry."""
    for level, area in water.coasts:
        parts = [] if area is None else polygons_of(shapely.force_3d(area, level))
        polygons = [_rings(polygon, water.ground.space) for polygon in parts]
        geometry = {"type": "MultiPolygon", "coordinates": polygons} if polygons else None
        yield _feature(geometry, {}, kind="sea", level=level)


def _rings(polygon: Any, space: Space) -> list[list[list[float]]]:
    rings = shapely.get_rings(shapely.orient_polygons(polygon))
    return [_positions(shapely.get_coordinates(ring, include_z=True), space) for ring in rings]


def _feature(geometry: dict[str, Any] | None, given: Mapping[str, Any], **facts: Any) -> dict[str, Any]:
    return {"type": "Feature", "properties": {**given, **facts}, "geometry": geometry}


def _positions(points: Floats, space: Space) -> list[list[float]]:
    x, y = Space(WGS84).adopt(points[:, 0], points[:, 1], space.crs)
    digits = 9 if space.crs else 4
    return np.column_stack([x.round(digits), y.round(digits), points[:, 2].round(4)]).tolist()
