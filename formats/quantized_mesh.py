"""Cesium's quantized-mesh-1.0 tiles.

A tile is a header, three arrays of 16-bit coordinates as zig-zag deltas, triangles in high-water-mark codes,
four lists of the vertices on its edges, and extensions. Whatever `decode` accepts, `encode` writes back byte
for byte, but for gzip and a tile of exactly 65,536 vertices.
"""

import os
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError

MAX_COORDINATE = 32767
MAX_BYTES = 128 << 20  # Of a tile once decompressed: about four million vertices.
NORMALS, WATER_MASK, METADATA, MATERIALS = 1, 2, 4, 64  # Extension ids. The last is our own.
EDGE_NAMES = ("west", "south", "east", "north")

_HEADER = struct.Struct("<3d2f7d")
_COUNT = struct.Struct("<I")
_SHORT_INDICES = 65536  # The most vertices that 16-bit indices serve.
_WATER_SHAPES = {1: (1, 1), 256 * 256: (256, 256)}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_LEVEL = 4  # Of libdeflate. On tiles it is as small as zlib's best, in an eighth of the time.
_GZIP_WINDOW = 16 + zlib.MAX_WBITS

_Point = tuple[float, float, float]
_Bytes = NDArray[np.uint8]
_Indices = NDArray[np.integer[Any]]


class Header(NamedTuple):
    centre: _Point
    min_height: float  # Both are stored as float32: round them outward before quantising against them.
    max_height: float
    sphere_centre: _Point
    sphere_radius: float
    horizon_point: _Point  # Divided by the ellipsoid's radii.


class Layout(NamedTuple):
    """What another writer chose that changes a tile's bytes but not its meaning."""

    order: tuple[int, ...] = ()  # Extension ids as they were stored. Others follow in rising order.
    unknown: tuple[tuple[int, bytes], ...] = ()  # The id and payload of each extension that we do not read.
    big_endian: bool = False  # Extension lengths, as under the old name `vertexnormals`.
    padding: bytes = b""  # Before 32-bit indices.


@dataclass(eq=False)
class Tile:
    header: Header
    u: NDArray[np.uint16]  # 0 to 32767, from the west.
    v: NDArray[np.uint16]  # From the south.
    height: NDArray[np.uint16]  # From the header's minimum to its maximum.
    triangles: NDArray[np.uint32]  # [n, 3]. Number vertices by first use: not every client reads others.
    edges: tuple[_Indices, ...]  # The vertices on the west, south, east and north edges.
    normals: _Bytes | None = None  # [vertices, 2], see `pack_normals`.
    water_mask: _Bytes | None = None  # [1, 1] or [256, 256], north row first. Land is 0 and water 255.
    metadata: bytes | None = None  # JSON text.
    materials: _Bytes | None = None  # One a vertex.
    layout: Layout = field(default_factory=Layout)

    def heights(self) -> NDArray[np.float64]:
        """The vertices' heights in metres."""
        low, high = float(self.header.min_height), float(self.header.max_height)
        return low + self.height / MAX_COORDINATE * (high - low)


def encode(tile: Tile) -> bytes:
    """The tile's uncompressed bytes."""
    count = len(tile.u)
    if count == _SHORT_INDICES:
        raise FormatError(f"a tile may not have exactly {count:,} vertices: CesiumJS misreads it")
    index = _index_type(count)
    header = tile.header
    parts = [
        _HEADER.pack(
            *header.centre,
            header.min_height,
            header.max_height,
            *header.sphere_centre,
            header.sphere_radius,
            *header.horizon_point,
        ),
        _COUNT.pack(count),
        _encode_vertices(tile),
        (tile.layout.padding + bytes(2))[: _padding(count)],
        _COUNT.pack(len(tile.triangles)),
        _encode_triangles(tile.triangles, count).astype(index).tobytes(),
    ]
    for name, edge in zip(EDGE_NAMES, tile.edges, strict=True):
        _check_indices(np.asarray(edge), count, f"the {name} edge")
        parts += [_COUNT.pack(len(edge)), np.asarray(edge, index).tobytes()]
    for number, payload in _extensions(tile):
        parts += [struct.pack(">BI" if tile.layout.big_endian else "<BI", number, len(payload)), payload]
    data = b"".join(parts)
    check_size(len(data))
    return data


