"""Open one `[[source]]` group: find its files, and make sheets of them with its settings applied."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.archives import Member
from cook.sources.assets import document_sheets, grid_sheets, posed, read_document
from cook.sources.crs import ELLIPSOIDAL, WGS84, unpinned
from cook.sources.datum import Origin, Vertical, is_on_earth, name_of, with_datum
from cook.sources.datum_shift import area_of
from cook.sources.geoid import EGM96, EGM96_FILE, Geoid, installed_geoid
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.offline import Guard
from cook.sources.rasters import Opened, open_as_stored, open_rasters
from cook.sources.selection import select
from cook.sources.settings import SourceGroup
from cook.sources.sheet import Sheet
from cook.sources.surveys.kinds import TABLES, is_survey
from cook.sources.surveys.survey import survey_of
from cook.workspace import Workspace, digest
from formats import xyz
from formats.terrain_json import Document

OpenAsset = Callable[[Path], tuple[Grid, Vertical, dict[str, Any]]]  # The last is its `transform`.

_FOR_ANY_SOURCE = {
    "files", "exclude", "max_error", "tile_cells", "priority", "blend", "offset", "height_scale",
    "height_offset",
    "geoid",
}  # fmt: skip
_FOR_LEVEL_GROUND = _FOR_ANY_SOURCE - {"exclude", "geoid"} | {"samples", "size", "spacing"}


class Group(NamedTuple):
    settings: SourceGroup
    paths: list[Path]
    sheets: list[Sheet]
    document: Document | None  # If its one file is a terrain.json.
    origins: list[Origin]  # Of each sheet's heights.


def open_group(
    settings: SourceGroup, guard: Guard, workspace: Workspace, open_asset: OpenAsset | None
) -> Group:
    if settings.samples:
        return _level_group(settings, settings.samples, workspace)
    members = select(settings, workspace)
    paths = [member.path for member in members]
    sheets: list[Sheet] = []
    rasters, surveys, document = [], [], None
    of_assets: dict[str, Vertical] = {}
    for member, path in zip(members, paths, strict=True):
        if (suffix := path.suffix.lower()) == ".toml" or os.path.isdir(path):
            if open_asset is None:
                raise InputError(f"{path}: is an asset, which cannot be a source here; name its terrain.json")
            grid, of_assets[str(path)], transform = open_asset(path)
            own = grid_sheets(grid, path)
            sheets += posed(own, transform, path) if transform and settings.offset is None else own
        elif is_survey(member):
            surveys.append(member)
        elif suffix == ".json":
            document = read_document(path, workspace)
            sheets += document_sheets(document, path, workspace)
        else:
            rasters.append(member)
    more, applied = _open_files(rasters, surveys, settings, guard, workspace)
    sheets += more
    for key in sorted(settings.model_dump(exclude_defaults=True).keys() - applied - _FOR_ANY_SOURCE):
        workspace.warn(f"{paths[0]}: `{key}` in [[source]] does not apply to such a file, and is ignored")

    geoid = _open_geoid(settings.geoid, guard, workspace) if isinstance(settings.geoid, Path) else None
    sheets = adjusted(sheets, settings, geoid)
    alike = defaultdict(list)
    for sheet in sheets:
        alike[_kind(sheet, of_assets)].append(sheet)
    origins = {
        kind: _origin(some, of_assets.get(some[0].name), settings, geoid, guard, workspace)
        for kind, some in alike.items()
    }
    only = document if len(paths) == 1 else None
    return Group(settings, paths, sheets, only, [origins[_kind(sheet, of_assets)] for sheet in sheets])


def _open_files(
    others: list[Member], surveys: list[Member], settings: SourceGroup, guard: Guard, workspace: Workspace
) -> Opened:
    """Tables are grids, unless one of them is scattered or they come with a survey."""
    tables = [member for member in others if member.suffix in TABLES]
    is_scattered = (
        f"scattered-{digest([workspace.inputs.hash(table.path) for table in tables], settings.variable)}"
    )
    if not (surveys or (tables and is_scattered in workspace.store)):
        try:
            return open_rasters(others, settings, guard, workspace) if others else Opened([], set())
        except xyz.Scattered:
            tables = tables or others
            workspace.store.put(is_scattered, {})

    from cook.sources.surveys.opening import open_surveys

    sheets, applied = open_surveys(surveys, tables, settings, workspace)
    if rasters := [member for member in others if member not in tables]:
        more = _open_files(rasters, [], settings, guard, workspace)
        return Opened(sheets + more.sheets, applied | more.applied)
    return Opened(sheets, applied)


def _kind(sheet: Sheet, of_assets: dict[str, Vertical]) -> tuple[object, ...]:
    return sheet.transform.crs, sheet.vertical, of_assets.get(sheet.name)


def _origin(
    sheets: list[Sheet], of_asset: Vertical | None, settings: SourceGroup, named: Geoid | None,
    guard: Guard, workspace: Workspace,
) -> Origin:  # fmt: skip
    """What the heights of sheets that state the same are measured from, with the group's settings applied."""
    first, stated = sheets[0], sheets[0].vertical
    is_ellipsoidal = of_asset.is_ellipsoidal if of_asset else stated == ELLIPSOIDAL
    text = "ellipsoidal" if is_ellipsoidal else name_of(stated) if stated else "taken as above sea level"
    offset = f", plus {settings.height_offset:g} m" if settings.height_offset else ""
    if not is_on_earth(first):
        return Origin(Vertical(), "")
    if named:
        if is_ellipsoidal:
            workspace.warn(
                f"{first.name}: states that its heights are ellipsoidal already, yet a `geoid` is added"
            )
        return Origin(Vertical(named, is_ellipsoidal=True, is_named=True), text + offset)
    if settings.geoid == "none":
        return Origin(Vertical(EGM96, is_ellipsoidal=True), f'ellipsoidal (geoid = "none"){offset}')
    if "height_offset" in settings.model_fields_set or of_asset == Vertical():
        return Origin(Vertical(), f"as stored{offset}, with no geoid, since a `height_offset` is given")
    if of_asset:
        return Origin(of_asset, "above sea level" if of_asset.is_named else text)
    geoid = EGM96
    if stated and not is_ellipsoidal and "EGM96" not in text:
        area = area_of((sheet.transform, sheet.window) for sheet in sheets)
        if path := installed_geoid(unpinned(first.transform.crs or ""), stated, area, workspace.inputs):
            geoid = _open_geoid(path, guard, workspace).worldwide()
    return Origin(Vertical(geoid, is_ellipsoidal), text)


