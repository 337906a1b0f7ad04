"""`terrain.json`: a grid of heights, or a record of chunks.

A document is its heights as arrays, with NaN for null, and `fields`: all the rest of the JSON as it was
written, so that keys we do not know survive a rewrite. Making a document checks it, and so does
`dataclasses.replace`. Heights are stored as written: `origin_y` is not added.
"""

import contextlib
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from formats import terrain_legacy
from formats.errors import FormatError
from formats.fields import Fields, Whole, length
from formats.terrain_legacy import KIND
from formats.text import as_list, as_object, check_size, expected, is_number, parse_json, show

Heights = NDArray[np.float64]
Coord = tuple[int, int]  # x, z

MAX_SIDE = 1 << 20  # Samples across a grid.
MAX_CHUNK_SIDE = 4097
MAX_COORD = 1 << 24
SPACINGS = (1e-6, 1e7)  # Metres between samples.
HEIGHTS_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather", ".ipc")

LARGE_BYTES, SLICE_BYTES = 1 << 20, 1 << 18
_HEIGHTS_LIST = re.compile(rb'"heights"\s*:\s*\[')
_IN_NUMBERS = b"0123456789.eE+-, \t\r\nnull"

_Positive = Annotated[float, Field(gt=0)]


class _TransformFields(Fields):
    position: list[float] = Field([0, 0, 0], min_length=3, max_length=3)
    rotation: list[float] = Field([1, 0, 0, 0], min_length=4, max_length=4)


class _AppearanceFields(Fields):
    opacity: float = Field(1, ge=0, le=1)


class _PhysicsFields(Fields):
    enabled: Annotated[bool, BeforeValidator(lambda flag: bool(flag) if flag in (0, 1) else flag)] = True


class _PropertyFields(Fields):
    version: float = 1
    name: str = ""
    material: str = ""
    transform: _TransformFields | None = None
    appearance: _AppearanceFields | None = None
    physics: _PhysicsFields | None = None


class _GridFields(Fields):
    width: Whole = Field(ge=2, le=MAX_SIDE)
    depth: Whole = Field(ge=2, le=MAX_SIDE)
    sizeX: _Positive | None = None
    sizeZ: _Positive | None = None
    originY: float = 0.0


class _DomainFields(Fields):
    spacing: Annotated[list[_Positive], length(2)] = Field([1.0, 1.0], alias="sample-spacing")
    samples: Annotated[list[Annotated[Whole, Field(ge=2, le=MAX_CHUNK_SIDE)]], length(2)] = Field(
        [33, 33], alias="chunk-samples"
    )
    height: float = Field(0.0, alias="default-height")


class _ChunkFields(Fields):
    coord: Annotated[list[Annotated[Whole, Field(ge=-MAX_COORD, le=MAX_COORD)]], length(2)]


@dataclass(frozen=True, eq=False)
class _TerrainDocument:
    fields: dict[str, Any]

    @property
    def name(self) -> str | None:
        return self.fields.get("name")

    @property
    def properties(self) -> dict[str, Any]:
        """What passes through to a tileset: those it has of material, transform, appearance and physics."""
        keys = ("material", "transform", "appearance", "physics")
        return {key: self.fields[key] for key in keys if self.fields.get(key) is not None}


@dataclass(frozen=True, eq=False)
class GridDocument(_TerrainDocument):
    heights: Heights | str  # [depth, width], or the name of a file beside this one: see `heights_file`.

    def __post_init__(self) -> None:
        _check_spacing(self.spacing, "sizeX and sizeZ")
        _check_properties(self.fields)
        if isinstance(self.heights, str):
            _check_file_name(self.heights)
        else:
            _check_heights(self.heights, (self.depth, self.width), "heights")

    @property
    def width(self) -> int:
        return _GridFields.read(self.fields).width

    @property
    def depth(self) -> int:
        return _GridFields.read(self.fields).depth

    @property
    def spacing(self) -> tuple[float, float]:
        """Metres between samples along x and along z."""
        grid = _GridFields.read(self.fields)
        across, down = grid.width - 1, grid.depth - 1
        return (grid.sizeX or across) / across, (grid.sizeZ or down) / down

    @property
    def origin_y(self) -> float:
        return _GridFields.read(self.fields).originY


