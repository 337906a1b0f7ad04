"""Cut and fill between two grounds, each a source or a tileset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.api.caching import reusing
from cook.arrays import Floats
from cook.editing.asset import open_asset
from cook.editing.shapes import polygon_of, reproject
from cook.editing.space import Space
from cook.errors import InputError
from cook.recipe.discover import AssetSource, Overrides, StrPath, as_overrides
from cook.runtime.asset_ground import AssetGround
from cook.runtime.cut_fill import CutFill, cut_and_fill
from cook.runtime.frame import Frame
from cook.runtime.opening import find_source, open_finished, refuse_overrides
from cook.runtime.tileset_ground import TilesetGround
from cook.sources.crs import WGS84, convert
from cook.sources.vectors import read_features
from cook.surface.placement import Placement
from cook.surface.projection import onto_globe
from cook.surface.terrain import Terrain
from cook.tiling import Rect, Tiling
from cook.workspace import Workspace

_POINTS, _POINTS_A_POLYGON = 1 << 20, 1 << 17
_MAX_CELLS = 1 << 33


class Volume(NamedTuple):
    """From the first ground to the second, in cubic and square metres."""

    name: str
    cut: float  # Where the second is lower.
    fill: float
    net: float  # Fill less cut.
    area: float  # Where both have ground.


class Volumes(NamedTuple):
    total: Volume
    polygons: list[Volume]
    warnings: list[str]


@dataclass
class _Ground:
    """Its positions are in its own frame."""

    heights: Callable[[Floats, Floats], Floats]
    cell: Callable[[Rect], Floats]
    area: Any  # Outside which it has no data.
    tiling: Tiling
    placement: Placement
    crs: str | None  # Of a source's own coordinates.


def volumes(
    first: StrPath,
    second: StrPath,
    *,
    within: StrPath | None = None,
    settings: Sequence[str] = (),
    cache_dir: StrPath | None = None,
) -> Volumes:
    """The earth to move to make `first` into `second`, where both have data. `settings` apply to sources.

    `within` is a file of polygons. Each gets a row, and the total is that of their union.
    """
    with reusing(cache_dir) as workspace:
        before, after = _open_both([Path(first), Path(second)], as_overrides(None, settings), workspace)
        after = _in_frame_of(before, after)
        change = CutFill(
            lambda x, y: after.heights(x, y) - before.heights(x, y),
            lambda rect: np.minimum(before.cell(rect), after.cell(rect)),
            before.tiling,
        )
        shared = shapely.intersection(before.area, after.area)
        polygons = _polygons(Path(within), before, before.crs or after.crs, workspace) if within else []
        areas = [shapely.intersection(shared, polygon) for _, polygon in polygons]

        def measure(name: str, area: Any, points: int) -> Volume:
            if area.area and area.area / change.cell(Rect(*area.bounds)).prod() > _MAX_CELLS:
                raise InputError(
                    f"{first} and {second}: share over {_MAX_CELLS:,} of their finest cells, which is the "
                    "limit; choose a part with --within"
                )
            cut, fill, square_metres = cut_and_fill(change, area, points).tolist()
            return Volume(name, cut + 0.0, fill, fill - cut, square_metres)

        total = measure("total", shapely.union_all(areas) if within else shared, _POINTS)
        if not total.area:
            raise InputError(
                f"{first} and {second}: have no ground in common{f' in {within}' if within else ''}"
            )
        rows = [
            measure(name, area, _POINTS_A_POLYGON) for (name, _), area in zip(polygons, areas, strict=True)
        ]
        return Volumes(total, rows, workspace.warnings)


def _open_both(paths: list[Path], overrides: Overrides, workspace: Workspace) -> list[_Ground]:
    """A source is opened with the other ground's placement, so that both have one frame and one datum."""
    sources = [find_source(path, Overrides()) for path in paths]
    if not any(sources):
        refuse_overrides(paths[0], overrides)
    found = {k: _open_tileset(path, workspace) for k, path in enumerate(paths) if not sources[k]}
    for k, source in enumerate(sources):
        if source:
            other = found.get(1 - k)
            found[k] = _open_source(source, overrides, other.placement if other else None, workspace)
    kinds = [_kind(found[k].placement) for k in range(2)]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"{paths[0]} is {kinds[0]} and {paths[1]} is {kinds[1]}, so their heights cannot be compared; "
            "name the source of one, or give both a `crs`"
        )
    return [found[0], found[1]]


