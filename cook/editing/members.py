"""A world's members: the assets that are its sources. Their shapes, beds and water become the world's."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.editing.contents import AssetContents, PlacedMember
from cook.editing.decks import Deck
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.nearby import Area
from cook.editing.paint.paving import Paving, Pavings
from cook.editing.placement import MemberPlacement
from cook.editing.roads.beds import PlacedBeds
from cook.editing.shapes import Breakline, Zone
from cook.editing.space import GridView, Space
from cook.editing.step import Step
from cook.editing.targets import Region
from cook.editing.tool import EditContext, Tool
from cook.sources.assets import RaisedGrid
from cook.sources.datum import Conversion
from cook.sources.mosaic import MosaicLayer
from cook.sources.pages import moved
from cook.sources.sheet import Sheet, Stack

_FAR_ABOVE = 10  # Times the error bound. A higher cliff between two sources gets a note.


class MemberShapes(NamedTuple):
    """In the world's coordinates, without the parts that a winning source hides."""

    holes: list[Any]
    breaklines: list[Breakline]
    zones: list[Zone]


def place_members(context: EditContext) -> list[PlacedMember]:
    """The visible members, the winner last. Empty if none has holes, lines, beds, zones or water."""
    assets, members = context.members, list[PlacedMember]()
    if not any(one.holes or one.breaklines or one.beds or one.zones or one.water for one in assets.values()):
        return members
    winners: list[Any] = []  # The areas of the layers already passed.
    for layer, grid in zip(context.mosaic.layers, context.ground.grids, strict=True):
        sheets = layer.stack.sheets if layer.stack else ()
        last = {(sheet.name, sheet.shift): k for k, sheet in enumerate(sheets) if sheet.name in assets}
        for (name, shift), k in sorted(last.items(), key=lambda item: -item[1]):
            footprint = shapely.union_all(
                [_box(one) for one in sheets if (one.name, one.shift) == (name, shift)]
            )
            footprint -= shapely.union_all([_box(sheet) for sheet in sheets[k + 1 :]])
            if visible := _positioned(footprint, grid.view) - shapely.union_all(winners):
                placement = _placement(assets[name], sheets[k], layer, grid.view, visible, context)
                members.insert(0, PlacedMember(assets[name], placement))
        winners.append(_positioned(grid.ground(), grid.view))
    return members


def member_beds(members: list[PlacedMember]) -> list[Step]:
    """A step for the beds of each member, with an index before all the world's."""
    steps = []
    for asset, placement in members:
        if asset.beds and placement.move(asset.beds.area).area:
            beds = PlacedBeds(asset.beds, placement, asset.name)
            steps.append(
                Step(-1, Tool.model_construct(tool="source"), Region(), beds.box, None, "", False, beds)
            )
    return steps


def member_shapes(members: Sequence[PlacedMember]) -> MemberShapes:
    shapes = MemberShapes([], [], [])
    for asset, placed in members:
        if asset.holes is not None:
            shapes.holes.extend(part for part in shapely.get_parts(placed.move(asset.holes)) if part.area)
        for line in asset.breaklines:
            parts = (part for part in shapely.get_parts(placed.move(line.geometry)) if part.length)
            shapes.breaklines.extend(
                Breakline(part, line.levels, f"{asset.name}: {line.label}") for part in parts
            )
        areas = ((placed.move(zone.geometry), zone) for zone in asset.zones)
        shapes.zones.extend(zone._replace(geometry=area) for area, zone in areas if area.area)
    return shapes


def member_pavings(context: EditContext) -> Pavings:
    """The paved areas of the members, in the world's coordinates and with its numbers for their layers."""
    if not context.paint:
        return Pavings()
    areas, elsewhere = list[Paving](), set[int]()
    for name, asset in context.members.items():
        layers = context.paint.member_layers(name)
        elsewhere.update(layer for own, layer in enumerate(layers) if own not in asset.pavings.only_paved)
        for placement in (member.placement for member in context.placed if member.asset is asset):
            areas += [
                Paving(layers[one.layer], placement.move(one.area), None) for one in asset.pavings.areas
            ]
    return Pavings(tuple(areas), frozenset(elsewhere))


