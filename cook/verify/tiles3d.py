"""The checks particular to 3D Tiles: positions, skirts, textures, bounding volumes and geometric errors.

The other checks see the quantised mesh that a .glb decodes to. `_check_positions` ties that mesh to the
float32 positions that clients draw, so what they prove holds for those too, to within float32 rounding.
"""

import io
from collections import Counter
from collections.abc import Iterator

import numpy as np

from cook.arrays import Floats
from cook.geometry import nearest_turn
from cook.runtime.frame import to_geodetic
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify.findings import Violation, Violations, count
from cook.verify.listing import ROUNDING, Listing, Located
from cook.verify.topology import HalfEdges
from formats import glb_tile
from formats.glb_tile import GlbTile
from formats.quantized_mesh import EDGE_NAMES
from formats.tileset_json import NAME, TOP, Index, Node, root_transform

CHECKS = "positions skirts textures volumes refinement"

_FLOAT32 = 2.0**-23  # Rounding moves a position by less than this share of its distance from the centre.
_ERROR_SCALE = 8  # Clients refine at 16 pixels of geometric error, and we promise 2 of true error.


def check_glb(listing: Listing, index: Index, name: TileId, mesh: HalfEdges, data: bytes) -> Violations:
    tileset, glb = listing.tileset, glb_tile.decode(data)
    yield from _check_positions(tileset, name, glb)
    yield from _check_skirts(listing, name, glb, mesh)
    points = np.vstack([glb.positions, glb.skirts.reshape(-1, 3), *(cover.positions for cover in glb.covers)])
    yield from _check_volume(tileset, index.nodes[name], points, _rounding(glb, points))
    if not _is_image(glb.image):
        yield Violation("textures", "its colour image is damaged")


def check_index(listing: Listing, index: Index) -> Located:
    """The tree lets clients refine with no hole, cull nothing that shows, and keep to two pixels of error."""
    tileset, nodes = listing.tileset, index.nodes
    children = Counter(TileId(*key).parent for key in nodes)
    for key, node in nodes.items():
        tile, where = TileId(*key), NAME if key == TOP else TileId(*key)
        parent, row = nodes.get(tile.parent), listing.rows.get(tile)
        if parent and not _holds(_extent(parent), _extent(node)):
            yield where, Violation("volumes", "its bounding volume reaches outside its parent's")
        if node.geometric_error > (parent or index).geometric_error:
            yield (
                where,
                Violation("refinement", "its geometricError is above its parent's", node.geometric_error),
            )
        if row and node.error < row.error:
            message = f"the index gives an error of {node.error:.6g} m, and the manifest {row.error:.6g} m"
            yield where, Violation("refinement", message, node.error)
        if children[tile] and node.geometric_error < _ERROR_SCALE * node.error * (1 - 1e-4):
            message = f"a geometricError of {node.geometric_error:.6g} shows over 2 pixels of its error"
            yield where, Violation("refinement", message, node.geometric_error)
        if tileset.is_whole_globe and key != TOP and children[tile] not in (0, 4):
            message = f"it has {children[tile]} of its 4 children, so refining it leaves a hole"
            yield where, Violation("refinement", message, children[tile])
    transform = None if tileset.tiling.is_globe else tileset.properties.get("transform")
    if index.transform != root_transform(transform or {}):
        yield NAME, Violation("positions", "the root's transform is not the asset's")
    for name in sorted({name for names in tileset.properties.get("images") or () for name in names.values()}):
        path = tileset.folder / name
        if not (path.is_file() and _is_image(path.read_bytes())):
            yield name, Violation("textures", "the image is missing or damaged")


def _rounding(glb: GlbTile, points: Floats) -> float:
    return _FLOAT32 * float(np.linalg.norm(points - glb.tile.header.centre, axis=1).max()) + ROUNDING


