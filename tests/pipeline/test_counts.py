"""Mesh quality, pinned. A change that lowers a count should lower its pin."""

import dataclasses

import pytest

from cook.runtime import Tileset
from formats import quantized_mesh
from tests.pipeline.support import ROOT, cook, findings, heights, write_dem

TRIANGLES = {  # Over all levels, at fast, balanced and best.
    "Island": (7292, 5720, 5132),
    "Quarry": (10600, 7542, 5230),
    "Valley": (28549, 21242, 17492),
}


@pytest.mark.parametrize("name", TRIANGLES)
def test_the_fixtures_take_no_more_triangles(tmp_path, name):
    asset, counts = ROOT / f"fixtures/{name}.terrain", []
    for effort in ("fast", "balanced", "best"):
        counts.append(cook(asset, tmp_path, effort=effort).triangles)
        assert findings(tmp_path, asset) == []
    assert counts == pytest.approx(TRIANGLES[name], rel=0.02)  # Last bits differ between processors.


def test_triangles_are_ordered_for_the_cache_and_for_gzip(tmp_path):
    cook(write_dem(tmp_path / "a.tif", 30 * heights("hills", 220, 220)), tmp_path / "out", max_error=3)
    tileset = Tileset(tmp_path / "out")
    tile = max(map(tileset.read, tileset.tiles(tileset.levels[-1])), key=lambda tile: len(tile.triangles))
    entered = []
    for vertex in tile.triangles.ravel().tolist():
        if vertex not in entered[-32:]:
            entered.append(vertex)
    packed = quantized_mesh.compress(quantized_mesh.encode(dataclasses.replace(tile, normals=None)))
    assert len(entered) < 0.7 * len(tile.triangles)
    assert len(packed) < 4 * len(tile.triangles)
