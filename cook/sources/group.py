"""Open one `[[source]]` group: find its files, and make sheets of them with its settings applied."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.assets import document_sheets, grid_sheets, read_document
from cook.sources.crs import WGS84
from cook.sources.datum import Geoid, describe_datum, sea_level_warning, with_datum
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.offline import Guard
from cook.sources.rasters import open_as_stored, open_rasters
from cook.sources.selection import select
from cook.sources.settings import SourceGroup
from cook.sources.sheet import Sheet
from cook.workspace import Workspace
from formats.terrain_json import Document

OpenAsset = Callable[[Path], Grid]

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
    datum: str | None  # None for a game's.
    geoid: Geoid | None
    globe_warning: str | None  # Given only if it is cooked on the globe.


def open_group(
    settings: SourceGroup, guard: Guard, workspace: Workspace, open_asset: OpenAsset | None
) -> Group:
    if settings.samples:
        return _level_group(settings, settings.samples, workspace)
    members = select(settings, workspace)
    paths = [member.path for member in members]
    sheets: list[Sheet] = []
    rasters, document = [], None
    for member, path in zip(members, paths, strict=True):
        if (suffix := path.suffix.lower()) == ".toml" or os.path.isdir(path):
            if open_asset is None:
                raise InputError(f"{path}: is an asset, which cannot be a source here; name its terrain.json")
            sheets += grid_sheets(open_asset(path), path)
        elif suffix == ".json":
            document = read_document(path, workspace)
            sheets += document_sheets(document, path, workspace)
        else:
            rasters.append(member)
    vertical, applied = None, set[str]()
    if rasters:
        more, vertical, applied = open_rasters(rasters, settings, guard, workspace)
        sheets += more
    for key in sorted(settings.model_dump(exclude_defaults=True).keys() - applied - _FOR_ANY_SOURCE):
        workspace.warn(f"{paths[0]}: `{key}` in [[source]] does not apply to such a file, and is ignored")

    geoid = Geoid(grid, open_as_stored(grid, guard, workspace, WGS84)) if (grid := settings.geoid) else None
    if geoid and vertical and "ellipsoidal" in vertical:
        workspace.warn(f"{paths[0]}: states that its heights are ellipsoidal already, yet a `geoid` is added")
    datum = describe_datum(settings, vertical) if any(sheet.transform.crs for sheet in sheets) else None
    warning = sea_level_warning(paths[0], settings, vertical)
    only = document if len(paths) == 1 else None
    return Group(settings, paths, adjusted(sheets, settings, geoid), only, datum, geoid, warning)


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
    return Group(settings, [Path(name)], adjusted([sheet], settings), None, None, None, None)


def adjusted(sheets: list[Sheet], settings: SourceGroup, geoid: Geoid | None = None) -> list[Sheet]:
    """The sheets with the settings that apply to every kind of source."""
    return [
        with_datum(sheet._replace(transform=offset_transform(sheet.transform, settings)), settings, geoid)
        for sheet in sheets
    ]


def offset_transform(transform: GeoTransform, settings: SourceGroup) -> GeoTransform:
    if settings.offset is None:
        return transform
    return replace(
        transform, origin=(transform.origin[0] + settings.offset[0], transform.origin[1] + settings.offset[1])
    )
