"""Open an asset's sources as layers, one for each geotransform, the winner first. Nothing is resampled."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from cook.errors import InputError
from cook.sources.alignment import align
from cook.sources.assets import add_chunks, document_sheets, transform_of
from cook.sources.blend import Fade, blended
from cook.sources.crs import WGS84, describe, metres_between, system_of, unpinned
from cook.sources.datum import Datum, Vertical, common_vertical, converted, describe_heights
from cook.sources.datum_shift import pin_operations, report_operations
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.group import Group, OpenAsset, adjusted, offset_transform, open_group
from cook.sources.limits import MAX_VOID
from cook.sources.offline import Guard
from cook.sources.paged import PagedGrid
from cook.sources.rasters import open_as_stored
from cook.sources.settings import SourceGroup
from cook.sources.sheet import Sheet, Stack
from cook.sources.surveys.survey import Survey, SurveyGrid, survey_of
from cook.workspace import Workspace
from formats.terrain_json import ChunkedDocument, Coord, Document

_GAME_DATUM = "the asset's own"
_REVERSED = bytes(range(255, -1, -1))  # Translated by this, names sort in reverse order.


@dataclass(frozen=True)
class MosaicLayer:
    grid: Grid
    max_error: float | None
    tile_cells: int | None
    name: str
    stack: Stack | None = None  # The sheets that it is made of; None for a lone terrain.json.
    fade: Fade | None = None  # If it is blended into the layers beneath.


@dataclass(frozen=True)
class Mosaic:
    layers: list[MosaicLayer]  # The winner first.
    crs: str | None  # The asset's own coordinates: those of its first source. None for a game's x, z.
    document: Document | None  # If a terrain.json is the only source. The grid then has its indices.
    datum: str  # What was assumed of the heights, for people to read.
    vertical: Vertical = field(default_factory=Vertical)  # Of the layers' heights.
    _origin: tuple[Path, SourceGroup] | None = field(default=None, repr=False)  # Of `document`.

    def report_datums(self, frame: str | None, workspace: Workspace) -> str:
        """`datum`, with the horizontal datum shifts. Warns of what would misplace the ground.

        `frame` is the CRS of a local tiling, or None for the globe.
        """
        if self.crs is None or not system_of(self.crs).on_earth or (frame and not describe(frame)):
            return self.datum
        shifts = report_operations([layer.grid for layer in self.layers], frame or WGS84, workspace)
        return "; ".join([self.datum, *shifts])

    def with_chunks(self, coords: Iterable[Coord], workspace: Workspace) -> "Mosaic":
        """Give a chunked record those of `coords` that it lacks, at its default height."""
        if not isinstance(self.document, ChunkedDocument) or self._origin is None:
            return self
        document, (path, settings) = add_chunks(self.document, coords), self._origin
        sheets = adjusted(document_sheets(document, path, workspace), settings)
        return _of_document(document, sheets, path, settings, workspace)


class _Kind(NamedTuple):
    """What the sheets of one layer have in common."""

    transform: GeoTransform
    priority: float
    blend: float
    max_error: float | None
    tile_cells: int | None
    survey: Survey | None


def open_mosaic(
    groups: Sequence[SourceGroup],
    workspace: Workspace,
    open_asset: OpenAsset | None = None,
    output: Datum | None = None,
) -> Mosaic:
    """Open and prepare all the sources. Their patterns and paths must be absolute.

    `open_asset` gives the grid of a source that is an asset's folder or a recipe, with its steps applied.
    `output` is what the tiles' heights must be measured from, if they are on the globe.
    """
    guard = Guard(workspace.inputs)
    opened = [open_group(settings, guard, workspace, open_asset) for settings in groups]
    if len(opened) == 1 and (only := opened[0]).document is not None:
        return _of_document(only.document, only.sheets, only.paths[0], only.settings, workspace)
    sheets = [sheet for group in opened for sheet in group.sheets]
    if not sheets:
        raise InputError(f"{opened[0].paths[0]}: has no ground")
    _refuse_mixed_crs(sheets)
    origins = [origin for group in opened for origin in group.origins]
    vertical = common_vertical([origin.vertical for origin in origins], output)
    opened = [_converted(group, vertical) for group in opened]
    layers: list[MosaicLayer] = []
    for kind, stack in _stacks(opened, workspace):  # From the bottom up, since a blend needs what is beneath.
        grid, name = _grid(stack, kind, None, workspace), _name(stack)
        _note_voids(grid, name, workspace)
        fade = Fade.of(grid, kind.blend, is_survey=bool(kind.survey)) if kind.blend and layers else None
        if fade:
            grid = _grid(blended(grid, [layer.grid for layer in layers], fade, name), kind, fade, workspace)
        layers.insert(0, MosaicLayer(grid, kind.max_error, kind.tile_cells, name, stack, fade))
    output = output or ("ellipsoid" if vertical.is_ellipsoidal else "sea-level")
    datum = "; ".join(describe_heights(sheets, origins, output)) or _GAME_DATUM
    first = _plain(sheets[0].transform).crs
    crs = next(layer.grid.transform.crs for layer in layers if _plain(layer.grid.transform).crs == first)
    return Mosaic(layers, crs, None, datum, vertical)


def _grid(stack: Stack, kind: _Kind, fade: Fade | None, workspace: Workspace) -> PagedGrid:
    return SurveyGrid(stack, kind.survey, fade, workspace) if kind.survey else PagedGrid(stack, workspace)


def _converted(group: Group, wanted: Vertical) -> Group:
    pairs = zip(group.sheets, group.origins, strict=True)
    return group._replace(sheets=[converted(sheet, origin.vertical, wanted) for sheet, origin in pairs])


def open_mask(path: Path, workspace: Workspace, crs: str | None) -> Grid:
    """A raster that classifies the ground, such as a map of water. `crs` is the terrain's."""
    sheets = open_as_stored(path, Guard(workspace.inputs), workspace, crs)
    if len({sheet.transform for sheet in sheets}) != 1:
        raise InputError(f"{path}: is not one grid, so it cannot be a mask")
    return PagedGrid(Stack(sheets[0].transform, sheets), workspace)


