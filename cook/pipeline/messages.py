"""What a build says of its meshes: why a bound cannot be held, and notes on what they cost."""

import math
from collections.abc import Iterator, Sequence

from cook.lod.context import BuildContext
from cook.lod.pyramid import MAX_VERTICES, Pyramid
from cook.meshing.tile_mesh import Refusal
from cook.pipeline.records import Records
from cook.tiling import QUANT_MAX, STEPS_THAT_FIT


def notes(records: Records, triangles: int) -> Iterator[str]:
    if doubled := records.doubled():
        count, worst = doubled
        yield (
            f"the 16-bit vertices of {count:,} of the tiles cannot hold the default bound, so it was "
            f"doubled until they could: at most, in tile {worst.tile}, "
            f"from {worst.planned_bound:.4g} m to {worst.row.bound:.4g} m"
        )
    if large := records.larger_than(MAX_VERTICES):
        count, worst = large
        yield (
            f"{count:,} of the tiles have over {MAX_VERTICES:,} "
            "vertices, which are slow to load: at most "
            f"{worst.row.vertices:,}, in tile {worst.tile}; a smaller "
            "tile_cells or a larger bound gives fewer"
        )
    if 10 * (added := 2 * records.paint_vertices()) > triangles:
        yield (
            "vertices along paint borders account for about "
            f"{min(added, triangles):,} of the {triangles:,} triangles; "
            "if you shade from the splat images, tiles.materials = false leaves them out"
        )


def describe_refusals(name: str, context: BuildContext, refusals: Sequence[Refusal]) -> str:
    """The tile that is furthest from its bound, the cause, and the setting that would let it cook."""
    terrain, pyramid = context.terrain, Pyramid(context)
    worst = max(refusals, key=lambda each: each.fitting_bound / each.bound)
    fitting = max(
        each.fitting_bound for each in refusals if (each.bound, each.zone) == (worst.bound, worst.zone)
    )
    digit = 10 ** (math.floor(math.log10(fitting)) - 1)
    enough = f"{math.ceil(fitting / digit) * digit:g}"
    in_tile = pyramid.sources_in(worst.tile)
    sources = zip(pyramid.sources, terrain.asset.layers, strict=True)
    layer = next(
        (layer for source, layer in sources if source in in_tile and layer.max_error == worst.bound), None
    )
    if worst.zone:
        remedy = f"a max_error for the zone {enough} fits, or try a smaller tiles.tile_cells"
    elif layer:
        remedy = (
            f"max_error = {enough} in the [[source]] of {layer.name} fits, or try a smaller tile_cells there"
        )
    else:
        remedy = f"--max-error {enough} fits, or try a smaller tiles.tile_cells"
    if worst.bound < STEPS_THAT_FIT * worst.step:
        cause = (
            f"its heights span {worst.step * QUANT_MAX:.5g} m, so 16 bits "
            f"move them in steps of {worst.step:.3g} m"
        )
    else:
        cause = (
            f"near {terrain.describe(*worst.where)} the ground is too "
            f"steep for vertices {worst.unit:.3g} m apart"
        )
    others = f", nor can {len(refusals) - 1:,} more" if len(refusals) > 1 else ""
    blend = ", or `blend` where its sources meet" if len(in_tile) > 1 else ""
    return (
        f"{name}: tile {worst.tile} cannot hold a bound of "
        f"{worst.bound:g} m{others}: {cause}; {remedy}{blend}"
    )