def _open_geoid(path: Path, guard: Guard, workspace: Workspace) -> Geoid:
    return EGM96 if path == EGM96_FILE else Geoid(path, open_as_stored(path, guard, workspace, WGS84))


class _Level:
    def read(self, window: Window) -> Floats:
        return np.zeros(window.shape)


def _level_group(settings: SourceGroup, samples: tuple[int, int], workspace: Workspace) -> Group:
    """Ground at a height of 0, in a game's coordinates, that needs no file."""
    name, (width, depth) = "level ground", samples
    for key in sorted(settings.model_dump(exclude_defaults=True).keys() - _FOR_LEVEL_GROUND):
        workspace.warn(f"`{key}` in [[source]] does not apply to `samples`, and is ignored")
    size = settings.size
    across, down = (size[0] / (width - 1), size[1] / (depth - 1)) if size else settings.spacing or (1.0, 1.0)
    transform = GeoTransform((0.0, 0.0), (across, 0.0), (0.0, down))
    sheet = Sheet(name, f"level {samples}", transform, Window(0, depth, 0, width), _Level())
    return Group(settings, [Path(name)], adjusted([sheet], settings), None, [Origin(Vertical(), "")])


def adjusted(sheets: list[Sheet], settings: SourceGroup, geoid: Geoid | None = None) -> list[Sheet]:
    """The sheets with the settings for every kind of source. A survey is moved and scaled already."""
    unscaled = settings.model_copy(update={"height_scale": None})
    return [
        with_datum(sheet, unscaled, geoid)
        if survey_of(sheet)
        else with_datum(
            sheet._replace(transform=offset_transform(sheet.transform, settings)), settings, geoid
        )
        for sheet in sheets
    ]


def offset_transform(transform: GeoTransform, settings: SourceGroup) -> GeoTransform:
    if settings.offset is None:
        return transform
    return replace(
        transform, origin=(transform.origin[0] + settings.offset[0], transform.origin[1] + settings.offset[1])
    )