def _note_voids(grid: PagedGrid, name: str, workspace: Workspace) -> None:
    if grid.filled or grid.unfilled:
        workspace.note(
            f"{name}: of its samples with no data, {grid.filled:,} are filled, and {grid.unfilled:,} are "
            f"outside the data: in voids that are open to the border or over {MAX_VOID} across"
        )


def _of_document(
    document: Document, sheets: list[Sheet], path: Path, settings: SourceGroup, workspace: Workspace
) -> Mosaic:
    grid = PagedGrid(Stack(offset_transform(transform_of(document), settings), sheets), workspace)
    layers = [MosaicLayer(grid, settings.max_error, settings.tile_cells, path.name)]
    return Mosaic(layers, None, document, _GAME_DATUM, _origin=(path, settings))


def _refuse_mixed_crs(sheets: list[Sheet]) -> None:
    example = {sheet.transform.crs is None: sheet.name for sheet in reversed(sheets)}
    if len(example) == 2:
        raise InputError(
            f"{example[False]} is georeferenced and {example[True]} is not, so they cannot be one terrain; "
            "give the second a `crs` in its [[source]], or leave it out"
        )


def _stacks(groups: list[Group], workspace: Workspace) -> list[tuple[_Kind, Stack]]:
    """The sheets of each layer, starting with the layer that loses to all others."""
    numbers = [number for number, group in enumerate(groups) for _ in group.sheets]
    plain = [sheet._replace(transform=_plain(sheet.transform)) for group in groups for sheet in group.sheets]
    aligned = iter(align([sheet for sheet in plain if not survey_of(sheet)]))
    sheets = pin_operations([sheet if survey_of(sheet) else next(aligned) for sheet in plain])
    members: dict[_Kind, list[Sheet]] = defaultdict(list)
    latest: dict[_Kind, int] = {}
    same_ground: dict[tuple[_Kind, int, Window], list[Sheet]] = defaultdict(list)
    for number, sheet in sorted(zip(numbers, sheets, strict=True), key=_precedence):
        settings = groups[number].settings
        kind = _Kind(
            sheet.transform,
            settings.priority,
            settings.blend,
            settings.max_error,
            settings.tile_cells,
            survey_of(sheet),
        )
        same_ground[kind, number, sheet.window].append(sheet)
        latest[kind] = number
    by_file: dict[_Kind, dict[tuple[int, str], list[Sheet]]] = defaultdict(dict)
    for (kind, number, _), twins in same_ground.items():
        _warn_of_same_ground(twins, workspace)
        # Of rasters, the losers may be masks, which must not show through the winner's voids.
        for sheet in twins[-1:] if twins[-1].fills else twins:
            members[kind].append(sheet)
            by_file[kind].setdefault((number, sheet.name), []).append(sheet)
    stacks = {kind: Stack(kind.transform, sheets) for kind, sheets in members.items()}

    def rank(kind: _Kind) -> tuple[object, ...]:
        transform, extent = kind.transform, stacks[kind].extent
        fine, coarse = sorted(float(f"{metres:.4g}") for metres in metres_between(transform, extent))
        return kind.priority, -coarse, latest[kind], -fine, repr(transform), -math.prod(extent.shape)

    lowest, *others = sorted(stacks, key=rank)
    bottom = [stacks[lowest]]
    if lowest.blend and lowest.transform.crs is None:  # With nothing beneath, they blend into one another.
        bottom = [Stack(lowest.transform, some) for some in by_file[lowest].values()]
    return [(lowest, stack) for stack in bottom] + [(kind, stacks[kind]) for kind in others]


def _plain(transform: GeoTransform) -> GeoTransform:
    """Without the operation that was pinned to it, if it comes from another asset."""
    crs = transform.crs and unpinned(transform.crs)
    return transform if crs == transform.crs else replace(transform, crs=crs)


def _precedence(numbered: tuple[int, Sheet]) -> tuple[object, ...]:
    """Puts the winner last: the later group, the smaller sheet, what is no mask, the wider type, the name."""
    number, sheet = numbered
    name = f"{os.path.basename(sheet.name)}\0{sheet.name}\0".encode(errors="surrogatepass").translate(
        _REVERSED
    )
    return number, -math.prod(sheet.window.shape), sheet.window, not sheet.is_mask, sheet.sample_bytes, name


def _warn_of_same_ground(sheets: list[Sheet], workspace: Workspace) -> None:
    winner = sheets[-1]
    if losers := [one for one in sheets if one.key != winner.key and one.name != winner.name]:
        fate = "alone is used," if winner.fills else "wins"
        if losers[-1].is_mask and not winner.is_mask:
            cause = "values from 0 to 1 look like a mask"
        elif winner.sample_bytes > losers[-1].sample_bytes:
            cause = "its samples have more bits"
        else:
            cause = "its name sorts first"
        workspace.warn(
            f"{winner.name} covers just the same ground as {' and '.join(one.name for one in losers)}, and "
            f"{fate} because {cause}; "
            "`exclude` one, or give each a [[source]] and a `priority` to use both"
        )


def _name(stack: Stack) -> str:
    first, *others = sorted({os.path.basename(sheet.name) for sheet in stack.sheets})
    return f"{first} and {len(others):,} more" if others else first