@dataclass(frozen=True, eq=False)
class ChunkedDocument(_TerrainDocument):
    """Chunk (x, z) starts at the global sample (x, z) * (`chunk_samples` − 1): neighbours share a border."""

    chunks: dict[Coord, Heights]  # Each [along z, along x].
    chunk_fields: dict[Coord, dict[str, Any]] = field(default_factory=dict)  # Chunks' unknown keys.

    def __post_init__(self) -> None:
        _check_spacing(self.spacing, "sample-spacing")
        _check_properties(self.fields)
        shape = self.chunk_samples[::-1]
        for coord, heights in self.chunks.items():
            _check_heights(heights, shape, f"chunk {list(coord)}")
        _check_borders(self.chunks)

    @property
    def spacing(self) -> tuple[float, float]:
        """Metres between samples along x and along z."""
        x, z = _domain(self.fields).spacing
        return x, z

    @property
    def chunk_samples(self) -> tuple[int, int]:
        """Samples across a chunk, along x and along z."""
        x, z = _domain(self.fields).samples
        return x, z

    @property
    def default_height(self) -> float:
        return _domain(self.fields).height


Document = GridDocument | ChunkedDocument


def decode(data: bytes, pick: str | None = None) -> Document:
    """Read either shape. The older shape is upgraded; `pick` is a name or id among a world file's records."""
    if pick is None and len(data) >= LARGE_BYTES and (document := _decode_large_grid(data)):
        return document
    record = terrain_legacy.choose(as_object(parse_json(data), "the file"), pick)
    _check_version(record)  # First, since another version may have other keys.
    if "heights" in record or not record.keys() & {"chunks", "kind", "domain", "options"}:
        return _decode_grid(record)
    return _decode_chunked(terrain_legacy.upgrade(record))


def _decode_large_grid(data: bytes) -> GridDocument | None:
    """A valid grid in UTF-8; None for anything else.

    The heights are parsed a slice at a time, which halves the time and the memory of parsing the whole.
    """
    check_size(len(data))
    if not (found := _HEIGHTS_LIST.search(data)) or (end := data.find(b"]", found.end())) < 0:
        return None
    stand_in = uuid.uuid4().hex  # It shows that this list is the grid's own, and not some nested one.
    with contextlib.suppress(FormatError, ValueError, OverflowError):
        record = parse_json(data[: found.end() - 1] + f'"{stand_in}"'.encode() + data[end + 1 :])
        if isinstance(record, dict) and record.pop("heights", None) == stand_in:
            grid, heights = _GridFields.read(record), np.concatenate([*_slices(data, found.end(), end)])
            return GridDocument(record, heights.reshape(grid.depth, grid.width))
    return None


def _slices(data: bytes, start: int, end: int) -> Iterator[Heights]:
    """The numbers and nulls of a JSON list, between its brackets. Anything else is a ValueError."""
    while start <= end:
        comma = data.find(b",", start + SLICE_BYTES, end)
        text = data[start : end if comma < 0 else comma]
        if text.translate(None, _IN_NUMBERS) or not (values := from_json(b"[%b]" % text)):
            raise ValueError("not a list of numbers")
        yield np.array(values, np.float64)
        start += len(text) + 1


def _decode_grid(record: dict[str, Any]) -> GridDocument:
    if not record.keys() & {"width", "depth", "heights"}:
        raise FormatError('is no terrain: expected "width", "depth" and "heights", or "chunks"')
    grid = _GridFields.read(record)
    shape = grid.depth, grid.width
    heights = record.pop("heights", None)
    return GridDocument(record, heights if isinstance(heights, str) else _to_array(heights, shape, "heights"))


def _decode_chunked(record: dict[str, Any]) -> ChunkedDocument:
    if record.get("kind") not in (None, KIND):
        raise expected(show(KIND), record["kind"], "kind")
    samples = _domain(record).samples
    chunks: dict[Coord, Heights] = {}
    chunk_fields = {}
    for index, chunk in enumerate(as_list(record.pop("chunks", None), "chunks")):
        x, z = _ChunkFields.read(chunk, f"chunks[{index}]").coord
        del chunk["coord"]
        if (x, z) in chunks:
            raise FormatError(f"chunks[{index}]: chunk {[x, z]} is given twice; keep one")
        if (size := chunk.pop("size", None)) not in (None, samples):
            raise expected(f"chunk-samples, {samples}", size, f"chunk {[x, z]}: size")
        chunks[x, z] = _to_array(
            chunk.pop("heights", None), (samples[1], samples[0]), f"chunk {[x, z]}: heights"
        )
        if chunk:
            chunk_fields[x, z] = chunk
    return ChunkedDocument(record, chunks, chunk_fields)


