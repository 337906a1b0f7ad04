"""3D Tiles 1.1: a glTF file for each tile, with skirts, baked colour and covers, and a tileset.json."""

import decimal
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.attributes.attribute import TileData
from cook.attributes.colour import BakedColour, in_metres, mean_colour, plain_colour, texture_scale
from cook.attributes.covers import deck_covers, paving_covers, water_covers
from cook.attributes.normals import Normals
from cook.attributes.paint import Materials, Splats
from cook.attributes.textures import Appearance, find_images, open_appearance
from cook.editing.asset import Asset
from cook.encoders.encoder import Contents, EncodedTile, as_copyright, describe_layer, paint_border_vertices
from cook.errors import reading
from cook.files import OUTLINE
from cook.geometry import polygons_of
from cook.lod.pyramid import MAX_LEVELS
from cook.lod.tile_input import TileInput
from cook.lod.tree import MeshTree
from cook.meshing.input import MeshInput
from cook.meshing.tile_mesh import TileMesh
from cook.runtime.buffers import skirt_triangles
from cook.runtime.frame import to_geodetic
from cook.surface.bed_paint import has_few_cells
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, SIDES, Rect, TileId, Tiling
from cook.workspace import Workspace
from formats import glb_tile, meshopt_view, quantized_mesh, tileset_json
from formats.gltf import Material
from formats.manifest import Row
from formats.quantized_mesh import Header, Tile
from formats.tileset_json import TOP, Node

_ERROR_SCALE = 8  # Clients refine at 16 pixels of geometric error, which is then 2 pixels of true error.
_RIM_DEPTH = 50.0  # Metres. Round a site alone, it closes the gap down to the terrain that it is set in.
_OUTLINE_TOLERANCE = 0.05  # Cells.
_FLOAT32 = 2.0**-23  # Rounding moves a position by less than this share of its distance from the centre.


def open_encoder(asset: Asset, workspace: Workspace) -> tuple["Tiles3D", MeshTree]:
    terrain, tiles, paint = Terrain(asset), asset.recipe.tiles, asset.paint
    materials = bool(tiles.materials and paint)
    tree = MeshTree(terrain, workspace.store, paint_borders=materials)
    pyramid, colour, appearance = tree.pyramid, None, None
    bounds = (max(pyramid.source_bound(source, z) for source in pyramid.sources) for z in range(MAX_LEVELS))
    if paint:
        images = [find_images(*pair, workspace) for pair in zip(paint.layers, paint.files, strict=True)]
        appearance = open_appearance(paint.layers, images, workspace)
        scale = texture_scale(terrain.tiling, terrain.box)
        colour = BakedColour(Splats.of(terrain), appearance.shadings, scale, tiles.texture_size)
    credit = as_copyright(tiles.attribution or tiles.attribution_url or "")
    options = glb_tile.Options(terrain.tiling.is_globe, tiles.compression == "meshopt", credit)
    if options.compressed:
        with reading(asset.name):
            meshopt_view.codec()
    shadings = zip(paint.layers, appearance.shadings, strict=True) if paint and appearance else ()
    layers = tuple(Material(layer["name"], mean_colour(shading)) for layer, shading in shadings)
    paved = asset.pavings.only_paved if asset.pavings.areas else None
    encoder = Tiles3D(
        options,
        tiles.gzip,
        tiles.normals,
        materials,
        tiles.water,
        tuple(bounds),
        colour,
        layers,
        paved,
        appearance,
    )
    return encoder, tree


