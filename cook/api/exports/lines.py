"""The solved centre lines of roads and rivers, and the lakes with their levels, as GeoJSON."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import shapely

from cook.api.exports import Exported, Request
from cook.arrays import Floats
from cook.editing.roads.beds import Beds
from cook.editing.roads.centre_lines import centre_lines
from cook.editing.roads.earthworks import Earthworks
from cook.editing.space import Space
from cook.editing.water.lakes import Lakes
from cook.errors import InputError
from cook.runtime.asset_ground import AssetGround
from cook.sources.crs import WGS84

OPTIONS = ()


def write(request: Request) -> Exported:
    """Coordinates are those of a recipe's `file`: longitude, latitude and height, or x, z and height."""
    ground = request.ground()
    if not isinstance(ground, AssetGround):
        raise InputError(f"{request.path}: tiles hold no centre lines; export them from the source")
    if (beds := ground.terrain.beds) is None:
        raise InputError(
            f"{request.path}: has no corridor, river or lake step, so there are no lines to export"
        )
    features = list(_features(beds))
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
        geometry = {"type": "LineString", "coordinates": _positions(route.line, bed.space)}
        yield _feature(geometry, route.properties, kind=bed.kind, step=step.index + 1, **facts)
    for step in beds.steps:
        if not isinstance(lakes := step.effect, Lakes):
            continue
        for index, polygon in enumerate(shapely.orient_polygons(lakes.polygons)):
            rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygon)]
            for k, (x, y) in enumerate(ring.T for ring in rings):
                levels = beds.carried_after(step.index, x, y, lakes.level(np.full(len(x), index), x, y))
                rings[k] = np.column_stack([x, y, levels])
            geometry = {"type": "Polygon", "coordinates": [_positions(ring, lakes.space) for ring in rings]}
            facts = {"level": round(float(rings[0][:, 2].mean()), 3), "depth": lakes.depth}
            yield _feature(geometry, lakes.properties[index], kind="lake", step=step.index + 1, **facts)


def _feature(geometry: dict[str, Any], given: Mapping[str, Any], **facts: Any) -> dict[str, Any]:
    return {"type": "Feature", "properties": {**given, **facts}, "geometry": geometry}


def _positions(points: Floats, space: Space) -> list[list[float]]:
    x, y = Space(WGS84).adopt(points[:, 0], points[:, 1], space.crs)
    digits = 9 if space.crs else 4
    return np.column_stack([x.round(digits), y.round(digits), points[:, 2].round(4)]).tolist()
