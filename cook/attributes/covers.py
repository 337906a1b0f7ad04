"""Covers: the water, paving and bridge decks that a glTF tile draws over its ground.

They are worked out in the tile's u and v, and their vertices are whole numbers of those.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.attributes.attribute import TileData
from cook.attributes.water import WaterMask
from cook.editing.contours import area_below
from cook.editing.water.bodies import Body, inland_bodies
from cook.geometry import multipolygon_of, polygons_of
from cook.lod.job import MeshJob
from cook.lod.tile_input import TileInput
from cook.meshing.tile_mesh import TileMesh
from cook.runtime.cut import clip_mesh
from cook.runtime.decks import deck_triangles
from cook.surface.bed_paint import paved_areas
from cook.surface.decks import decks_in_frame
from cook.tiling import QUANT_MAX, Rect
from formats.glb_tile import Cover
from formats.gltf import Material

WATER = Material("water", (0.025, 0.11, 0.18), roughness=0.25)
CONCRETE = Material("concrete", (0.33, 0.32, 0.3))

_LIFT = 0.02  # The least metres by which a cover clears the ground.
# It clears it by a share of the tile's bound too. A GPU rounds vertices on the screen, so the depths of two
# surfaces differ by more unless they have the same triangles, as within an outline on the finest level.
_CLOSE, _CLEAR = 1 / 100, 1 / 8
_DECK_DEPTH = 0.8  # Metres.
_SLIVER = 0.75  # Units. A strip no wider lies between an outline and the mesh's own, rounded, edge along it.
_MASK_ERROR = 0.6  # Pixels by which the outline of a water mask is straightened.
_SQUARE = 4096  # Units.
_TILE = Rect(0, 0, QUANT_MAX, QUANT_MAX)


class _Sheet(NamedTuple):
    vertices: Floats  # Rows of u, v and height.
    triangles: Ints


def water_covers(tile: TileData, job: MeshJob) -> Iterator[Cover]:
    """One cover for each kind of water."""
    ground, mesh, sheets = tile.input, tile.mesh, defaultdict(list)
    for body, area, fringe in _bodies(tile):
        share = _CLOSE if job.final and body.area else _CLEAR
        sheets[body.kind].append(_flooded(ground, mesh, body, area, max(_LIFT, share * mesh.bound)))
        if fringe and job.beds:
            sheets[body.kind].append(_up_to_the_banks(ground, mesh, body, area, fringe))
    for kind, parts in sorted(sheets.items()):
        if len((sheet := _joined(parts)).triangles):
            positions = _in_space(ground, sheet.vertices)
            yield Cover({"water": kind}, WATER, positions, _up(ground, sheet.vertices), sheet.triangles)


def paving_covers(tile: TileData, materials: Sequence[Material]) -> Iterator[Cover]:
    """One cover for each layer that is paved on a road. `materials` are the layers'."""
    for layer, area in paved_areas(tile.input.terrain, tile.input.rect).items():
        if len((sheet := _drape(tile.mesh, area)).triangles):
            sheet.vertices[:, 2] += max(_LIFT, _CLOSE * tile.mesh.bound)
            yield _smooth_cover(tile.input, sheet, {"paving": True, "layer": layer}, materials[layer])


def deck_covers(tile: TileInput, materials: Sequence[Material]) -> Iterator[Cover]:
    """The decks' tops, by the layer on them, and then their sides and undersides."""
    tops, slabs = defaultdict(list), []
    for deck in decks_in_frame(tile.terrain, tile.rect):
        quads = np.array(deck["quads"])
        quads[..., 0], quads[..., 1] = tile.rect.to_uv(quads[..., 0], quads[..., 1])
        top = deck_triangles(quads)
        tops[deck.get("layer")].append(top)
        slabs.append(_slab_under(top))
    for layer, parts in tops.items():
        if len((sheet := _within_tile(np.vstack(parts))).triangles):
            extras = {"deck": True} if layer is None else {"deck": True, "layer": layer}
            yield _smooth_cover(tile, sheet, extras, CONCRETE if layer is None else materials[layer])
    if slabs and len((sheet := _within_tile(np.vstack(slabs))).triangles):
        yield _smooth_cover(tile, sheet, {"deck": True}, CONCRETE)


