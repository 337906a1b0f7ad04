"""A terrain tile as a .glb. Its primitives are the ground, then its skirts, then any covers.

Positions are float32, relative to the node's translation, and y-up as glTF requires. `decode` recovers the
quantised mesh exactly: u and v from TEXCOORD_0, and heights from POSITION. On the globe, where float32
positions are too coarse for that, heights come from _HEIGHT, which runs from 0 to 1 over the height range.

The triangles of a bed have vertices of their own, with _BED set, so that its banks do not bend its normals.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from formats import gltf
from formats.errors import FormatError
from formats.fields import Fields, length
from formats.quantized_mesh import MAX_COORDINATE, Header, Tile, decompress, pack_normals, unpack_normals

_Floats = NDArray[np.float64]
_Number = Annotated[float, Field(gt=-1e30, le=1e30)]
_Vector = Annotated[list[_Number], length(3)]

COVER_STEP = 2.0**-10  # About a millimetre. A compressed local tile rounds its covers' heights to this.


class Skirts(NamedTuple):
    """Walls that hang from a tile's border."""

    copies: NDArray[Any]  # For each of their vertices, the ground's vertex at it or above it.
    positions: _Floats
    triangles: NDArray[Any]


class Cover(NamedTuple):
    """Water, a road's paving or a bridge's deck, over the ground. Its vertices are at whole u and v."""

    extras: dict[str, Any]  # Say which it is.
    material: gltf.Material
    positions: _Floats
    normals: _Floats
    triangles: NDArray[Any]


class GlbTile(NamedTuple):
    """Positions are in the tiling's space, which is z-up."""

    tile: Tile  # Its header has no horizon point.
    positions: _Floats  # Of the ground's vertices.
    skirts: _Floats  # [triangles, 3, 3]: the corners of the skirts' triangles.
    image: bytes
    on_bed: NDArray[np.bool_]  # For each triangle of the ground.
    covers: list[Cover]
    paved: list[int]  # The layers that its image leaves to the covers.


class Options(NamedTuple):
    curved: bool = False  # Whether the tile is on the globe.
    compressed: bool = False
    copyright: str = ""


class _Axes(NamedTuple):
    """How a node stores vectors. All three fields are z-up."""

    origin: _Floats
    scale: _Floats = np.ones(3)
    steps: _Floats | None = None  # If given, stored positions are multiples of these.

    def positions(self, points: _Floats) -> _Floats:
        stored = (points - self.origin) / self.scale
        return _y_up(stored if self.steps is None else np.rint(stored / self.steps) * self.steps)

    def normals(self, vectors: _Floats) -> _Floats:
        """A client divides a normal by the node's scale."""
        return _y_up(_unit(vectors * self.scale))


def encode(
    tile: Tile,
    positions: _Floats,
    skirts: Skirts,
    image: bytes,
    extras: dict[str, Any],
    options: Options,
    on_bed: NDArray[np.bool_] | None = None,
    covers: Sequence[Cover] = (),
) -> bytes:
    """`positions` are those of `tile`'s vertices. `on_bed` says which of its triangles are a bed's."""
    on_lattice = options.compressed and not options.curved
    axes = _lattice(tile, positions) if on_lattice else _Axes(np.array(tile.header.centre))
    shading = {"TEXCOORD_0": np.column_stack([tile.u, MAX_COORDINATE - tile.v]) / MAX_COORDINATE}
    if tile.normals is not None:
        shading["NORMAL"] = axes.normals(unpack_normals(tile.normals))
    if tile.materials is not None:
        shading["_MATERIAL"] = tile.materials
    exact = {"_HEIGHT": tile.height / MAX_COORDINATE} if options.curved else {}
    ground = gltf.Primitive({"POSITION": axes.positions(positions), **shading, **exact}, tile.triangles)
    primitives = [ground if on_bed is None else split_beds(ground, on_bed)]

    if len(skirts.triangles):
        copied = {name: rows[skirts.copies] for name, rows in shading.items()}
        attributes = {"POSITION": axes.positions(skirts.positions), **copied}
        primitives.append(gltf.Primitive(attributes, skirts.triangles, {"skirt": True}))
    if axes.steps is not None:  # Water must meet its neighbours', whose height steps differ.
        axes = axes._replace(steps=np.append(axes.steps[:2], COVER_STEP))
    for cover in covers:
        attributes = {"POSITION": axes.positions(cover.positions), "NORMAL": axes.normals(cover.normals)}
        primitives.append(gltf.Primitive(attributes, cover.triangles, cover.extras, cover.material))

    heights = [tile.header.min_height, tile.header.max_height]
    node = {"translation": _y_up(axes.origin).tolist(), "extras": {"heights": heights, **extras}}
    if on_lattice:
        node["scale"] = axes.scale[[0, 2, 1]].tolist()
    return gltf.encode(gltf.Model(node, primitives, image, options.copyright, options.compressed))