def member_decks(context: EditContext) -> Iterator[Deck]:
    """The members' decks that no other source hides, moved as the ground under them is."""
    for name, asset in context.members.items():
        layers = context.paint.member_layers(name) if context.paint else []
        for placement in (member.placement for member in context.placed if member.asset is asset):
            for deck in asset.decks:
                x, y, heights = deck.quads.reshape(-1, 3).T
                x, y = placement.to_world(x, y)
                if placement.visible.holds(x, y).any():
                    quads = np.column_stack([x, y, placement.lifted(x, y, heights)]).reshape(-1, 4, 3)
                    yield Deck(quads, None if deck.layer is None else layers[deck.layer])


def note_cliffs(context: EditContext, max_error: float | None) -> None:
    """Note where two sources of a game terrain, on one grid, abut or overlap at unlike heights."""
    for layer, grid in zip(context.mosaic.layers, context.ground.grids, strict=True):
        if context.space.crs or not layer.stack:
            continue
        bound = layer.max_error or max_error or min(grid.spacing) / 10
        height, names, column, row = max(_cliffs_between(layer.stack), default=(0, ("", ""), 0, 0))
        if height > _FAR_ABOVE * bound:
            x, z = grid.view.position(np.array(column), np.array(row))
            upper, lower = map(os.path.basename, names)
            context.workspace.note(
                f"{upper} meets {lower} in a wall {height:.3g} m high at {x:.3f},{z:.3f}; "
                f"`blend` in the [[source]] of {upper}, in metres, fades one into the other"
            )


def _cliffs_between(stack: Stack) -> Iterator[tuple[float, tuple[str, str], int, int]]:
    """For each side of a sheet and each one under it: the highest cliff, their names, its column and row."""
    order = {id(sheet): number for number, sheet in enumerate(stack.sheets)}
    for upper in stack.sheets[1:]:
        top, bottom, left, right = window = upper.window
        sides = [window._replace(bottom=top + 1), window._replace(top=bottom - 1)]
        sides += [window._replace(right=left + 1), window._replace(left=right - 1)]
        for side, outside in zip(sides, ((-1, 0), (1, 0), (0, -1), (0, 1)), strict=True):
            for lower, beyond in stack.meeting(moved(side, *outside)):
                part = moved(beyond, -outside[0], -outside[1]).clipped(lower.window)
                if order[id(lower)] < order[id(upper)] and not part.empty:
                    drops = np.nan_to_num(np.abs(upper.read(part) - lower.read(part)))
                    row, column = np.unravel_index(drops.argmax(), drops.shape)
                    yield drops.max(), (upper.name, lower.name), part.left + int(column), part.top + int(row)


def _placement(
    asset: AssetContents,
    sheet: Sheet,
    layer: MosaicLayer,
    world: GridView,
    visible: Any,
    context: EditContext,
) -> MemberPlacement:
    grid = asset.layers[0].grid
    assert isinstance(grid, EditedGrid)
    scale, offset = getattr(sheet.datum, "scale", 1.0), getattr(sheet.datum, "offset", 0.0)
    lift = offset + scale * (sheet.samples.metres if isinstance(sheet.samples, RaisedGrid) else 0)
    loose = 1.5 * max(world.spacing) + (layer.fade.distance if layer.fade else 0)  # Metres from its border.
    has_geoid = getattr(sheet.datum, "geoid", None) is not None or isinstance(sheet.datum, Conversion)
    rigid = shapely.Polygon() if has_geoid else context.space.buffer(np.array([visible]), -loose)[0]
    return MemberPlacement(
        own=GridView.of(grid, Space.of([grid], asset.crs)),
        world=world,
        shift=sheet.shift,
        visible=Area(visible),
        scale=scale,
        lift=lift,
        rigid=Area(rigid),
        own_ground=EditedSurface([grid]),
        own_steps=len(asset.steps) + 1,  # With the flattening of its sea.
        world_ground=context.ground,
    )


def _box(sheet: Sheet) -> Any:
    top, bottom, left, right = sheet.window
    return shapely.box(left, top, right - 1, bottom - 1)


def _positioned(area: Any, view: GridView) -> Any:
    """An area given in a grid's indices, in the world's coordinates."""
    area = area if view.native else shapely.segmentize(area, 16)
    return shapely.make_valid(shapely.transform(area, view.position, interleaved=False))