def _bodies(tile: TileData) -> Iterator[tuple[Body, Any, Any]]:
    """Each body of water that may be in a tile, with its area and its fringe in u and v."""
    terrain, rect = tile.input.terrain, tile.input.rect
    water, box = terrain.water, Rect(*terrain.own_box(rect.grown(rect.width / 64, rect.height / 64)))
    assert water is not None

    def in_tile(area: Any) -> Any:
        near = multipolygon_of(shapely.intersection(area, shapely.box(*box)))
        if not near or near.is_empty:
            return None
        on_data = shapely.intersection(terrain.in_frame(near), terrain.ground)
        return shapely.make_valid(shapely.transform(on_data, rect.to_uv, interleaved=False))

    seas = (Body("sea", coast.area, water.sea_surface) for coast in water.coasts if coast.area)
    for body in (*seas, *(inland_bodies(water.beds, box) if water.beds else ())):
        yield body, in_tile(body.area), in_tile(body.fringe)
    if water.has_untraced and (mask := tile.get(WaterMask(traced=False))["mask"]).any():
        # The mask is repeated beyond the tile, so that its outline crosses the border square.
        area = area_below(255.0 - np.pad(mask, 2, "edge"), 127.5, _MASK_ERROR)
        pixel = QUANT_MAX / len(mask)
        area = shapely.transform(area, lambda xy: (xy - 1.5) * (pixel, -pixel) + (0, QUANT_MAX))
        yield Body("sea", None, water.sea_surface), area, None


def _flooded(tile: TileInput, mesh: TileMesh, body: Body, area: Any, lift: float) -> _Sheet:
    """Water at its level, but `lift` metres over the mesh wherever that is higher."""
    sheet = _drape(mesh, area)
    levels, floor = _levels(tile, body, sheet), sheet.vertices[:, 2] + lift
    sheet.vertices[:, 2] = np.fmax(levels, floor)
    if tile.tiling.is_globe or not levels.size or np.ptp(levels) != 0:
        return sheet

    # Open, level water needs none of the vertices of the bed under it.
    is_open = (levels > floor)[sheet.triangles].all(axis=1)
    plane = shapely.union_all(shapely.polygons(sheet.vertices[sheet.triangles[is_open], :2]))
    corners = np.rint(_triangulate(polygons_of(plane))[0])
    plane = np.dstack([corners, np.full(corners.shape[:2], levels[0])])
    return _welded(np.vstack([sheet.vertices[sheet.triangles[~is_open]], plane]))


def _up_to_the_banks(tile: TileInput, mesh: TileMesh, body: Body, area: Any, fringe: Any) -> _Sheet:
    """A river's water beside its bed. It passes under the banks, or comes down to ground that is lower."""
    vertices, triangles = sheet = _drape(mesh, fringe - area if area else fringe)
    floor, levels = vertices[:, 2].copy(), _levels(tile, body, sheet)
    points = shapely.points(vertices[:, :2])
    shapely.prepare(outline := shapely.boundary(multipolygon_of(fringe)))
    at_edge = shapely.dwithin(outline, points, 1) & ~shapely.dwithin(area, points, 1)
    vertices[:, 2] = np.where(at_edge | np.isnan(levels), np.fmin(levels, floor), levels)
    return _welded(vertices[triangles[(vertices[:, 2] > floor)[triangles].any(axis=1)]])


def _levels(tile: TileInput, body: Body, sheet: _Sheet) -> Floats:
    if not len(sheet.vertices):
        return np.empty(0)
    x, y = tile.terrain.to_own(*tile.rect.from_uv(*sheet.vertices.T[:2]))
    geoid = tile.terrain.water and tile.terrain.water.lift
    return body.level(x, y) + (geoid.at(x, y) if geoid else 0)


def _drape(mesh: TileMesh, area: Any) -> _Sheet:
    """The part of the mesh in an area."""
    if not area:
        return _welded(np.empty((0, 3, 3)))
    corners = np.column_stack([mesh.u, mesh.v, mesh.heights()])[mesh.triangles]
    boxes = np.hstack([corners[..., :2].min(axis=1), corners[..., :2].max(axis=1)])
    corners = corners[Rect(*area.bounds).meets(boxes)]
    area = multipolygon_of(area)

    # An intersection takes as long as the area is intricate, so each square of triangles gets its own part.
    square = corners[..., :2].mean(axis=1) // _SQUARE @ (1, QUANT_MAX)
    found = [np.empty((0, 3, 3))]
    for some in (corners[square == number] for number in np.unique(square)):
        around = shapely.box(*some[..., :2].min(axis=(0, 1)) - 1, *some[..., :2].max(axis=(0, 1)) + 1)
        found.append(_cut(some, multipolygon_of(shapely.intersection(area, around))))
    return _welded(np.vstack(found))


