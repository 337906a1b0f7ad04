import gzip
import hashlib
import io
import json
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from formats import quantized_mesh as qm
from formats.errors import FormatError

HEADER = qm.Header((1.0, 2.0, 3.0), -10.0, 250.0, (4.0, 5.0, 6.0), 7.0, (0.1, 0.2, 0.3))
FIELDS = ("u", "v", "height", "triangles", "normals", "water_mask", "metadata", "materials")


def strip(count, seed=0, **extensions):
    """A strip of triangles over `count` random vertices."""
    random = np.random.default_rng(seed)
    u, v, height = random.integers(0, 32768, (3, count)).astype(np.uint16)
    triangles = (np.arange(count - 2)[:, None] + np.arange(3)).astype(np.uint32)
    edges = tuple(random.integers(0, count, size) for size in (2, 3, 0, 5))
    return qm.Tile(HEADER, u, v, height, triangles, edges, **extensions)


def with_everything(count=9):
    return strip(
        count,
        normals=np.arange(2 * count, dtype=np.uint8).reshape(-1, 2),
        water_mask=np.full((1, 1), 255, np.uint8),
        metadata=b'{"a": 1}',
        materials=np.arange(count, dtype=np.uint8),
    )


def assert_same(a, b):
    assert a.header == b.header
    assert all(np.array_equal(getattr(a, name), getattr(b, name)) for name in FIELDS)
    assert all(map(np.array_equal, a.edges, b.edges))


def test_the_bytes_are_those_of_the_specification():
    u, v, height = np.array([[0, 32767, 0], [0, 0, 5], [3, 1, 1]], np.uint16)
    tile = qm.Tile(HEADER, u, v, height, np.array([[0, 1, 2], [2, 1, 0]]), ([0, 2], [0, 1], [1], []))
    assert qm.encode(replace(tile, metadata=b"{}")) == b"".join(
        [
            struct.pack("<3d2f7d", 1, 2, 3, -10, 250, 4, 5, 6, 7, 0.1, 0.2, 0.3),
            struct.pack("<I9H", 3, 0, 65534, 65533, 0, 0, 10, 6, 3, 0),
            struct.pack("<I6H", 2, 0, 0, 0, 1, 2, 3),
            struct.pack("<I2HI2HIHI", 2, 0, 2, 2, 0, 1, 1, 1, 0),
            struct.pack("<BII2s", 4, 6, 2, b"{}"),
        ]
    )
    assert tile.heights()[0] == -10 + 3 / 32767 * 260


@pytest.mark.parametrize(
    ("count", "width", "padding"), [(3, 2, 0), (65535, 2, 0), (65537, 4, 2), (65538, 4, 0)]
)
def test_indices_widen_above_65536_vertices(count, width, padding):
    data = qm.encode(tile := strip(count))
    assert len(data) == 92 + 6 * count + padding + 4 + 3 * width * (count - 2) + 16 + 10 * width
    assert_same(qm.decode(data), tile)


def test_exactly_65536_vertices_are_read_but_never_written():
    with pytest.raises(FormatError, match="65,536"):
        qm.encode(strip(65536))
    data = qm.encode(strip(3))[:88] + struct.pack("<I", 65536) + bytes(6 * 65536)
    assert qm.decode(data + struct.pack("<I3H", 1, 0, 0, 2) + bytes(16)).triangles.tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("side", [1, 256])
def test_extensions_survive(side):
    mask = np.random.default_rng(1).integers(0, 256, (side, side), np.uint8)
    tile = replace(with_everything(), water_mask=mask)
    assert_same(qm.decode(qm.encode(tile)), tile)


@pytest.mark.parametrize("count", [50, 70_000])
def test_vertices_in_any_order_survive(count):
    tile = strip(count)
    tile.triangles = np.random.default_rng(2).permutation(count)[tile.triangles[:48]]
    assert_same(qm.decode(qm.encode(tile)), tile)


@pytest.mark.parametrize("order", "<>")
def test_unknown_extensions_and_their_order_are_kept(order):
    tail = struct.pack(f"{order}BI3s", 200, 3, b"abc") + struct.pack(f"{order}BI8s", 1, 8, b"12345678")
    tile = qm.decode(data := qm.encode(strip(4)) + tail)
    assert tile.normals.tobytes() == b"12345678"
    assert qm.encode(tile) == data


def test_gzip_is_sniffed_and_reproducible():
    data = qm.encode(tile := with_everything())
    assert gzip.decompress(qm.compress(data)) == data
    flags, time, system = struct.unpack_from("<3xBIxB", qm.compress(data))
    assert (flags, time, system) == (0, 0, 255), "no name, no time and an unknown system"
    for packed in (data, qm.compress(data), gzip.compress(data)):
        assert_same(qm.decode(packed), tile)
        assert qm.peek(io.BytesIO(packed)) == (HEADER, len(data))