def _to_array(values: object, shape: tuple[int, int], where: str) -> Heights:
    rows, columns = shape
    wanted = f"{columns:,} × {rows:,} = {rows * columns:,} numbers"
    if not isinstance(values, list):
        raise expected(f"a list of {wanted}", values, where)
    if values and isinstance(values[0], list):
        raise FormatError(f"{where}: expected one flat list of {wanted}, found lists; join the rows")
    if len(values) != rows * columns:
        raise FormatError(f"{where}: expected {wanted}, found {len(values):,}")
    if set(map(type, values)) <= {float, int, type(None)}:
        with contextlib.suppress(OverflowError):
            heights = np.array(values, dtype=np.float64).reshape(shape)
            if not np.isinf(heights).any():
                return heights
    index = next(i for i, value in enumerate(values) if value is not None and not is_number(value))
    where += f"[{index}] (row {index // columns}, column {index % columns})"
    raise expected("a finite number or null", values[index], where)


def _domain(fields: dict[str, Any]) -> _DomainFields:
    return _DomainFields.read({} if fields.get("domain") is None else fields["domain"], "domain")


def _check_version(fields: dict[str, Any]) -> None:
    if _PropertyFields.read({"version": fields.get("version")}).version != 1:
        raise FormatError(f"version: {show(fields['version'])} is unknown; this program reads version 1")


def _check_properties(fields: dict[str, Any]) -> None:
    _check_version(fields)
    if (transform := _PropertyFields.read(fields).transform) and not any(transform.rotation):
        raise expected(
            "a quaternion w, x, y, z that is not all zero", transform.rotation, "transform.rotation"
        )
    try:
        json.dumps(fields, allow_nan=False)
    except ValueError:
        raise FormatError("holds a number too large for a 64-bit float") from None


def _check_spacing(spacing: tuple[float, float], where: str) -> None:
    low, high = SPACINGS
    for metres in spacing:
        if not low <= metres <= high:
            raise FormatError(f"{where}: samples lie {metres:g} m apart; the limits are {low:g} and {high:g}")


def _check_file_name(name: str) -> None:
    if set(name) & set("/\\:") or not name.isprintable() or not name.lower().endswith(HEIGHTS_SUFFIXES):
        raise expected(
            "numbers, or the name of a .parquet or .arrow file in the same folder", name, "heights"
        )


def _check_heights(heights: Heights, shape: tuple[int, ...], where: str) -> None:
    if heights.shape != shape:
        raise FormatError(f"{where}: expected an array of shape {shape}, found {heights.shape}")
    if np.isinf(heights).any():
        raise FormatError(f"{where}: a height is infinite")


def _check_borders(chunks: dict[Coord, Heights]) -> None:
    first, last, every = slice(0, 1), slice(-1, None), slice(None)
    # By a neighbour's offset along one axis: which of our samples it shares, and which of its own those are.
    shared = {1: (last, first), 0: (every, every), -1: (first, last)}
    for (x, z), heights in chunks.items():
        for dx, dz in ((1, 0), (0, 1), (1, 1), (-1, 1)):
            if (other := chunks.get((x + dx, z + dz))) is None:
                continue
            ours, theirs = heights[shared[dz][0], shared[dx][0]], other[shared[dz][1], shared[dx][1]]
            unlike = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
            if unlike.any():
                row, column = np.argwhere(unlike)[0].tolist()
                sample = (
                    (x + max(dx, 0)) * (heights.shape[1] - 1) + column,
                    (z + dz) * (heights.shape[0] - 1) + row,
                )
                raise FormatError(
                    f"chunks {[x, z]} and {[x + dx, z + dz]} disagree on their border: sample {sample} is "
                    f"{_numbers([ours[row, column].item()])} in one and "
                    f"{_numbers([theirs[row, column].item()])} in the other; make them equal"
                )


def encode(document: Document) -> bytes:
    """A field a line, then a row of heights a line, in the fewest digits that give the same bits."""
    members = [f"  {_json(key)}: {_json(value)}" for key, value in document.fields.items()]
    if isinstance(document, ChunkedDocument):
        chunks = ",\n".join(_encode_chunk(document, coord) for coord in document.chunks)
        members.append(f'  "chunks": [\n{chunks}\n  ]' if chunks else '  "chunks": []')
    elif isinstance(document.heights, str):
        members.append(f'  "heights": {_json(document.heights)}')
    else:
        members.append(f'  "heights": {_rows(document.heights, "  ")}')
    return ("{\n" + ",\n".join(members) + "\n}\n").encode(errors="backslashreplace")


def _encode_chunk(document: ChunkedDocument, coord: Coord) -> str:
    fields = {"coord": [int(n) for n in coord], **document.chunk_fields.get(coord, {})}
    return f'    {_json(fields)[:-1]}, "heights": {_rows(document.chunks[coord], "    ")}}}'


def _rows(heights: Heights, indent: str) -> str:
    rows = ",\n".join(f"{indent}  {_numbers(row.tolist())}" for row in heights.astype(np.float64, copy=False))
    return f"[\n{rows}\n{indent}]"


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(map(repr, values)).replace("nan", "null")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
