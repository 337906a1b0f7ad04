"""Cooking one tile: a pure function of its job."""

import hashlib
import math
from typing import NamedTuple

from cook.pipeline.encoding import to_tile
from cook.pipeline.job import Job, Kitchen
from cook.pipeline.materials import splat_images
from cook.pipeline.meshing import Mesh, TileMesher
from cook.pipeline.site import Site
from cook.tiling import QUANT_MAX, TileId, Tiling
from formats import quantized_mesh
from formats.manifest import Row

SPLAT = "{z}/{x}/{y}.splat%d.png"

_STEPS_THAT_FIT = 4.3  # An edge leaves an eighth of the bound for half a step of rounding.


class Cooked(NamedTuple):
    row: Row
    files: list[bytes]  # The tile, then its splat images.


class Refused(NamedTuple):
    """The tile cannot hold a bound that the user set."""

    tile: TileId
    bound: float
    fitting_bound: float
    step: float
    zone: bool  # Whether the bound is a zone's.


def cook_tile(kitchen: Kitchen, job: Job) -> Cooked | Refused:
    site = Site(kitchen, job)
    mesher = TileMesher(site)
    mesh = mesher.mesh(job.bound)
    while mesh.figures.excess > 1:
        if refused := _refuse(site, mesh):
            return refused
        mesh = mesher.mesh(2 * mesh.bound)

    data = quantized_mesh.encode(to_tile(site, mesh))
    if kitchen.terrain.asset.recipe.tiles.gzip:
        data = quantized_mesh.compress(data)
    (level, x, y), (error, rms, _), sha256 = job.tile, mesh.figures, hashlib.sha256(data).hexdigest()
    row = Row(level, x, y, mesh.u.size, len(mesh.triangles), len(data), mesh.bound, error, rms, sha256)
    return Cooked(row, [data, *splat_images(kitchen.terrain, site.rect, kitchen.terrain.tile_cells)])


def _refuse(site: Site, mesh: Mesh) -> Refused | None:
    """None if the bound that the mesh misses may be doubled."""
    job, relief = site.job, mesh.high - mesh.low
    zone = min((bound for _, bound in site.zones), default=math.inf)
    if not (job.explicit or (site.zones and mesh.bound > 2 * relief)):  # Then only a zone can be at fault.
        return None
    bound, step = min(zone, job.bound), relief / QUANT_MAX
    return Refused(
        job.tile,
        bound,
        max(1.15 * mesh.figures.excess * bound, _STEPS_THAT_FIT * step),
        step,
        zone < job.bound,
    )


def file_names(tiling: Tiling, tile: TileId, count: int) -> list[str]:
    """The paths in a tileset of a tile's `count` files."""
    splats = (SPLAT.format(z=tile.level, x=tile.x, y=tile.y) % index for index in range(count - 1))
    return [tiling.path(tile), *splats]