def _lattice(tile: Tile, positions: _Floats) -> _Axes:
    """Axes in which a local tile's units of u, v and height are powers of two, so that none is rounded.

    What remains for the node's scale is within √2 of 1, so it hardly bends the normals.
    """
    whole = np.column_stack([tile.u, tile.v, tile.height]).astype(float)
    counts = np.ptp(whole, axis=0)
    units = np.divide(np.ptp(positions, axis=0), counts, out=np.full(3, COVER_STEP), where=counts > 0)
    units[units == 0] = COVER_STEP
    steps = 2 ** np.rint(np.log2(units))
    return _Axes(positions.min(axis=0) + counts // 2 * units, units / steps, steps)


def split_beds(ground: gltf.Primitive, on_bed: NDArray[np.bool_]) -> gltf.Primitive:
    """Give the triangles `on_bed` copies of their vertices, whose normals are the beds' own."""
    if "NORMAL" not in ground.attributes or not on_bed.any():
        return ground
    count, triangles = len(ground.attributes["POSITION"]), ground.triangles.astype(np.int64)
    originals, copies = np.unique(triangles[on_bed], return_inverse=True)
    copies = copies.reshape(-1, 3)
    a, b, c = ground.attributes["POSITION"][triangles[on_bed].T]
    sums = np.zeros((len(originals), 3))
    np.add.at(sums, copies, np.cross(b - a, c - a)[:, None])  # So each triangle counts by its area.

    attributes = {name: np.concatenate([rows, rows[originals]]) for name, rows in ground.attributes.items()}
    has_area = sums.any(axis=1)  # At a pole, a triangle may have none.
    attributes["NORMAL"][count:][has_area] = _unit(sums[has_area])
    attributes["_BED"] = np.arange(count + len(originals)) >= count
    triangles[on_bed] = count + copies
    order, triangles = _by_first_use(triangles, count + len(originals))
    return ground._replace(
        attributes={name: rows[order] for name, rows in attributes.items()}, triangles=triangles
    )


def _join_beds(ground: gltf.Primitive) -> tuple[gltf.Primitive, NDArray[np.bool_]]:
    """The inverse of `split_beds`."""
    if "_BED" not in ground.attributes:
        return ground, np.zeros(len(ground.triangles), bool)
    is_copy = _columns(ground, "_BED", 1)[:, 0] != 0
    keys = np.hstack([_columns(ground, "POSITION", 3), _columns(ground, "TEXCOORD_0", 2)])
    place = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    originals = np.flatnonzero(~is_copy)
    at_place = np.full(len(keys), -1)
    at_place[place[originals]] = np.arange(len(originals))
    if (at_place[place] < 0).any():
        raise FormatError("a vertex of a bed is not a copy of one of the ground's")
    order, triangles = _by_first_use(at_place[place][ground.triangles], len(originals))
    attributes = {name: rows[originals[order]] for name, rows in ground.attributes.items()}
    return gltf.Primitive(attributes, triangles), is_copy[ground.triangles[:, 0]]


def _by_first_use(triangles: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The vertices in order of first use, which compresses best, and the triangles renumbered to suit."""
    first = np.full(count, triangles.size)
    np.minimum.at(first, triangles.ravel(), np.arange(triangles.size))
    order = np.argsort(first, kind="stable")
    return order, np.argsort(order)[triangles]


class _Extras(Fields):
    heights: Annotated[list[_Number], length(2)]
    paved: list[int] = Field([])


class _Node(Fields):
    model_config = ConfigDict(extra="forbid")  # A rotation would move the ground.

    mesh: int
    translation: _Vector
    scale: Annotated[list[Annotated[float, Field(gt=0.5, le=1.5)]], length(3)] = Field([1, 1, 1])
    extras: _Extras


def decode(data: bytes) -> GlbTile:
    """Read a tile, gzipped or not."""
    model = gltf.decode(decompress(data))
    try:
        node = _Node.read(model.node)
        ground, *others = model.primitives
    except ValueError:
        raise FormatError("not a tile of a tileset that cook wrote") from None
    (low, high), centre = node.extras.heights, _z_up(np.array(node.translation))
    scale = np.array(node.scale, float)[[0, 2, 1]]

    def offsets_of(primitive: gltf.Primitive) -> _Floats:
        return _z_up(_columns(primitive, "POSITION", 3)) * scale

    def normals_of(primitive: gltf.Primitive) -> _Floats:
        normals = _z_up(_columns(primitive, "NORMAL", 3))
        if np.abs(np.linalg.norm(normals, axis=1) - 1).max() > 1e-3:
            raise FormatError("a normal is not of unit length")
        return _unit(normals / scale)

    ground, on_bed = _join_beds(ground)
    offsets = offsets_of(ground)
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
        tile.normals = pack_normals(normals_of(ground))
    if "_MATERIAL" in ground.attributes:
        tile.materials = _columns(ground, "_MATERIAL", 1)[:, 0].clip(0, 255).astype(np.uint8)

    walls, covers = [np.empty((0, 3, 3))], []
    for one in others:
        positions = offsets_of(one) + centre
        if one.extras and "skirt" not in one.extras:
            covers.append(Cover(one.extras, one.material, positions, normals_of(one), one.triangles))
        else:
            walls.append(positions[one.triangles])
    return GlbTile(tile, offsets + centre, np.vstack(walls), model.image, on_bed, covers, node.extras.paved)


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


def _unit(vectors: _Floats) -> _Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _y_up(vectors: _Floats) -> _Floats:
    return vectors[..., [0, 2, 1]] * [1.0, 1.0, -1.0] + 0.0


def _z_up(vectors: _Floats) -> _Floats:
    return vectors[..., [0, 2, 1]] * [1.0, -1.0, 1.0] + 0.0
