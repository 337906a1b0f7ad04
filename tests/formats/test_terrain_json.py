import json

import numpy as np
import pytest

from formats.errors import FormatError
from formats.terrain_json import ChunkedDocument, GridDocument, decode, encode

GRID = {"version": 1, "width": 3, "depth": 2, "heights": [0, 1, 2, 3, None, 5.5]}
CHUNKED = {
    "kind": "heightfield-terrain",
    "domain": {"sample-spacing": [2, 4], "chunk-samples": [3, 2], "default-height": 7},
    "chunks": [
        {"coord": [-1, 0], "heights": [0, 1, 2, 3, 4, None]},
        {"coord": [0, 0], "heights": [2, 8, 9, None, 6, 7]},
    ],
}
OLDER = {
    "id": "a1",
    "name": "lawn",
    "kind": "heightfield-terrain",
    "options": {
        "position": [-160.0, -100.0, -160.0],
        "rotation": [1.0, 0.0, 0.0, 0.0],
        "opacity": 0.5,
        "physics": False,
        "sample-spacing": [20.0, 20.0],
        "chunk-samples": [2.0, 2.0],
        "default-height": 3.0,
        "wind": 4,
    },
    "chunks": [{"coord": [-1.0, -1.0], "size": [2.0, 2.0], "heights": [1, 2, 3, 4]}],
}


def read(value, pick=None):
    return decode(json.dumps(value).encode(), pick)


def chunk(x, z, heights=(0,) * 6, **more):
    return {"coord": [x, z], "heights": heights, **more}


def test_a_grid_is_rows_of_z_with_defaults():
    grid = read(GRID)
    np.testing.assert_array_equal(grid.heights, [[0, 1, 2], [3, np.nan, 5.5]])
    assert (grid.spacing, grid.origin_y, grid.properties) == ((1, 1), 0, {})


def test_sizes_run_from_first_sample_to_last_and_integers_may_be_floats():
    grid = read(
        GRID | {"version": 1.0, "width": 3.0, "sizeX": 10, "sizeZ": 3, "originY": -2, "material": "m"}
    )
    assert (grid.width, grid.spacing, grid.origin_y, grid.properties) == (3, (5, 3), -2, {"material": "m"})


def test_heights_round_trip_bit_for_bit_one_row_a_line():
    side = 30
    heights = np.frombuffer(np.random.default_rng(side).bytes(8 * side * side)).reshape(side, side).copy()
    heights[~np.isfinite(heights)] = np.nan
    heights[0, :4] = -0.0, 5e-324, np.nan, np.finfo(float).max
    data = encode(GridDocument({"width": side, "depth": side}, heights))
    assert decode(data).heights.tobytes() == heights.tobytes()
    assert [line.count(b",") for line in data.splitlines()[4:-2]] == [side] * (side - 1) + [side - 1]


def test_chunks_are_rows_of_z():
    record = read(CHUNKED)
    assert (record.spacing, record.chunk_samples, record.default_height) == ((2, 4), (3, 2), 7)
    np.testing.assert_array_equal(record.chunks[-1, 0], [[0, 1, 2], [3, 4, np.nan]])


@pytest.mark.parametrize(
    "value",
    [
        GRID | {"notes": {"by": "Zoë \ud800", "ids": [10**20, None]}},
        GRID | {"heights": "heights.parquet"},
        CHUNKED | {"x": 1, "physics": {"mass": 2}, "chunks": [chunk(5, -3, [0.0] * 6, locked=True)]},
        CHUNKED | {"chunks": []},
    ],
)
def test_a_rewrite_keeps_everything_and_settles_at_once(value):
    data = encode(read(value))
    assert json.loads(data) == value
    assert encode(decode(data)) == data


def test_the_older_shape_is_upgraded():
    data = encode(read(OLDER))
    assert json.loads(data) == {
        "id": "a1",
        "name": "lawn",
        "kind": "heightfield-terrain",
        "transform": {"position": [-160, -100, -160], "rotation": [1, 0, 0, 0]},
        "appearance": {"opacity": 0.5},
        "physics": {"enabled": False},
        "domain": {"sample-spacing": [20, 20], "chunk-samples": [2, 2], "default-height": 3},
        "options": {"wind": 4},
        "chunks": [{"coord": [-1, -1], "heights": [1, 2, 3, 4]}],
    }
    assert encode(decode(data)) == data


