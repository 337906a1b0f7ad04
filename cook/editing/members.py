"""A world's members: the assets that are its sources. Their holes, lines and zones become the world's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import shapely

from cook.arrays import Floats
from cook.editing.shapes import Breakline, Zone
from cook.editing.space import GridView, Space
from cook.editing.tool import EditContext
from cook.sources.sheet import Sheet

if TYPE_CHECKING:
    from cook.editing.asset import Asset


class MemberShapes(NamedTuple):
    """In the world's coordinates, without the parts that a winning source hides."""

    holes: list[Any]
    breaklines: list[Breakline]  # With the edges and creases of road beds.
    zones: list[Zone]


def member_shapes(members: Mapping[str, "Asset"], context: EditContext) -> MemberShapes:
    """`members` are keyed by the name of their sheets."""
    shapes = MemberShapes([], [], [])
    for asset, placed in _placements(members, context):
        if asset.holes is not None:
            shapes.holes.extend(part for part in shapely.get_parts(placed.move(asset.holes)) if part.area)
        for line in [*asset.breaklines, *(asset.beds.outlines if asset.beds else ())]:
            parts = (part for part in shapely.get_parts(placed.move(line.geometry)) if part.length)
            shapes.breaklines.extend(
                Breakline(part, line.levels, f"{asset.name}: {line.label}") for part in parts
            )
        areas = ((placed.move(zone.geometry), zone) for zone in asset.zones)
        shapes.zones.extend(zone._replace(geometry=area) for area, zone in areas if area.area)
    return shapes


@dataclass(frozen=True)
class _Placement:
    """Where one member lies in the world."""

    own: GridView
    world: GridView
    shift: tuple[int, int]  # The world's row and column of the member's sample (0, 0).
    visible: Any  # The area where it wins.

    def move(self, geometry: Any) -> Any:
        """The visible part of a geometry, in the world's coordinates."""
        return shapely.intersection(
            shapely.transform(geometry, self._to_world, interleaved=False), self.visible
        )

    def _to_world(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        column, row = self.own.index(x, y)
        return self.world.position(column + self.shift[1], row + self.shift[0])


def _placements(members: Mapping[str, "Asset"], context: EditContext) -> Iterator[tuple["Asset", _Placement]]:
    """Yield each member that has shapes, once for each time that it is listed."""
    winners: list[Any] = []  # The areas of the layers already passed.
    if not any(one.holes or one.breaklines or one.beds or one.zones for one in members.values()):
        return
    for layer, grid in zip(context.mosaic.layers, context.ground.grids, strict=True):
        sheets = layer.stack.sheets if layer.stack else ()
        last = {(sheet.name, sheet.shift): k for k, sheet in enumerate(sheets) if sheet.name in members}
        for (name, shift), k in last.items():
            asset, own = members[name], members[name].layers[0].grid
            footprint = shapely.union_all(
                [_box(one) for one in sheets if (one.name, one.shift) == (name, shift)]
            )
            footprint -= shapely.union_all([_box(sheet) for sheet in sheets[k + 1 :]])
            visible = _positioned(footprint, grid.view) - shapely.union_all(winners)
            yield asset, _Placement(GridView.of(own, Space.of([own], asset.crs)), grid.view, shift, visible)
        winners.append(_positioned(grid.ground(), grid.view))


def _box(sheet: Sheet) -> Any:
    top, bottom, left, right = sheet.window
    return shapely.box(left, top, right - 1, bottom - 1)


def _positioned(area: Any, view: GridView) -> Any:
    """An area given in a grid's indices, in the world's coordinates."""
    area = area if view.native else shapely.segmentize(area, 16)
    return shapely.make_valid(shapely.transform(area, view.position, interleaved=False))