def _check_positions(tileset: Tileset, name: TileId, glb: GlbTile) -> Violations:
    tile, tiling = glb.tile, tileset.tiling
    x, y = tiling.rect(name).from_uv(tile.u.astype(float), tile.v.astype(float))
    gaps = np.linalg.norm(glb.positions - tiling.to_space(x, y, tile.heights()), axis=1)
    if (gap := float(gaps.max())) > _rounding(glb, glb.positions):
        message = f"vertex {gaps.argmax()} lies {gap:.4g} m from where its u, v and height put it"
        yield Violation("positions", message, gap)


def _check_skirts(listing: Listing, name: TileId, glb: GlbTile, mesh: HalfEdges) -> Violations:
    """Below each border edge hangs an outward wall, as deep as the bound of any edge across it."""
    tileset = listing.tileset
    turned = np.vstack([np.roll(glb.skirts, turn, axis=1) for turn in range(3)])  # Meshopt rotates triangles.
    walls = {(b.tobytes(), a.tobytes()): below for b, a, below in turned}
    for side in range(4):
        starts, ends = (glb.positions[vertices] for vertices in mesh.ends(mesh.open[mesh.along_side[side]]))
        feet = [walls.get((b.tobytes(), a.tobytes())) for a, b in zip(starts, ends, strict=True)]
        if bare := sum(foot is None for foot in feet):
            yield Violation("skirts", f"{count(bare, 'edge')} with no skirt on the {EDGE_NAMES[side]}", bare)
        elif feet:
            depth = float((_to_frame(tileset, starts) - _to_frame(tileset, np.array(feet)))[:, 2].min())
            if depth < (needed := max(_bounds_across(listing, name, side), default=0)):
                message = (
                    f"the {EDGE_NAMES[side]} skirt is {depth:.4g} m deep; a gap there can be {needed:.4g} m"
                )
                yield Violation("skirts", message, depth)


def _bounds_across(listing: Listing, tile: TileId, side: int) -> Iterator[float]:
    """The bounds of the edges, on this level or coarser, that can be drawn across a side of `tile`.

    An edge takes the smaller bound of its two tiles.
    """
    other = listing.tileset.tiling.neighbour(tile, side)
    while other and other != tile:
        if other in listing.rows:
            yield min(listing.rows[each].bound for each in (tile, other) if each in listing.rows)
        tile, other = tile.parent, other.parent


def _check_volume(tileset: Tileset, node: Node, points: Floats, rounding: float) -> Violations:
    (low, high), points, slack = _extent(node), _to_frame(tileset, points), np.full(3, ROUNDING)
    if tileset.tiling.is_globe:
        offsets = points - (low + high) / 2
        offsets[:, 0] = nearest_turn(offsets[:, 0])
        east, north = tileset.tiling.metres(points[:, 1])
        scales, slack[:2] = np.column_stack([east, north, np.ones(len(points))]), 2 * rounding
        outside = (np.abs(offsets) - (high - low) / 2) * scales
    else:
        outside = np.maximum(low - points, points - high)
    if not (outside <= slack).all():
        yield Violation(
            "volumes", f"a vertex lies {outside.max():.4g} m outside its bounding volume", outside.max()
        )


def _to_frame(tileset: Tileset, points: Floats) -> Floats:
    return to_geodetic(points) if tileset.tiling.is_globe else points


def _extent(node: Node) -> Floats:
    """The least and the greatest x, y and height of a region, or of a box along the axes."""
    if region := node.volume.get("region"):
        return np.column_stack([np.degrees([region[:2], region[2:4]]), region[4:]])
    box = np.array(node.volume.get("box") or [0] * 12)
    return np.array([box[:3] - box[3::4], box[:3] + box[3::4]])


def _holds(outer: Floats, inner: Floats) -> bool:
    return bool((outer[0] <= inner[0] + 1e-8).all() and (inner[1] <= outer[1] + 1e-8).all())


def _is_image(data: bytes) -> bool:
    from PIL import Image

    try:
        Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "WEBP"]).load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return True
