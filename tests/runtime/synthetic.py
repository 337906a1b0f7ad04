"""Tilesets made without the cooker, as unkind as another tool's: no two tiles agree on a seam."""

import numpy as np
from scipy.spatial import Delaunay

from cook.runtime import Tileset
from cook.tiling import QUANT_MAX, Globe, Local, Rect, TileId
from formats import layer_json
from formats import quantized_mesh as qm

LOCAL = Local(Rect(-10.0, -70.0, 91.3, 7.1), (128.0, 128.0))


def hills(x, y):
    return 20 + 8 * np.sin(np.radians(x) * 5) * np.cos(np.radians(y) * 3)


def random_tile(random, tiling, name, height_at=hills, roughness=0.0, inner=25):
    points = [
        [0, 0],
        [0, QUANT_MAX],
        [QUANT_MAX, 0],
        [QUANT_MAX, QUANT_MAX],
        *random.integers(1, QUANT_MAX, (inner, 2)),
    ]
    for axis, border in ((0, 0), (1, 0), (0, QUANT_MAX), (1, QUANT_MAX)):
        for along in random.integers(1, QUANT_MAX, random.integers(2 * tiling.is_globe, 6)):
            points.append([along, border] if axis else [border, along])
    points = np.unique(points, axis=0)
    u, v = points.T.astype(np.uint16)
    x, y = tiling.rect(name).from_uv(u, v)
    heights = height_at(x, y) + roughness * random.normal(size=len(u))
    low, high = float(np.floor(heights.min())), float(np.ceil(heights.max()) + 1)
    centre = tuple(tiling.to_space(x.mean(), y.mean(), heights.mean()).tolist())
    return qm.Tile(
        qm.Header(centre, low, high, centre, 1.0, (0.0, 0.0, 0.0)),
        u,
        v,
        np.round((heights - low) / (high - low) * QUANT_MAX).astype(np.uint16),
        Delaunay(points).simplices.astype(np.uint32),
        tuple(map(np.flatnonzero, (u == 0, v == 0, u == QUANT_MAX, v == QUANT_MAX))),
        normals=qm.pack_normals(tiling.to_space(x, y, 0 * x + 1) - tiling.to_space(x, y, 0 * x)),
        materials=(x > 0).astype(np.uint8),
    )


def write_tileset(folder, tiling, tiles, /, **keys):
    """`tiles` maps a TileId to its Tile, and `keys` are those of a Layer."""
    levels = range(max(name.level for name in tiles) + 1)
    layer = {
        "projection": "EPSG:4326" if tiling.is_globe else "local",
        "bounds": tiling.bounds,
        "tiles": "{z}/{x}/{y}" + tiling.suffix,
        "available": [layer_json.to_ranges(name[1:] for name in tiles if name.level == z) for z in levels],
        "root_size": None if tiling.is_globe else tiling.root_size,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "layer.json").write_bytes(layer_json.encode(layer_json.Layer(**layer | keys)))
    tileset = Tileset(folder)
    for name, tile in tiles.items():
        tileset.path(name).parent.mkdir(parents=True, exist_ok=True)
        tileset.path(name).write_bytes(qm.encode(tile))
    return Tileset(folder)


def random_tileset(folder, seed, tiling=LOCAL, depth=3, lacking=0.0, keys=(), **options):
    """A pyramid in which each tile but the roots is left out, with all below it, by the chance `lacking`."""
    random = np.random.default_rng(seed)
    names = [TileId(0, x, 0) for x in range(tiling.shape(0)[0])]
    for name in names:
        if name.level < depth:
            names += [child for child in name.children if tiling.holds(child) and random.random() >= lacking]
    tiles = {name: random_tile(random, tiling, name, **options) for name in names}
    return write_tileset(folder, tiling, tiles, **dict(keys))


def open_edges(triangles):
    """The edges that triangles run more often one way than the other."""
    edges = np.column_stack([triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()]).astype(np.int64)
    _, first, which = np.unique(edges.min(axis=1) << 32 | edges.max(axis=1), True, True)
    return edges[first[np.bincount(which, np.sign(edges[:, 1] - edges[:, 0])) != 0]]


def ground_areas(positions, triangles):
    """Signed, as seen from above in a local tileset's drawing space."""
    a, b, c = positions[triangles].transpose(1, 0, 2)
    return np.cross(b - a, c - a)[:, 1] / 2


TILINGS = {"local": LOCAL, "globe": Globe()}
