"""Whatever is done to a text format's bytes or values, its parser gives a result or its own error."""

import copy
import json
import random
import tracemalloc

import pytest

from formats import geojson, terrain_json, vxlayer
from formats.errors import FormatError

RING = [[0, 0], [4, 0], [4, 4], [0, 0]]
CHUNKS = [{"coord": [x, 0], "size": [2, 2], "heights": [1, 1, None, None]} for x in (-1, 0)]
OPTIONS = {"name": "a", "position": [0, 0, 0], "opacity": 1, "physics": True, "chunk-samples": [2, 2]}
SHAPES = [{"type": "MultiPolygon", "coordinates": [[RING]]}, {"type": "LineString", "coordinates": RING}]
ODD = [None, True, -1, 0, 2.5, 1e308, 10**400, "", "a\0.parquet", [], [[]], [1, 2], {}, {"type": []}]


def rewrite_terrain(data):
    written = terrain_json.encode(terrain_json.decode(data))
    assert terrain_json.encode(terrain_json.decode(written)) == written


SAMPLES = {
    "grid": (rewrite_terrain, {"version": 1, "width": 2, "depth": 2, "sizeX": 3, "heights": [0, 1, 2, None]}),
    "chunked": (
        rewrite_terrain,
        {"transform": {"rotation": [1, 0, 0, 0]}, "domain": {"chunk-samples": [2, 2]}, "chunks": CHUNKS},
    ),
    "world": (rewrite_terrain, {"scene": {"terrains": [{"id": 1, "options": OPTIONS, "chunks": CHUNKS}]}}),
    "geojson": (
        geojson.decode,
        {
            "type": "FeatureCollection",
            "features": [
                {
                    "type": "Feature",
                    "properties": {"name": "a"},
                    "geometry": {"type": "GeometryCollection", "geometries": SHAPES},
                }
            ],
        },
    ),
    "vxlayer": (vxlayer.decode, {"name": "a", "surface": "s", "blend": "Height", "tilingMetres": 2.5}),
}


def count_refusals(parse, inputs):
    refusals = 0
    for data in inputs:
        try:
            parse(data)
        except FormatError:
            refusals += 1
    return refusals


def with_one_value_changed(value):
    yield from ODD
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            changed = copy.copy(value)
            del changed[key]
            yield changed
            for inner in with_one_value_changed(value[key]):
                changed = copy.copy(value)
                changed[key] = inner
                yield changed


@pytest.mark.parametrize("name", SAMPLES)
def test_every_value_replaced_or_removed(name):
    parse, value = SAMPLES[name]
    inputs = [json.dumps(changed).encode() for changed in with_one_value_changed(value)]
    assert 0 < count_refusals(parse, inputs) < len(inputs)


@pytest.mark.parametrize("name", SAMPLES)
def test_bytes_cut_and_changed(name):
    parse, value = SAMPLES[name]
    data, dice = json.dumps(value).encode(), random.Random(name)
    assert count_refusals(parse, (data[:length] for length in range(len(data)))) == len(data)
    inputs = []
    for _ in range(600):
        at = dice.randrange(len(data))
        new = dice.choice([dice.randbytes(1), b"e999", b"-", b"9", b'"', b"\\U", b"\n", b""])
        inputs.append(data[:at] + new + data[at + dice.randrange(3) :])
    assert 0 < count_refusals(parse, inputs) < len(inputs)


def test_the_reader_of_large_grids_agrees_with_the_plain_one(monkeypatch):
    def outcomes():
        for data in inputs:
            try:
                yield terrain_json.encode(terrain_json.decode(data))
            except FormatError as error:
                yield str(error)

    text = '{"width": 3, "depth": 2, "heights": [-0, -0.0, 1e-3,null, 9007199254740993, 0.30000000000000004]}'
    pieces = [
        "",
        ",",
        " ",
        "0",
        ".",
        "e999",
        "9" * 400,
        "true",
        "NaN",
        '"',
        "]",
        "[",
        '"a": {"heights": [1]},',
    ]
    pieces += ['"heights": [1, 2, 3, 4, 5, 6],', '"version": 2,', '"chunks": [],']
    inputs = [
        (text[:at] + piece + text[at + cut :]).encode()
        for at in range(len(text))
        for piece in pieces
        for cut in (0, 1)
    ]
    plain = list(outcomes())
    monkeypatch.setattr(terrain_json, "LARGE_BYTES", 0)
    monkeypatch.setattr(terrain_json, "SLICE_BYTES", 2)
    assert list(outcomes()) == plain


def test_a_large_grid_is_read_without_an_object_for_each_height():
    data = json.dumps({"width": 600, "depth": 600, "heights": [1.25] * 600**2}).encode()
    tracemalloc.start()
    heights = terrain_json.decode(data).heights
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (heights == 1.25).all()
    assert peak < 3 * heights.nbytes, "a list of Python's floats alone takes four times the array's bytes"
