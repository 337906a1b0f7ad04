"""The surfaces of lakes, rivers and the sea, as outlines with a level."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.roads.bed import bed_of, within_target
from cook.editing.roads.beds import Beds, PlacedBeds
from cook.editing.roads.earthworks import Earthworks
from cook.editing.step import Step
from cook.editing.water.lakes import Lakes
from cook.tiling import Rect

_FRINGE = 0.5  # Of a cell, or of a river's width if less. Banks are samples, so water meets them further out.


class Body(NamedTuple):
    """Geometry is in the asset's coordinates."""

    kind: str  # "lake", "river" or "sea".
    area: Any
    level: Callable[[Floats, Floats], Floats]  # In and just around the area and the fringe.
    fringe: Any = None  # Holds a river's area and the banks up to which its water may reach.


def inland_bodies(beds: Beds, box: Rect) -> Iterator[Body]:
    """The lakes and rivers in a box, less the later roads that fill them."""
    roads: list[Any] = []
    for step in reversed(beds.steps):
        if isinstance(bed := step.effect, PlacedBeds):
            bodies = _placed(bed, step, beds, box)
        elif isinstance(bed, Lakes):
            bodies = _lakes(bed, step, beds, box)
        elif isinstance(bed, Earthworks) and bed.kind == "river":
            bodies = _river(bed, step, beds, box)
        else:
            roads.extend(_near(step, box))
            continue
        for body in bodies:
            crossing = shapely.intersects(body.fringe or body.area, roads)
            dry = shapely.union_all(np.array(roads, object)[crossing])
            yield body._replace(area=body.area - dry, fringe=body.fringe and body.fringe - dry)


def _near(step: Step, box: Rect) -> Any:
    polygons = bed_of(step).polygons
    return within_target(polygons[box.meets(shapely.bounds(polygons))], step)


def _lakes(lakes: Lakes, step: Step, beds: Beds, box: Rect) -> Iterator[Body]:
    def level(lake: int, x: Floats, y: Floats) -> Floats:
        return beds.carried_after(step.index, x, y, lakes.level(np.full(x.size, lake), x, y))

    near = np.flatnonzero(box.meets(shapely.bounds(lakes.polygons)))
    for lake, area in zip(near.tolist(), _near(step, box), strict=True):
        yield Body("lake", area, partial(level, lake))


def _river(river: Earthworks, step: Step, beds: Beds, box: Rect) -> Iterator[Body]:
    banks, cell = river.banks, beds.ground.spacing(box)
    loose = _FRINGE * min(cell, river.pavement.widths.max())
    reach = min(2 * river.depth / banks.slope, banks.width) + loose

    def level(x: Floats, y: Floats) -> Floats:
        return beds.carried_after(step.index, x, y, river.locate(x, y, reach + cell)[0] + river.depth)

    around = river.space.grown(box, 2 * reach)
    if area := shapely.intersection(shapely.union_all(_near(step, around)), shapely.box(*around)):
        fringe = river.space.buffer(np.array([area]), reach)[0] if river.depth else None
        yield Body("river", area, level, fringe)


def _placed(placed: PlacedBeds, step: Step, beds: Beds, box: Rect) -> Iterator[Body]:
    placement = placed.placement

    def level(body: Body, x: Floats, y: Floats) -> Floats:
        return beds.carried_after(step.index, x, y, placed.lifted(x, y, body.level(*placement.to_own(x, y))))

    if not box.meets(placement.box):
        return
    for body in inland_bodies(placed.beds, placement.own_box(box)):
        fringe = body.fringe and placement.move(body.fringe)
        yield Body(body.kind, placement.move(body.area), partial(level, body), fringe)
