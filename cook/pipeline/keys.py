"""A tile's key: a hash of all that its bytes depend on, in parts, so that a recook can give its reason."""

from cook.pipeline.job import Job, Kitchen
from cook.pipeline.materials import paint_digest
from cook.pipeline.state import OUTPUT_VERSION
from cook.surface.areas import covers, shape_in
from cook.tiling import Rect
from cook.workspace import digest

REASONS = (
    "the cooker's output version changed",
    "a setting changed",
    "the samples under it changed",
    "a step that reaches it changed",
    "a line, bed or zone in it changed",
    "the rim of the data near it changed",
    "its water changed",
    "its paint changed",
)
_DIGITS = 16  # Of each part.


def tile_key(kitchen: Kitchen, job: Job) -> str:
    terrain, reach = kitchen.terrain, kitchen.summaries.reach(job.tile)
    water = terrain.asset.water
    parts = (
        OUTPUT_VERSION,
        _settings(kitchen, job, reach),
        *terrain.digests(reach),
        _shapes(kitchen, job, reach),
        _rim(kitchen, job, reach),
        water and water.digest(terrain.own_box(reach)),
        paint_digest(terrain, terrain.tiling.rect(job.tile)),
    )
    return "".join(digest(part)[:_DIGITS] for part in parts)


def explain(old: str, new: str) -> str:
    """Why a tile whose key was `old` must be cooked again."""
    starts = range(0, len(new), _DIGITS)
    differs = (old[start : start + _DIGITS] != new[start : start + _DIGITS] for start in starts)
    return ", and ".join(reason for reason, changed in zip(REASONS, differs, strict=True) if changed)


def _settings(kitchen: Kitchen, job: Job, reach: Rect) -> object:
    terrain, recipe = kitchen.terrain, kitchen.terrain.asset.recipe
    final = [job.final[terrain.views.index(view)] for view, _ in terrain.parts(reach)] * (len(job.final) > 1)
    finality = any(job.final), [] if all(final) or not any(job.final) else final
    place = terrain.tiling.name, terrain.tiling.rect(job.tile), reach, terrain.tile_cells
    content = recipe.mesh.effort, recipe.tiles.gzip, recipe.tiles.normals, kitchen.has_materials
    return place, job.bound, job.edge_bounds, job.explicit, job.sparse, finality, content


def _shapes(kitchen: Kitchen, job: Job, reach: Rect) -> object:
    terrain, beds = kitchen.terrain, kitchen.terrain.asset.beds
    zones = [(shape_in(area, reach), bound) for area, bound in terrain.zones if any(job.final)]
    near_beds = None
    if beds and (job.beds or len(job.lines.traces)):
        box = terrain.own_box(
            reach.grown(*(max(sizes) for sizes in zip(*(v.cell for v in terrain.views), strict=True)))
        )
        if (key := beds.digest(box)) != digest([]):
            near_beds = key, job.beds, terrain.coarsest_spacing
    return job.lines.key(), [zone for zone in zones if zone[0] != b"none"], near_beds


def _rim(kitchen: Kitchen, job: Job, reach: Rect) -> str:
    terrain = kitchen.terrain
    if terrain.tiling.is_globe:
        inland = covers(terrain.ground, reach)
    else:  # Ground joins unlike sheets across slivers that have no heights of their own.
        inland = len(terrain.views) == 1 and job.lines.ground is None
    return "" if inland else kitchen.apron.key(reach, terrain.ground)
