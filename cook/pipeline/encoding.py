"""From a mesh to a tile: the header's volumes, edge lists, normals, water and materials."""

import math

import numpy as np

from cook.arrays import Array, Bytes, Floats
from cook.pipeline.materials import vertex_materials
from cook.pipeline.meshing import Mesh
from cook.pipeline.site import Site
from cook.surface.bilinear import bilinear
from cook.tiling import QUANT_MAX
from cook.tiling.ellipsoid import WGS84
from cook.tin.slopes import interpolate_slopes
from formats.quantized_mesh import Header, Tile, pack_normals

_FAR_OUT = 1e6  # Radii. No point will do for a hemisphere, so its horizon point goes far out along its axis.
_WATER_PIXELS = 256
_BOX = np.mgrid[0:1:3j, 0:1:3j, 0:1:2j].reshape(3, -1)


def to_tile(site: Site, mesh: Mesh) -> Tile:
    asset = site.terrain.asset
    u, v = mesh.u.astype(float), mesh.v.astype(float)
    x, y = site.rect.from_uv(u, v)
    sides = (
        (mesh.u, 0, mesh.v),
        (mesh.v, 0, mesh.u),
        (mesh.u, QUANT_MAX, mesh.v),
        (mesh.v, QUANT_MAX, mesh.u),
    )
    edges = [np.flatnonzero(across == at) for across, at, _ in sides]
    return Tile(
        _header(site, mesh),
        mesh.u.astype(np.uint16),
        mesh.v.astype(np.uint16),
        mesh.z.astype(np.uint16),
        mesh.triangles.astype(np.uint32),
        tuple(edge[np.argsort(along[edge])] for edge, (_, _, along) in zip(edges, sides, strict=True)),
        normals=pack_normals(_normals(site, u, v, x, y)) if asset.recipe.tiles.normals else None,
        water_mask=_water_mask(site) if asset.water else None,
        materials=vertex_materials(site.terrain, x, y) if site.kitchen.has_materials else None,
    )


def _header(site: Site, mesh: Mesh) -> Header:
    """The volumes hold the box round the vertices, which reaches furthest at a corner or mid-side."""
    u, v = (
        ends.min() + (ends.max() - ends.min()) * halves for ends, halves in zip(mesh[:2], _BOX, strict=False)
    )
    points = site.tiling.to_space(*site.rect.from_uv(u, v), np.where(_BOX[2], mesh.high, mesh.low)).T
    centre = (points.min(axis=1) + points.max(axis=1)) / 2
    radius = math.sqrt(np.square(points - centre[:, None]).sum(axis=0).max()) * (1 + 1e-9)
    horizon = (
        _horizon_point(site, points / np.array(WGS84.radii)[:, None], centre / WGS84.radii)
        if site.tiling.is_globe
        else np.zeros(3)
    )
    middle = tuple(centre.tolist())
    return Header(middle, mesh.low, mesh.high, middle, radius, tuple(horizon.tolist()))


def _horizon_point(site: Site, scaled: Floats, centre: Floats) -> Floats:
    """A point that can be seen from wherever a vertex can. Sunken vertices count as on the surface."""
    if site.tile.level == 0:
        return np.array([0.0, _FAR_OUT if site.tile.x else -_FAR_OUT, 0.0])
    axis = centre / math.hypot(*centre)
    squares = np.square(scaled).sum(axis=0)
    along = (scaled * axis[:, None]).sum(axis=0)
    aside = np.sqrt(np.square(scaled - along * axis[:, None]).sum(axis=0))
    # The cosine of a vertex's angle from the axis plus the dip of its own horizon.
    cosines = (along - aside * np.sqrt(np.maximum(squares - 1, 0))) / np.sqrt(
        squares * np.maximum(squares, 1)
    )
    return axis / max(cosines.min(), 1 / _FAR_OUT) * (1 + 1e-14)


def _normals(site: Site, u: Floats, v: Floats, x: Floats, y: Floats) -> Floats:
    """From the source at the level's scale, so that shading keeps the relief that the mesh drops."""
    column, row = (
        places / QUANT_MAX * (site.cells * share) for places, share in zip((u, v), site.shares, strict=True)
    )
    rises = np.empty((2, u.size))
    interpolate_slopes(site.relief, column, row, rises)
    width, height = (size / site.cells for size in site.tiling.span(site.tile.level))
    if (bare := np.isnan(rises[0])).any():
        rises[:, bare] = (
            site.kitchen.apron.rises(x[bare], y[bare], width, height) if site.tiling.is_globe else 0
        )
    single: list[Array] = [values.astype(np.float32) for values in (x, y, *rises)]  # Ample for two bytes.
    x, y, eastward, northward = single
    east, north = site.tiling.metres(np.clip(y, height - 90, 90 - height) if site.tiling.is_globe else y)
    return site.tiling.to_normals(x, y, eastward / (width * east), northward / (height * north))


def _water_mask(site: Site) -> Bytes:
    water = site.terrain.asset.water
    assert water is not None
    places = (np.arange(_WATER_PIXELS) + 0.5) * (QUANT_MAX / _WATER_PIXELS)
    u, v = places, places[::-1, None]
    x, y = site.rect.from_uv(u, v)
    if site.patch:
        heights = site.terrain.clipped(site.data_heights(x, y), x, y)
    else:
        column, row = (
            place / QUANT_MAX * site.cells * share for place, share in zip((u, v), site.shares, strict=True)
        )
        heights = bilinear(site.relief, -1, -1, column, row)
    if site.tiling.is_globe and water.sea_level is not None and (outside := np.isnan(heights)).any():
        heights[outside] = site.kitchen.apron.heights(*(a[outside] for a in np.broadcast_arrays(x, y)))[0]
    mask = np.where(water.mask(*site.terrain.to_own(x, y), heights), 255, 0).astype(np.uint8)
    return mask[:1, :1] if mask.min() == mask.max() else mask