def _cut(corners: Floats, area: Any) -> Floats:
    """The parts in an area of triangles that are given, and returned, as [n, 3, 3]."""
    if not area:
        return corners[:0]
    triangles = shapely.polygons(corners[..., :2])
    # Most triangles that meet the outline only share an edge with it, and need no intersection.
    grown, shrunk = shapely.buffer(area, [_SLIVER, -_SLIVER / 2], join_style="bevel")
    shapely.prepare([grown, shrunk])
    within, deep = shapely.contains_properly(grown, triangles), shapely.intersects(shrunk, triangles)
    whole, cut = within & deep, np.flatnonzero(within != deep)
    pieces = shapely.intersection(triangles[cut], area)
    inside, sliver = shapely.area(pieces), _SLIVER * shapely.length(triangles[cut]) / 2
    outside = shapely.area(triangles[cut]) - inside
    whole[cut] = outside < np.minimum(sliver, inside)
    kept = ~whole[cut] & (inside > _SLIVER * shapely.length(pieces) / 2)

    uv, piece = _triangulate(pieces[kept])
    uv = np.rint(uv)
    a, b, c = corners[cut[kept][piece]].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    heights = a[:, 2:] - ((uv - a[:, None, :2]) * normals[:, None, :2]).sum(axis=2) / normals[:, 2:]
    heights = heights.clip(np.min([a, b, c], axis=0)[:, 2:], np.max([a, b, c], axis=0)[:, 2:])
    return np.vstack([corners[whole], np.dstack([uv, heights])])


def _triangulate(areas: Any) -> tuple[Floats, Ints]:
    """[n, 3, 2]: counter-clockwise triangles that fill an array of areas; and the area of each."""
    parts, area = shapely.get_parts(areas, return_index=True)
    filled = shapely.area(parts) > 0
    triangles, part = shapely.get_parts(
        shapely.constrained_delaunay_triangles(parts[filled]), return_index=True
    )
    corners = shapely.get_coordinates(shapely.orient_polygons(triangles)).reshape(-1, 4, 2)
    return corners[:, :3], area[filled][part]


def _welded(corners: Floats) -> _Sheet:
    """A sheet of the triangles, given as [n, 3, 3], that face up. Corners at one place take the highest."""
    corners = corners[np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2] > 0]
    points = corners.reshape(-1, 3)
    _, first, vertex = np.unique(points[:, :2] @ (1, 1 << 16), return_index=True, return_inverse=True)
    vertex = np.argsort(np.argsort(first))[vertex]  # In order of first use.
    vertices = points[np.sort(first)]
    np.maximum.at(vertices[:, 2], vertex, points[:, 2])
    return _Sheet(vertices, vertex.reshape(-1, 3))


def _joined(sheets: list[_Sheet]) -> _Sheet:
    firsts = np.cumsum([0, *(len(sheet.vertices) for sheet in sheets[:-1])])
    triangles = [sheet.triangles + first for sheet, first in zip(sheets, firsts, strict=True)]
    return _Sheet(np.vstack([sheet.vertices for sheet in sheets]), np.vstack(triangles))


def _slab_under(top: Floats) -> Floats:
    """[n, 3, 3]: the underside and the walls of a slab with these triangles as its top."""
    down = np.array([0, 0, _DECK_DEPTH])
    starts, ends = top.reshape(-1, 3), np.roll(top, -1, axis=1).reshape(-1, 3)
    edges = {(start.tobytes(), end.tobytes()) for start, end in zip(starts, ends, strict=True)}
    outer = [(end.tobytes(), start.tobytes()) not in edges for start, end in zip(starts, ends, strict=True)]
    a, b = starts[outer], ends[outer]
    walls = np.stack([b, a, a - down, b, a - down, b - down], axis=1).reshape(-1, 3, 3)
    return np.vstack([top[:, ::-1] - down, walls])


def _within_tile(corners: Floats) -> _Sheet:
    """Triangles, given as [n, 3, 3], cut at the tile's border. Each has its own vertices, so it is flat."""
    vertices = corners.reshape(-1, 3)
    vertices, triangles = clip_mesh(vertices, np.arange(len(vertices)).reshape(-1, 3), _TILE)
    corners = vertices[triangles]
    corners[..., :2] = np.rint(corners[..., :2])
    corners = corners[np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).any(axis=1)]
    return _Sheet(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))


def _smooth_cover(tile: TileInput, sheet: _Sheet, extras: dict[str, Any], material: Material) -> Cover:
    """With each vertex's normal from the triangles that share it."""
    positions = _in_space(tile, sheet.vertices)
    a, b, c = positions[sheet.triangles.T]
    normals = 1e-12 * _up(tile, sheet.vertices)
    np.add.at(normals, sheet.triangles, np.cross(b - a, c - a)[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Cover(extras, material, positions, normals, sheet.triangles)


def _in_space(tile: TileInput, vertices: Floats) -> Floats:
    u, v, heights = vertices.T
    return tile.tiling.to_space(*tile.rect.from_uv(u, v), heights)


def _up(tile: TileInput, vertices: Floats) -> Floats:
    return _in_space(tile, vertices * (1, 1, 0) + (0, 0, 1)) - _in_space(tile, vertices * (1, 1, 0))