def decode(data: bytes) -> Tile:
    """Read a tile, gzipped or not. Its indices are in range and its heights finite."""
    return _decode(decompress(data))


def peek(file: BinaryIO) -> tuple[Header, int]:
    """A tile's header and uncompressed size, reading no more of the file than needed."""
    size = file.seek(0, os.SEEK_END)
    check_size(size)
    file.seek(0)
    data = file.read(_HEADER.size)
    if data.startswith(_GZIP_MAGIC):
        data = decompress(data + file.read())
        size = len(data)
    return _decode_header(_Reader(data)), size


def compress(data: bytes) -> bytes:
    """Gzip with no name, time or operating system in it, so that the same tile gives the same bytes."""
    import deflate  # Reading needs only numpy.

    return bytes(deflate.gzip_compress(data, _GZIP_LEVEL))


def decompress(data: bytes) -> bytes:
    """The plain bytes of a tile, gzipped or not."""
    if not data.startswith(_GZIP_MAGIC):
        return data
    try:
        return _gunzip(data)
    except FormatError as error:
        try:
            _decode(data)  # The header's first number can begin as gzip does.
        except FormatError:
            raise error from None
        return data


def check_size(size: int) -> None:
    """Refuse a tile of `size` bytes if it is past the limit, so that a caller need not read it."""
    if size > MAX_BYTES:
        raise FormatError(f"a tile of {size:,} bytes is past the limit of {MAX_BYTES:,}")


def pack_normals(normals: NDArray[np.floating[Any]]) -> _Bytes:
    """Rows of three coordinates as two bytes each: a point on the unfolded octahedron."""
    x, y, z = normals.T
    length = np.abs(x) + np.abs(y) + np.abs(z)
    x, y = x / length, y / length
    if (below := z < 0).any():  # `np.where` is much slower where the two cases alternate.
        x, y = (folded * below + each * ~below for folded, each in zip(_fold(x, y), (x, y), strict=True))
    low, high = ((each * 127.5 + 128).astype(np.int32) for each in (x, y))
    pairs = (low | high << 8).astype("<u2")
    pairs[pairs == 0] = 0xFFFF  # Every corner means straight down, but QGIS takes this one for no normal.
    return pairs.view(np.uint8).reshape(-1, 2)


def unpack_normals(packed: _Bytes) -> NDArray[np.float64]:
    """The unit vectors that `pack_normals` stored, to within a degree."""
    x, y = packed.T / 127.5 - 1
    z = 1 - np.abs(x) - np.abs(y)
    x, y = np.where(z < 0, _fold(x, y), (x, y))
    return np.stack([x, y, z], axis=-1) / np.sqrt(x * x + y * y + z * z)[:, None]