@dataclass(frozen=True)
class Tiles3D:
    options: glb_tile.Options
    gzip: bool
    normals: bool
    materials: bool
    water: bool
    level_bounds: tuple[float, ...]  # The largest error bound of each level, for the depth of skirts.
    colour: BakedColour | None
    layers: tuple[Material, ...]  # For paving and decks.
    paved: tuple[int, ...] | None  # The layers that are paving alone; None if there is no paving.
    appearance: Appearance | None = field(repr=False)  # For the index alone.

    def encode(self, tile: TileData) -> EncodedTile:
        mesh, name, rect, tiling = tile.mesh, tile.input.id, tile.input.rect, tile.input.tiling
        positions = tiling.to_space(*rect.from_uv(mesh.u.astype(float), mesh.v.astype(float)), mesh.heights())
        centre = tuple(((positions.min(axis=0) + positions.max(axis=0)) / 2).tolist())
        contents = Tile(
            Header(centre, mesh.low, mesh.high, centre, 0, (0, 0, 0)),
            mesh.u,
            mesh.v,
            mesh.z,
            mesh.triangles,
            (),
            normals=tile.get(Normals())["normals"] if self.normals else None,
            materials=tile.get(Materials())["materials"] if self.materials else None,
        )
        depths = [self._skirt_depth(tiling, name, side, mesh.bound) for side in range(4)]
        rim = _RIM_DEPTH if tile.input.terrain.placement.alone else 0.0
        skirts, bottom = _skirts(tile.input, mesh, depths, rim)
        extras: dict[str, Any] = {"tile": name}
        image, splats = plain_colour(), {}
        covers = list(self._water(tile))
        if self.colour:
            colour = self.colour
            if self.paved is not None and has_few_cells(tile.input.terrain, rect):
                covers += paving_covers(tile, self.layers)
                colour, extras["paved"] = replace(colour, without=self.paved), self.paved
            image = tile.get(colour)["jpeg"].tobytes()
            extras["metres"] = in_metres(rect, colour.scale)
            splats = {
                f"{name}{suffix}": png.tobytes() for suffix, png in tile.get(self.colour.splats).items()
            }
        covers += deck_covers(tile.input, self.layers)
        on_bed = _on_bed(tile.input, mesh)
        data = glb_tile.encode(contents, positions, skirts, image, extras, self.options, on_bed, covers)

        points = np.vstack([positions, skirts.positions, *(cover.positions for cover in covers)])
        rounding = _FLOAT32 * float(np.linalg.norm(points - centre, axis=1).max())
        sag = _sag(tiling, positions, mesh)
        if tiling.is_globe:
            heights = [to_geodetic(cover.positions)[:, 2] for cover in covers]
            bottom, top = min([bottom, *map(np.min, heights)]), max([mesh.high, *map(np.max, heights)])
            bottom, top = float(bottom) - sag - rounding, float(top) + rounding
            extent = [rect.west, rect.south, bottom, rect.east, rect.north, top]
        else:
            margin = rounding + glb_tile.COVER_STEP
            extent = [*(points.min(axis=0) - margin).tolist(), *(points.max(axis=0) + margin).tolist()]
        details = {"extent": extent, "error": mesh.error + sag + rounding}
        details |= paint_border_vertices(tile, contents.materials)
        files = {f"{name}.glb": quantized_mesh.compress(data) if self.gzip else data, **splats}
        return EncodedTile(files, mesh.u.size, len(mesh.triangles), mesh.bound, mesh.error, mesh.rms, details)

    def _water(self, tile: TileData) -> Iterable[glb_tile.Cover]:
        if not (self.water and tile.input.terrain.water):
            return ()
        assert isinstance(tile.input, MeshInput)
        return water_covers(tile, tile.input.job)

    def _skirt_depth(self, tiling: Tiling, tile: TileId, side: int, bound: float) -> float:
        """Metres that close the gap to any tile that can be drawn across a side, however coarse.

        Each of the two is within its bound of the ground, and on the globe may sag by as much again.
        """
        coarsest, (dx, dy) = tile, SIDES[side]
        if tiling.neighbour(tile, side):
            # Find the coarsest ancestor that has this side as its own: the first with a sibling across it.
            while coarsest.level:
                across = TileId(coarsest.level, coarsest.x + dx, coarsest.y + dy)
                if across.parent == coarsest.parent:
                    break
                coarsest = coarsest.parent
        return 2 * (bound + max(bound, self.level_bounds[coarsest.level]))

    def index(self, tree: MeshTree, contents: Contents) -> dict[str, bytes]:
        tiling = tree.terrain.tiling
        layer = describe_layer(tree, contents)
        assert layer.cook
        files, transform = {}, None if tiling.is_globe else layer.cook.get("transform")
        if self.appearance:
            files, layer.cook["images"] = self.appearance.files, self.appearance.images
            layer.cook["colours"] = [
                "#" + bytes(shading.colour).hex() for shading in self.appearance.shadings
            ]
        if tree.terrain.placement.alone:
            files = files | {OUTLINE: _outline(tree.terrain)}
        nodes, whole = _nodes(contents.tiles(), tiling)
        index = tileset_json.Index(layer, nodes, whole, tileset_json.root_transform(transform or {}))
        return files | tileset_json.encode(index)