def test_a_header_may_begin_like_gzip():
    data = b"\x1f\x8b\x08" + qm.encode(strip(5))[3:]
    assert qm.encode(qm.decode(data)) == qm.decompress(data) == data


def test_bombs_and_vast_counts_take_little_memory(monkeypatch):
    monkeypatch.setattr(qm, "MAX_BYTES", 1 << 20)
    bomb, good = qm.compress(bytes(8 << 20)), qm.encode(strip(5))
    vast = [good[:at] + b"\xff\xff\xff\xff" + good[at + 4 :] for at in (88, 122, 144)]
    tracemalloc.start()
    for data in (bomb, bomb[:-4] + struct.pack("<I", 100), *vast):
        with pytest.raises(FormatError, match="truncated"):
            qm.decode(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_every_truncation_is_refused_unless_it_drops_whole_extensions():
    data = qm.encode(with_everything())
    accepted = []
    for whole in (data, qm.compress(data)):
        for size in range(len(whole)):
            try:
                accepted.append(qm.decode(whole[:size]).layout.order)
            except FormatError:
                continue
    assert accepted == [(), (1,), (1, 2), (1, 2, 4)]


def test_a_mutated_tile_is_refused_or_encodes_to_the_same_bytes():
    random, data, accepted = np.random.default_rng(3), qm.encode(with_everything()), 0
    for _ in range(3000):
        mutated = bytearray(data)
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(mutated))
            mutated[at : at + random.choice([0, 1, 1, 1, 2])] = random.bytes(1)
        try:
            tile = qm.decode(bytes(mutated))
        except FormatError:
            continue
        accepted += 1
        assert qm.encode(tile) == mutated
        assert tile.triangles.max() < len(tile.u) and np.isfinite(tile.heights()).all()
    assert 300 < accepted < 2700


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"triangles": np.array([[0, 1, 9]])}, "index 9"),
        ({"triangles": np.array([[0, 1, -1]])}, "index -1"),
        ({"edges": ([9], [], [], [])}, "west edge"),
        ({"u": np.full(9, 32768, np.uint16)}, "u 32768"),
        ({"normals": np.zeros((8, 2), np.uint8)}, "normals"),
        ({"water_mask": np.zeros((2, 2), np.uint8)}, "water mask"),
        ({"materials": np.zeros(10, np.uint8)}, "materials"),
    ],
)
def test_the_encoder_refuses_what_no_client_could_read(change, cause):
    with pytest.raises(FormatError, match=cause):
        qm.encode(replace(strip(9), **change))


def test_normals_are_kept_to_a_degree():
    normals = np.vstack([np.random.default_rng(4).normal(size=(20_000, 3)), np.eye(3), -np.eye(3)])
    normals = np.vstack([normals, [-1e-9, -1e-9, -1]])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    packed = qm.pack_normals(normals)
    assert (qm.unpack_normals(packed) * normals).sum(axis=1).min() > np.cos(np.radians(1))
    assert packed.any(axis=1).all()
    assert qm.pack_normals(np.eye(3)).tolist() == [[255, 128], [128, 255], [128, 128]]


@pytest.mark.conformance
def test_public_tiles_decode_as_in_cesium_and_encode_to_the_same_bytes(outside):
    folder = outside / "public-tiles"
    expected = json.loads((folder / "expected.json").read_text(), parse_int=float)
    assert set(expected) == {path.relative_to(folder).as_posix() for path in folder.rglob("*.terrain*")}
    for name, facts in expected.items():
        data = (folder / name).read_bytes()
        tile = qm.decode(data)
        header = tile.header
        arrays = {"u": tile.u, "v": tile.v, "height": tile.height, "indices": tile.triangles}
        found = {
            "vertexCount": len(tile.u),
            "triangleCount": len(tile.triangles),
            "minHeight": header.min_height,
            "maxHeight": header.max_height,
            "edgeCounts": dict(zip(qm.EDGE_NAMES, map(len, tile.edges), strict=True)),
            "boundingSphere": [*header.sphere_centre, header.sphere_radius],
            "horizonOcclusionPoint": list(header.horizon_point),
            "sha256": {
                k: hashlib.sha256(a.astype("<u4").tobytes()).hexdigest()[:16] for k, a in arrays.items()
            },
        }
        assert found == {key: facts[key] for key in found}, name
        extensions = facts["extensions"]
        sizes = [0 if array is None else array.size for array in (tile.normals, tile.water_mask)]
        assert sizes == [extensions["normalBytes"], extensions["waterMaskBytes"]], name
        assert (tile.metadata is not None) == extensions["metadata"], name
        assert list(tile.layout.order) == [one["id"] for one in facts["rawExtensions"]], name
        assert tile.layout.big_endian == (facts["extensionLengthEndian"] == "big"), name
        assert qm.encode(tile) == (gzip.decompress(data) if facts["gzip"] else data), name