def _kind(placement: Placement) -> str:
    if placement.tiling == "globe":
        return "on the globe"
    return "on a map" if placement.crs else "not georeferenced"


def _open_source(
    source: AssetSource, overrides: Overrides, placement: Placement | None, workspace: Workspace
) -> _Ground:
    flags = [("tiles.format", "quantized-mesh"), *([("tiles.tiling", placement.tiling)] if placement else [])]
    asset = open_asset(source, overrides._replace(flags=tuple(flags)), workspace)
    if placement is None:
        placement = Placement.of(asset) if asset.crs else Placement()
    elif (_kind(placement) == "not georeferenced" or placement.anchor is not None) != (asset.crs is None):
        raise InputError(
            f"{source.paths[0]}: is {'' if asset.crs else 'not '}georeferenced, unlike the other ground; "
            "give both a `crs`, as with --set source.crs=EPSG:CODE"
        )
    terrain = Terrain(asset, placement)

    def cell(rect: Rect) -> Floats:
        return np.min([terrain.coarsest_cell, *(view.cell for view, _ in terrain.parts(rect))], axis=0)

    return _Ground(AssetGround(terrain).heights, cell, terrain.ground, terrain.tiling, placement, asset.crs)


def _open_tileset(path: Path, workspace: Workspace) -> _Ground:
    tileset = open_finished(path, check_hashes=True)
    tiling, properties = tileset.tiling, tileset.properties
    cell = np.array(properties.get("cell") or np.divide(tiling.span(tileset.levels[-1]), 64))
    area = shapely.box(*tiling.bounds)
    if outline := properties.get("outline"):
        area = shapely.union_all([polygon_of(list(map(np.array, rings))) for rings in outline])
    elif tiling.is_globe:
        area = shapely.box(*tileset.layer.bounds)
        workspace.warn(
            f"{path}: does not say where its data ends, so all within its bounds is compared; "
            "cook it again, or name its source"
        )
    placement = Placement.from_json(tiling.name, properties.get("placement") or {})
    return _Ground(TilesetGround(tileset).heights, lambda _: cell, area, tiling, placement, placement.crs)


def _in_frame_of(first: _Ground, second: _Ground) -> _Ground:
    """Only two local tilesets can have unlike frames. Both are then in metres."""
    if first.tiling.is_globe or first.placement == second.placement:
        return second

    def moved(x: Floats, y: Floats, start: Placement, end: Placement) -> tuple[Floats, Floats]:
        return Frame.of(end).from_query(*convert(*Frame.of(start).to_query(x, y), start.crs, end.crs))

    own, wanted = second.placement, first.placement
    area = shapely.transform(second.area, lambda x, y: moved(x, y, own, wanted), interleaved=False)

    def heights(x: Floats, y: Floats) -> Floats:
        return second.heights(*moved(x, y, wanted, own))

    return replace(second, heights=heights, area=area, tiling=first.tiling, placement=wanted)


def _polygons(
    path: Path, ground: _Ground, own_crs: str | None, workspace: Workspace
) -> list[tuple[str, Any]]:
    """Each feature's name and area in the frame. A file with no CRS is in degrees, or else in `own_crs`."""
    frame = Frame.of(ground.placement)
    space = Space(
        WGS84 if frame.globe else ground.placement.crs, ground.area.centroid.x if frame.globe else 0
    )
    found = []
    for feature in read_features(path, workspace.inputs, None, None):
        closed = [[line] for line in feature.lines if len(line) > 3 and (line[0] == line[-1])[:2].all()]
        parts = []
        for rings in feature.polygons + closed:
            if space.crs:
                in_degrees = (np.abs(rings[0][:, :2]) <= (360, 90)).all()
                if not (crs := feature.crs or (WGS84 if in_degrees else own_crs)):
                    raise InputError(f"{path}: is not in degrees, and states no CRS; save it with its CRS")
                rings = reproject(rings, crs, space, [f"{path}: {feature.label}"] * len(rings))
            rings = [
                ring if frame.globe else np.column_stack(frame.from_query(*ring.T[:2])) for ring in rings
            ]
            parts.append(onto_globe(polygon_of(rings)) if frame.globe else polygon_of(rings))
        if parts:
            name = next((value for key, value in feature.properties.items() if key.lower() == "name"), None)
            found.append((feature.label if name in (None, "") else str(name), shapely.union_all(parts)))
    if not found:
        raise InputError(f"{path}: has no polygon")
    return found
