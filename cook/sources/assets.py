"""Sheets from assets: a `terrain.json` as it is, or any asset's grid with its recipe applied."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Floats, narrowed
from cook.errors import InputError, reading
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.pages import moved
from cook.sources.sheet import HeightReader, Sheet
from cook.workspace import Workspace, digest
from formats import terrain_json
from formats.heights_file import HeightsFile
from formats.terrain_json import ChunkedDocument, Coord, Document, GridDocument
from formats.text import check_size

_SLOW_BYTES = 1 << 20
_UPRIGHT = 1e-6  # Radians of tilt that are taken as rounding.
_SQUARE = 1e-4  # Radians by which a quarter turn may be off, as when it is typed to four digits.


@dataclass(frozen=True)
class _DocumentHeights:
    """The heights of a document, in memory or in a file beside it."""

    heights: Floats | HeightsFile
    origin_y: float = 0.0

    def read(self, window: Window) -> Floats:
        if isinstance(self.heights, HeightsFile):
            with reading(self.heights.path):
                heights = self.heights.read(*window)
        else:
            heights = self.heights[window.top : window.bottom, window.left : window.right]
        return heights + self.origin_y if self.origin_y else heights


def read_document(path: Path, workspace: Workspace) -> Document:
    """Decode a terrain.json. The heights of a large grid are slow to parse, so they are kept in the store."""
    with reading(path):
        check_size(size := path.stat().st_size)
        key = f"document-{workspace.inputs.hash(path)}"
        if size >= _SLOW_BYTES and (kept := workspace.store.get(key)):
            return GridDocument(json.loads(kept["fields"].tobytes()), kept["heights"].astype(float))
        document = terrain_json.decode(path.read_bytes())
    if size >= _SLOW_BYTES and isinstance(document, GridDocument) and not isinstance(document.heights, str):
        fields = np.frombuffer(json.dumps(document.fields).encode(), np.uint8)
        workspace.store.put(key, {"fields": fields, "heights": narrowed(document.heights)})
    return document


def transform_of(document: Document) -> GeoTransform:
    """The geotransform for a grid's rows and columns, or for a chunked record's global sample indices."""
    across, down = document.spacing
    return GeoTransform((0.0, 0.0), (across, 0.0), (0.0, down))


def document_sheets(document: Document, path: Path, workspace: Workspace) -> list[Sheet]:
    """A sheet for a grid, or one for each chunk."""
    name, transform = str(path), transform_of(document)
    if isinstance(document, ChunkedDocument):
        return chunk_sheets(document, name)
    if isinstance(document.heights, str):
        beside = path.parent / document.heights
        key = workspace.inputs.hash(beside)
        with reading(beside):
            stored = _DocumentHeights(HeightsFile(beside, document.width, document.depth), document.origin_y)
    else:
        key, stored = digest(document.heights), _DocumentHeights(document.heights, document.origin_y)
    window = Window(0, document.depth, 0, document.width)
    return [Sheet(name, digest(key, window, document.origin_y), transform, window, stored)]


def chunk_sheets(record: ChunkedDocument, name: str) -> list[Sheet]:
    whole = Window(0, record.chunk_samples[1], 0, record.chunk_samples[0])
    transform, (rows, columns) = transform_of(record), whole.shape
    return [
        Sheet(name, digest(heights), transform, whole, _DocumentHeights(heights)).on(
            transform, z * (rows - 1), x * (columns - 1)
        )
        for (x, z), heights in sorted(record.chunks.items())
    ]


def grid_sheets(grid: Grid, path: Path) -> list[Sheet]:
    """A sheet for each patch of another asset's grid."""
    if not (patches := grid.patches(grid.extent)):
        raise InputError(f"{path}: has no ground")
    return [Sheet(str(path), grid.digest(patch), grid.transform, patch, grid) for patch in patches]


@dataclass(frozen=True)
class RaisedGrid:
    grid: HeightReader
    metres: float

    def read(self, window: Window) -> Floats:
        return self.grid.read(window) + self.metres


def posed(sheets: list[Sheet], transform: dict[str, Any], path: Path) -> list[Sheet]:
    """An asset's sheets, where its `transform` puts them. Heights can be turned only about the vertical."""
    east, up, south = transform.get("position") or (0, 0, 0)
    w, x, y, z = rotation = transform.get("rotation") or (1, 0, 0, 0)
    if math.hypot(x, z) > _UPRIGHT * math.hypot(w, y):
        raise InputError(
            f"{path}: its rotation {list(rotation)} tilts it, and a source can only be turned about y; "
            "set another with `cook set --rotation`, or give its [[source]] an `offset`, which replaces both"
        )
    angle = 2 * math.atan2(y, w)
    cos, sin = math.cos(angle), math.sin(angle)
    if min(abs(cos), abs(sin)) < _SQUARE:
        cos, sin = round(cos), round(sin)

    def turned(vector: tuple[float, float]) -> tuple[float, float]:
        return vector[0] * cos + vector[1] * sin + 0.0, vector[1] * cos - vector[0] * sin + 0.0

    own = sheets[0].transform
    origin = turned(own.origin)[0] + east, turned(own.origin)[1] + south
    placed = replace(own, origin=origin, across=turned(own.across), down=turned(own.down))
    sheets = [sheet._replace(transform=placed) for sheet in sheets]
    if not up:
        return sheets
    return [one._replace(key=digest(one.key, up), samples=RaisedGrid(one.samples, up)) for one in sheets]


def add_chunks(document: ChunkedDocument, coords: Iterable[Coord]) -> ChunkedDocument:
    """A copy with the missing chunks added: at the default height, except on borders with old ones."""
    chunks = dict(document.chunks)
    for x, z in sorted({(int(x), int(z)) for x, z in coords} - chunks.keys()):
        window = chunk_window(document, (x, z))
        chunks[x, z] = np.full(window.shape, document.default_height)
        for near in document.chunks.keys() & product((x - 1, x, x + 1), (z - 1, z, z + 1)):
            theirs = chunk_window(document, near)
            border = window.clipped(theirs)
            chunks[x, z][border.within(window)] = document.chunks[near][border.within(theirs)]
    return replace(document, chunks=chunks)


def chunk_window(document: ChunkedDocument, coord: Coord) -> Window:
    across, down = document.chunk_samples
    return moved(Window(0, down, 0, across), coord[1] * (down - 1), coord[0] * (across - 1))