def _outline(terrain: Terrain) -> bytes:
    """GeoJSON with a feature for each piece of the ground, wound as RFC 7946 asks."""
    cell = min(min(view.cell) for view in terrain.views)
    pieces = shapely.orient_polygons(polygons_of(shapely.simplify(terrain.ground, _OUTLINE_TOLERANCE * cell)))
    features = [{"type": "Feature", "properties": {}, "geometry": each.__geo_interface__} for each in pieces]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def _skirts(
    tile: TileInput, mesh: TileMesh, depths: Sequence[float], rim: float
) -> tuple[glb_tile.Skirts, float]:
    """Walls that face outward, and the tile's lowest height.

    They hang `depths` metres from the four sides, and `rim` metres, if any, from where else the mesh ends.
    """
    starts, ends = mesh.triangles.ravel(), np.roll(mesh.triangles, -1, axis=1).ravel()
    borders = []
    for vertices in mesh.edges():
        on_side = np.zeros(mesh.u.size, bool)
        on_side[vertices] = True
        borders.append(on_side[starts] & on_side[ends])
    if rim:
        is_open = ~np.isin(starts + 1j * ends, ends + 1j * starts)
        borders, depths = [*borders, is_open & ~np.any(borders, axis=0)], [*depths, rim]
    step = (mesh.high - mesh.low) / QUANT_MAX
    if step:  # In whole height steps, which a compressed tile stores exactly.
        depths = [math.ceil(depth / step) * step for depth in depths]
    copies, drops, triangles, count = [], [], [], 0
    for border, depth in zip(borders, depths, strict=True):
        used, tops = np.unique([starts[border], ends[border]], return_inverse=True)
        a, b = count + tops.reshape(2, -1)
        triangles.append(skirt_triangles(a, b, a + len(used), b + len(used)))
        copies.append(np.tile(used, 2))
        drops.append(np.repeat([0, depth], len(used)))
        count += 2 * len(used)
    which = np.concatenate(copies)
    heights = mesh.heights()[which] - np.concatenate(drops)
    x, y = tile.rect.from_uv(mesh.u[which].astype(float), mesh.v[which].astype(float))
    skirts = glb_tile.Skirts(which, tile.tiling.to_space(x, y, heights), np.vstack(triangles))
    return skirts, float(heights.min(initial=mesh.low))


