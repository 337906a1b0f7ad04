"""A terrain tile as a .glb: the ground as its first primitive, and its skirts as a second.

Positions are float32, relative to the node's translation, and y-up as glTF requires. `decode` recovers the
quantised mesh exactly: u and v from TEXCOORD_0, and heights from POSITION. On the globe, where float32
positions are too coarse for that, heights come from _HEIGHT, which runs from 0 to 1 over the height range.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from formats import gltf
from formats.errors import FormatError
from formats.fields import Fields
from formats.quantized_mesh import MAX_COORDINATE, Header, Tile, decompress, pack_normals, unpack_normals

_Floats = NDArray[np.float64]
_Number = Annotated[float, Field(gt=-1e30, le=1e30)]


class Skirts(NamedTuple):
    """Walls that hang from a tile's border."""

    copies: NDArray[Any]  # For each of their vertices, the ground's vertex at it or above it.
    positions: _Floats
    triangles: NDArray[Any]


class GlbTile(NamedTuple):
    """Positions are in the tiling's space, which is z-up."""

    tile: Tile  # Its header has no horizon point.
    positions: _Floats  # Of the ground's vertices.
    skirts: _Floats  # [triangles, 3, 3]: the corners of the skirts' triangles.
    image: bytes


def encode(
    tile: Tile, positions: _Floats, skirts: Skirts, image: bytes, *, curved: bool, extras: dict[str, Any]
) -> bytes:
    """`positions` are those of `tile`'s vertices, which are stored relative to its header's centre."""
    centre = np.array(tile.header.centre)
    shading = {"TEXCOORD_0": np.column_stack([tile.u, MAX_COORDINATE - tile.v]) / MAX_COORDINATE}
    if tile.normals is not None:
        shading["NORMAL"] = _y_up(unpack_normals(tile.normals))
    if tile.materials is not None:
        shading["_MATERIAL"] = tile.materials
    exact = {"_HEIGHT": tile.height / MAX_COORDINATE} if curved else {}
    primitives = [gltf.Primitive({"POSITION": _y_up(positions - centre), **shading, **exact}, tile.triangles)]
    if len(skirts.triangles):
        copied = {name: rows[skirts.copies] for name, rows in shading.items()}
        attributes = {"POSITION": _y_up(skirts.positions - centre), **copied}
        primitives.append(gltf.Primitive(attributes, skirts.triangles, {"skirt": True}))
    heights = [tile.header.min_height, tile.header.max_height]
    node = {"translation": _y_up(centre).tolist(), "extras": {"heights": heights, **extras}}
    return gltf.encode(gltf.Model(node, primitives, image))


class _Extras(Fields):
    heights: Annotated[list[_Number], Field(min_length=2, max_length=2)]


class _Node(Fields):
    model_config = ConfigDict(extra="forbid")  # A rotation or a scale would move the ground.

    mesh: int
    translation: Annotated[list[_Number], Field(min_length=3, max_length=3)]
    extras: _Extras


def decode(data: bytes) -> GlbTile:
    """Read a tile, gzipped or not."""
    model = gltf.decode(decompress(data))
    try:
        node = _Node.read(model.node)
        ground, *skirts = model.primitives
    except ValueError:
        raise FormatError("not a tile of a tileset that cook wrote") from None
    (low, high), centre = node.extras.heights, _z_up(np.array(node.translation))
    offsets = _z_up(_columns(ground, "POSITION", 3))
    if "_HEIGHT" in ground.attributes:
        shares = _columns(ground, "_HEIGHT", 1)[:, 0]
    else:
        shares = (offsets[:, 2] + (centre[2] - low)) / (high - low or 1)
    s, t = _columns(ground, "TEXCOORD_0", 2).T
    u, v, height = _quantise([s, 1 - t, shares])
    middle = tuple(centre.tolist())
    header = Header(middle, low, high, middle, float(np.linalg.norm(offsets, axis=1).max()), (0, 0, 0))
    edges = (np.flatnonzero(on) for on in (u == 0, v == 0, u == MAX_COORDINATE, v == MAX_COORDINATE))
    tile = Tile(header, u, v, height, ground.triangles.astype(np.uint32), tuple(edges))
    if "NORMAL" in ground.attributes:
        normals = _z_up(_columns(ground, "NORMAL", 3))
        if np.abs(np.linalg.norm(normals, axis=1) - 1).max() > 1e-3:
            raise FormatError("a normal is not of unit length")
        tile.normals = pack_normals(normals)
    if "_MATERIAL" in ground.attributes:
        tile.materials = _columns(ground, "_MATERIAL", 1)[:, 0].clip(0, 255).astype(np.uint8)
    walls = [_z_up(_columns(one, "POSITION", 3))[one.triangles] + centre for one in skirts]
    return GlbTile(tile, offsets + centre, np.vstack([np.empty((0, 3, 3)), *walls]), model.image)


def _columns(primitive: gltf.Primitive, name: str, count: int) -> _Floats:
    rows = primitive.attributes.get(name)
    if rows is None or rows.shape[1] != count:
        raise FormatError(f"expected the attribute {name}, with {count} numbers a vertex")
    return rows.astype(np.float64)


def _quantise(shares: Sequence[_Floats]) -> NDArray[np.uint16]:
    values = np.rint(np.multiply(shares, MAX_COORDINATE))
    if len(outside := np.argwhere((values < 0) | (values > MAX_COORDINATE))):
        row, vertex = outside[0]
        raise FormatError(f"the {('u', 'v', 'height')[row]} of vertex {vertex} is outside the tile's range")
    return values.astype(np.uint16)


def _y_up(vectors: _Floats) -> _Floats:
    return vectors[..., [0, 2, 1]] * [1.0, 1.0, -1.0] + 0.0


def _z_up(vectors: _Floats) -> _Floats:
    return vectors[..., [0, 2, 1]] * [1.0, -1.0, 1.0] + 0.0