def _fold(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Mirror the octahedron's lower half out to the square's corners, or back."""
    return np.copysign(1 - np.abs(y), x + 0.0), np.copysign(1 - np.abs(x), y + 0.0)  # −0 + 0 is +0.


def _index_type(count: int) -> np.dtype[Any]:
    return np.dtype("<u4" if count > _SHORT_INDICES else "<u2")


def _padding(count: int) -> int:
    return 2 if count > _SHORT_INDICES and count % 2 else 0


def _check_indices(indices: _Indices, count: int, owner: str) -> None:
    if not indices.size:
        return
    for index in (indices.max(), indices.min()) if indices.dtype.kind == "i" else (indices.max(),):
        if not 0 <= index < count:
            raise FormatError(f"{owner} names vertex index {index:,}, but there are {count:,} vertices")


def _check_coordinates(values: NDArray[np.uint16]) -> None:
    if values.size and values.max() > MAX_COORDINATE:
        row, vertex = np.argwhere(values > MAX_COORDINATE)[0]
        name = ("u", "v", "height")[row]
        raise FormatError(f"vertex {vertex} has {name} {values[row, vertex]}; the most is {MAX_COORDINATE}")


def _encode_vertices(tile: Tile) -> bytes:
    values = np.array([tile.u, tile.v, tile.height], np.uint16)
    _check_coordinates(values)
    deltas = values.view(np.int16)
    deltas[:, 1:] = deltas[:, 1:] - deltas[:, :-1]
    return ((deltas << 1) ^ (deltas >> 15)).astype("<i2", copy=False).tobytes()


def _encode_triangles(triangles: _Indices, count: int) -> NDArray[np.int32]:
    """High-water-mark coding: each index as its distance below the next vertex not yet used."""
    _check_indices(triangles, count, "a triangle")
    indices = triangles.astype(np.int32).ravel()
    marks = np.zeros_like(indices)
    marks[1:] = np.maximum.accumulate(indices[:-1]) + 1
    if (indices > marks).any():  # Not numbered by first use: codes go negative, and wrap.
        mark = 0
        for i, index in enumerate(indices.tolist()):
            marks[i] = mark
            mark += index == mark
    return marks - indices


def _extensions(tile: Tile) -> list[tuple[int, bytes]]:
    arrays = {NORMALS: tile.normals, WATER_MASK: tile.water_mask, MATERIALS: tile.materials}
    waiting = [(n, np.asarray(array, np.uint8).tobytes()) for n, array in arrays.items() if array is not None]
    if tile.metadata is not None:
        waiting.append((METADATA, _COUNT.pack(len(tile.metadata)) + tile.metadata))
    for number, payload in waiting:
        _check_extension(number, payload, len(tile.u))
    rank = {number: index for index, number in enumerate(tile.layout.order)}
    return sorted([*waiting, *tile.layout.unknown], key=lambda one: (rank.get(one[0], len(rank)), one[0]))


def _check_extension(number: int, payload: bytes, count: int) -> None:
    size = len(payload)
    if number == NORMALS and size != 2 * count:
        raise FormatError(f"the normals take {size:,} bytes, but {count:,} vertices need two each")
    if number == MATERIALS and size != count:
        raise FormatError(f"the materials take {size:,} bytes, but {count:,} vertices need one each")
    if number == WATER_MASK and size not in _WATER_SHAPES:
        raise FormatError(f"the water mask takes {size:,} bytes; expected 1 or 256 × 256")
    if number == METADATA and (size < 4 or _COUNT.unpack_from(payload)[0] != size - 4):
        raise FormatError(f"the metadata's own length does not match its extension's {size:,} bytes")


def _gunzip(data: bytes) -> bytes:
    """Decompress, refusing data whose stated size is over the limit or whose real size exceeds that."""
    claimed = int.from_bytes(data[-4:], "little")
    if claimed > MAX_BYTES:
        raise FormatError(f"its gzip is truncated, or unpacks to more than the limit of {MAX_BYTES:,} bytes")
    stream = zlib.decompressobj(_GZIP_WINDOW)
    try:
        plain = stream.decompress(data, claimed + 1)
    except zlib.error as error:
        raise FormatError(f"its gzip is damaged: {error}") from error
    if not stream.eof or stream.unused_data:
        raise FormatError("its gzip is truncated or damaged")
    return plain


class _Reader:
    """Walks through bytes, and checks each count against what is left before anything is allocated."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    def skip(self, size: int, what: str) -> int:
        """Pass `size` bytes, and return where they start."""
        start = self.offset
        self.offset += size
        if self.offset > len(self.data):
            raise FormatError(
                f"truncated, or not a quantized-mesh tile: expected {size:,} bytes of {what} "
                f"at byte {start:,}, but the tile ends at {len(self.data):,}"
            )
        return start

    def take(self, size: int, what: str) -> bytes:
        return self.data[self.skip(size, what) : self.offset]

    def counted(self, dtype: np.dtype[Any], each: int, what: str) -> NDArray[Any]:
        """A count, and then `each` numbers for everything counted."""
        count = each * _COUNT.unpack_from(self.data, self.skip(_COUNT.size, what))[0]
        return np.frombuffer(self.data, dtype, count, self.skip(count * dtype.itemsize, what))


def _decode(data: bytes) -> Tile:
    check_size(len(data))
    reader = _Reader(data)
    header = _decode_header(reader)
    u, v, height = _decode_vertices(reader.counted(np.dtype("<u2"), 3, "vertices"))
    count, index = len(u), _index_type(len(u))
    padding = reader.take(_padding(count), "padding")
    triangles = _decode_triangles(reader.counted(index, 3, "triangles"), count)
    edges = tuple(reader.counted(index, 1, "edge indices").astype(np.uint32) for _ in EDGE_NAMES)
    _check_indices(np.concatenate(edges), count, "an edge list")
    tile = Tile(header, u, v, height, triangles, edges)
    _decode_extensions(tile, reader, padding)
    return tile


def _decode_header(reader: _Reader) -> Header:
    numbers = _HEADER.unpack(reader.take(_HEADER.size, "header"))
    header = Header(numbers[:3], numbers[3], numbers[4], numbers[5:8], numbers[8], numbers[9:])
    if not abs(header.max_height - header.min_height) < float("inf"):
        raise FormatError(f"the header's heights run from {header.min_height} to {header.max_height}")
    return header


def _decode_vertices(codes: NDArray[np.uint16]) -> NDArray[np.uint16]:
    deltas = ((codes >> 1) ^ -(codes & 1)).reshape(3, len(codes) // 3)
    values = _running_sums(deltas).astype(np.uint16)
    _check_coordinates(values)
    return values


def _decode_triangles(codes: NDArray[Any], count: int) -> NDArray[np.uint32]:
    """Sums wrap at the width of the codes, as they do in the clients."""
    rises = codes == 0
    indices = _running_sums(rises).astype(codes.dtype, copy=False)
    indices -= rises
    indices -= codes
    _check_indices(indices, count, "a triangle")
    return indices.astype(np.uint32, copy=False).reshape(-1, 3)


def _running_sums(values: NDArray[Any]) -> NDArray[np.uint32]:
    """Along the last axis. numpy takes a third as long for 32-bit numbers as for 16-bit ones."""
    return np.add.accumulate(values.astype(np.uint32), axis=-1, dtype=np.uint32)


def _decode_extensions(tile: Tile, reader: _Reader, padding: bytes) -> None:
    """Only layer.json tells if lengths are big-endian, but only one order makes them end with the tile."""
    start, big_endian = reader.offset, False
    try:
        found = _split_extensions(reader, "<BI", len(tile.u))
    except FormatError as error:
        reader.offset, big_endian = start, True
        try:
            found = _split_extensions(reader, ">BI", len(tile.u))
        except FormatError:
            raise error from None
    order = tuple(found)
    if NORMALS in found:
        tile.normals = np.frombuffer(found.pop(NORMALS), np.uint8).reshape(-1, 2)
    if WATER_MASK in found:
        mask = np.frombuffer(found.pop(WATER_MASK), np.uint8)
        tile.water_mask = mask.reshape(_WATER_SHAPES[mask.size])
    if METADATA in found:
        tile.metadata = found.pop(METADATA)[_COUNT.size :]
    if MATERIALS in found:
        tile.materials = np.frombuffer(found.pop(MATERIALS), np.uint8)
    tile.layout = Layout(order, tuple(found.items()), big_endian, padding)


def _split_extensions(reader: _Reader, prefix: str, count: int) -> dict[int, bytes]:
    found: dict[int, bytes] = {}
    while reader.offset < len(reader.data):
        number, size = struct.unpack(prefix, reader.take(5, "an extension's id and length"))
        if number in found:
            raise FormatError(f"extension {number} comes a second time at byte {reader.offset - 5:,}")
        found[number] = reader.take(size, f"extension {number}")
        _check_extension(number, found[number], count)
    return found