def _on_bed(tile: TileInput, mesh: TileMesh) -> Bools | None:
    """Which triangles have their corners and their centre on the bed of a road, a river or a lake."""
    if tile.terrain.beds is None:
        return None
    rect, triangles = tile.rect, mesh.triangles
    east, north = tile.tiling.metres(min(abs(rect.south), abs(rect.north)))
    unit = float(max(rect.width * east, rect.height * north)) / QUANT_MAX
    slack = min(2 * unit, tile.terrain.coarsest_spacing)  # Outlines are snapped to whole units.
    x, y = rect.from_uv(mesh.u.astype(float), mesh.v.astype(float))
    misses = np.abs(tile.terrain.bed_heights(x, y, slack) - mesh.heights())[triangles].max(axis=1)
    on_bed = np.isfinite(misses)
    centres = x[triangles[on_bed]].mean(axis=1), y[triangles[on_bed]].mean(axis=1)
    is_inside, is_beside = (np.isfinite(tile.terrain.bed_heights(*centres, reach)) for reach in (0, slack))
    # A sliver just outside an outline counts too, if it carries the bed's surface on.
    on_bed[on_bed] = is_inside | (is_beside & (misses[on_bed] <= (mesh.high - mesh.low) / QUANT_MAX))
    return on_bed


def _sag(tiling: Tiling, positions: Floats, mesh: TileMesh) -> float:
    """At least the metres by which flat triangles fall below the curved ground between their corners."""
    if (ellipsoid := tiling.ellipsoid) is None:
        return 0.0
    corners = positions[mesh.triangles]
    longest_squared = float(np.square(corners - np.roll(corners, 1, axis=1)).sum(axis=2).max())
    radius = ellipsoid.polar_radius**2 / ellipsoid.equatorial_radius + mesh.low  # Of the tightest curve.
    # Every triangle fits in a circle whose radius is its longest side over √3.
    return radius - math.sqrt(max(radius**2 - longest_squared / 3, 0))


def _nodes(tiles: Iterable[tuple[Row, Any]], tiling: Tiling) -> tuple[dict[tileset_json.Key, Node], float]:
    """The tree, whose volumes and errors hold those of all descendants, and the error of drawing nothing."""
    nodes: dict[tileset_json.Key, Node] = {}
    below: dict[TileId, tuple[list[float], float]] = {}  # The extent and largest error of a tile's children.
    for row, details in tiles:
        tile, extent, error = TileId(*row[:3]), details["extent"], max(row.bound, details["error"])
        geometric_error = 0.0
        if tile in below:
            extent, error = _union(below.pop(tile), extent, error)
            geometric_error = _round_up(_ERROR_SCALE * error)
        nodes[tile] = Node(_volume(extent, tiling), geometric_error, _round_up(details["error"]), row.bound)
        below[tile.parent] = _union(below.get(tile.parent, (extent, error)), extent, error)
    extent, error = below[TileId(*TOP)]
    size = 2 * tiling.ellipsoid.equatorial_radius if tiling.ellipsoid else math.dist(extent[:3], extent[3:])
    whole = _round_up(_ERROR_SCALE * max(size, 2 * error))
    if tiling.is_globe:
        nodes[TOP] = Node(_volume(extent, tiling), whole / 2)
    return nodes, whole


def _union(known: tuple[list[float], float], extent: list[float], error: float) -> tuple[list[float], float]:
    return [*map(min, known[0][:3], extent[:3]), *map(max, known[0][3:], extent[3:])], max(known[1], error)


def _volume(extent: list[float], tiling: Tiling) -> dict[str, list[float]]:
    """The bounding volume of an extent: the least x, y and height in the frame, and then the greatest."""
    low = [math.floor(1000 * value) for value in extent[:3]]  # Whole millimetres keep the JSON short.
    high = [math.floor(1000 * value) + 1 for value in extent[3:]]
    if tiling.is_globe:
        return {
            "region": [*map(math.radians, Rect(*extent[:2], *extent[3:5])), low[2] / 1000, high[2] / 1000]
        }
    x, y, z = ((b - a) / 2000 for a, b in zip(low, high, strict=True))
    return {"box": [*((a + b) / 2000 for a, b in zip(low, high, strict=True)), x, 0, 0, 0, y, 0, 0, 0, z]}


def _round_up(value: float) -> float:
    """The least number of six digits that is no less than `value`."""
    return float(decimal.Context(6, decimal.ROUND_CEILING).create_decimal(str(value)))
