"""Whatever a tileset's files hold, the operations on it give a result or our own error."""

import json
import random

import pytest

from cook.api.diff import diff
from cook.api.export import export
from cook.api.inspect import inspect
from cook.api.query import query
from cook.errors import CookError
from cook.tiling import TileId
from tests.formats.test_text_mutations import with_one_value_changed
from tests.runtime.synthetic import TILINGS, random_tileset

COOK = {
    "version": 1,
    "errors": [2, 1],
    "cell": [1, 1],
    "placement": {"origin": [0, 0]},
    "layers": [{"name": "a", "physicsMaterial": "b"}],
    "appearance": {"material": "c"},
}


def count_refusals(folder, good):
    operations = (
        lambda: inspect(folder),
        lambda: query(folder, [(5, 5)], rays=[(5, 90, 5, 0.1, -1, 0)]),
        lambda: export(folder, folder / "a.glb", camera=(5, 30, 5)),
        lambda: export(folder, folder / "a.png", size=(4, 4)),
        lambda: diff(good, folder),
    )
    refusals = 0
    for operation in operations:
        try:
            operation()
        except CookError:
            refusals += 1
    return refusals


@pytest.fixture(params=TILINGS)
def pair(request, tmp_path):
    return [
        random_tileset(tmp_path / name, 0, TILINGS[request.param], 1, keys={"cook": COOK}) for name in "ab"
    ]


def test_any_value_of_layer_json_replaced_or_removed(pair):
    tileset, good = pair
    path = tileset.folder / "layer.json"
    counts = set()
    for changed in random.Random(0).sample(list(with_one_value_changed(json.loads(path.read_text()))), 40):
        path.write_text(json.dumps(changed))
        counts.add(count_refusals(tileset.folder, good.folder))
    assert counts >= {0, 5}


def test_bytes_of_a_tile_changed(pair):
    tileset, good = pair
    data, dice, counts = (
        tileset.read_bytes(name := TileId(1, *((2, 1) if tileset.tiling.is_globe else (0, 1)))),
        random.Random(0),
        set(),
    )
    for _ in range(15):
        at = dice.randrange(len(data))
        tileset.path(name).write_bytes(data[:at] + dice.randbytes(1) + data[at + 1 :])
        counts.add(count_refusals(tileset.folder, good.folder))
    assert 0 in counts and len(counts) > 1
