"""layer.json and the manifest."""

import json

import numpy as np
import pytest

from formats import layer_json, manifest, quantized_mesh
from formats.errors import FormatError

LAYER = layer_json.Layer(
    "local",
    (0.0, -30.0, 50.0, 0.0),
    "{z}/{x}/{y}.qm",
    [[(0, 0, 0, 0)], [(0, 0, 1, 0)]],
    ["octvertexnormals"],
    name="höhe",
    root_size=(64.0, 64.0),
    cook={"version": 1, "errors": [0.2, 0.1], "placement": {}, "layers": [{"name": "a"}], "splats": ["s"]},
    max_zoom=1,
)
ROWS = [manifest.Row(1, x, 2**40, 10, 12, 300, 0.1, 0.09, 0.03, f"{x:064x}") for x in range(5)]


def test_a_layer_survives_and_has_the_keys_that_every_client_needs():
    data = layer_json.encode(LAYER)
    assert layer_json.decode(data) == layer_json.decode(data.decode().encode("utf-16")) == LAYER
    assert {"format", "tiles", "version", "projection", "scheme", "available"} <= json.loads(data).keys()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "heightmap-1.0"}, "heightmap-1.0"),
        ({"tiles": []}, "template"),
        ({"projection": "EPSG:2056"}, "EPSG:2056"),
        ({"rootSize": [10, 64]}, "must cover"),
        ({"bounds": [0, 0, 0, 5]}, "enclose"),
        ({"available": [[{"startX": 0.5}]]}, r"available\[0\]"),
        ({"available": [[]] * 100}, "at most 48"),
        ({"metadataAvailability": 0}, "at least 1"),
        ({"cook": {"version": 2}}, "version 2"),
        ({"cook": {"version": 1, "errors": ["a"]}}, "cook.errors"),
    ],
)
def test_a_bad_layer_is_refused_with_its_cause(change, cause):
    with pytest.raises(FormatError, match=cause):
        layer_json.decode(json.dumps(json.loads(layer_json.encode(LAYER)) | change).encode())


@pytest.mark.parametrize("seed", range(10))
def test_ranges_hold_each_tile_once(seed):
    tiles = list(map(tuple, np.argwhere(np.random.default_rng(seed).random((9, 9)) < 0.8).tolist()))
    ranges = layer_json.to_ranges(tiles[::-1] + tiles)
    assert sorted((x, y) for a, b, c, d in ranges for x in range(a, c + 1) for y in range(b, d + 1)) == tiles


def test_a_block_of_tiles_is_one_range():
    assert layer_json.to_ranges((x, y) for x in range(3, 9) for y in range(2, 5)) == [(3, 2, 8, 4)]


@pytest.mark.parametrize("rows", [ROWS, []])
def test_a_manifest_survives(rows):
    assert manifest.decode(manifest.encode(iter(rows))) == rows


@pytest.mark.parametrize(("module", "value"), [(layer_json, LAYER), (manifest, ROWS)])
def test_damage_gives_a_result_or_our_error(module, value):
    random, data, refused = np.random.default_rng(0), module.encode(value), 0
    for size in range(0, len(data) - 1, 7):
        with pytest.raises(FormatError):
            module.decode(data[:size])
    for _ in range(500):
        mutated = bytearray(data)
        mutated[random.integers(len(data))] = random.choice([*b'0-9e[]{}",', *random.bytes(5)])
        try:
            module.decode(bytes(mutated))
        except FormatError:
            refused += 1
    assert refused > 50


@pytest.mark.conformance
def test_public_layers(outside):
    folder = outside / "public-tiles/cesium-native"
    paths = sorted(folder.rglob("*.json"))
    assert len(paths) > 10
    for path in paths:
        document = json.loads(path.read_bytes())
        if document["format"] != "quantized-mesh-1.0":
            with pytest.raises(FormatError, match=document["format"]):
                layer_json.decode(path.read_bytes())
            continue
        layer = layer_json.decode(path.read_bytes())
        written = json.loads(layer_json.encode(layer))
        for key in ("tiles", "version", "available", "extensions", "metadataAvailability", "parentUrl"):
            assert key not in document or written[key] == document[key], (path, key)
    tile = quantized_mesh.decode((folder / "tile.metadataavailability.terrain").read_bytes())
    assert sum(map(len, layer_json.decode_availability(tile.metadata))) == 16


def test_the_text_of_the_hashes_of_part_of_a_table():
    import pyarrow as pa

    rows = [manifest.Row(0, x, 0, 3, 1, 9, 1.0, 0.5, 0.1, f"{x}" * x) for x in range(6)]
    table = manifest.table_of(list(zip(*rows, strict=True)))
    parts = pa.concat_tables([table[2:4], table[:0], table[5:]])
    assert b"".join(manifest.hash_text(parts)) == b"2233355555"