def test_a_chunks_size_stands_in_for_chunk_samples():
    assert read(OLDER | {"options": {}}).chunk_samples == (2, 2)


def test_a_world_is_picked_from_by_name_or_id():
    others = [
        {"kind": "flat-terrain"},
        OLDER | {"id": 7.0, "name": "hill"},
        OLDER | {"id": "b", "name": "hill"},
    ]
    world = {"scene": {"terrains": [OLDER, *others]}}
    assert read({"scene": {"terrains": [others[0], OLDER]}}).name == "lawn"
    assert read(world, "lawn").fields["id"] == "a1"
    assert read(world, "7").fields["id"] == 7
    for pick, message in [(None, "holds 3 terrains.*--pick"), ("hill", "by its id"), ("x", 'it has "lawn"')]:
        with pytest.raises(FormatError, match=message):
            read(world, pick)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "expected an object"),
        ({"type": "FeatureCollection"}, "is no terrain"),
        (GRID | {"version": 2}, "version: 2 is unknown"),
        (GRID | {"version": True}, "version: expected a number, found true"),
        (GRID | {"width": 1}, "width: expected at least 2, found 1"),
        (GRID | {"depth": 2.5}, "depth: .* found 2.5"),
        (GRID | {"width": 10**6, "depth": 10**6}, "1,000,000,000,000 numbers, found 6"),
        (GRID | {"heights": [[0, 1, 2], [3, 4, 5]]}, "join the rows"),
        (GRID | {"heights": [0, 1, 2, 3, "4", 5]}, r'heights\[4\] \(row 1, column 1\): .* found "4"'),
        (GRID | {"heights": [0, True, 2, 3, 4, 5]}, r"heights\[1\]"),
        (GRID | {"heights": [0, 1, 10**400, 3, 4, 5]}, r"heights\[2\]"),
        (GRID | {"heights": "../heights.parquet"}, "in the same folder"),
        (GRID | {"sizeX": 0}, "sizeX: expected more than 0"),
        (GRID | {"sizeZ": 1e300}, "the limits are"),
        (GRID | {"originY": "1"}, "originY: expected a number"),
        (CHUNKED | {"kind": "voxels"}, 'kind: expected "heightfield-terrain"'),
        (CHUNKED | {"transform": {"rotation": [0, 0, 0, 0]}}, "transform.rotation"),
        (CHUNKED | {"appearance": {"opacity": 2}}, "appearance.opacity: expected at most 1"),
        (CHUNKED | {"chunks": [chunk(0, 0), chunk(0.0, 0)]}, r"chunk \[0, 0\] is given twice"),
        (CHUNKED | {"chunks": [chunk(0.5, 0)]}, r"chunks\[0\].coord"),
        (CHUNKED | {"chunks": [chunk(0, 0, [0])]}, r"chunk \[0, 0\]: heights: expected 3 × 2"),
        (CHUNKED | {"chunks": [chunk(0, 0, size=[2, 3])]}, "size: expected chunk-samples"),
        (OLDER | {"physics": {"enabled": True}}, "options.physics and physics.enabled disagree"),
    ],
)
def test_errors_give_place_and_cause(value, message):
    with pytest.raises(FormatError, match=message):
        read(value)


@pytest.mark.parametrize("other", [(0, -1), (-1, 0), (0, 0), (-2, 0), (0, -2), (-2, -2), (-1, -2), (-2, -1)])
@pytest.mark.parametrize("height", [1.0, np.nan])
def test_a_border_that_disagrees_is_named_by_its_sample(other, height):
    x, z = max(other[0], -1) * 2, max(other[1], -1)  # The first sample that it shares with chunk (-1, -1).
    changed = np.zeros((2, 3))
    changed[z - other[1], x - 2 * other[0]] = height
    with pytest.raises(FormatError, match=rf"sample \({x}, {z}\)"):
        ChunkedDocument({"domain": CHUNKED["domain"]}, {(-1, -1): np.zeros((2, 3)), other: changed})
