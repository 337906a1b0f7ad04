"""Other tools' tiles: the sound ones pass, and each known oddity is found."""

import json
import shutil

import pytest

from cook.api.verify import verify
from cook.runtime.tileset import read_tile

pytestmark = pytest.mark.conformance

ODDITIES = {
    "cesium-native/tile.32bitIndices.terrain": {"order": 3, "winding": 1},
    "heremaps/tile-opentin.terrain": {"coverage": 0.002, "horizon": 7.469e6},
    "loaders.gl/maptiler_10_1070_778.terrain": {"winding": 746},
    "loicgasser/9_533_383.terrain": {"winding": 94, "horizon": 0.866},
}


def test_each_tile_alone(outside):
    root = outside / "public-tiles"
    paths = sorted(root.rglob("*.terrain*"))
    assert len(paths) >= 19
    for path in paths:
        figures = {finding.check: finding.figure for finding in verify(path).findings}
        assert figures == pytest.approx(ODDITIES.get(path.relative_to(root).as_posix(), {}), rel=1e-3), path


def lay_out(folder, path, level, x, y):
    """A tileset of one tile, whose ancestors are elsewhere."""
    available = [[]] * level + [[{"startX": x, "startY": y, "endX": x, "endY": y}]]
    layer = {"format": "quantized-mesh-1.0", "tiles": ["{z}/{x}/{y}.terrain"], "available": available}
    (folder / f"{level}/{x}").mkdir(parents=True)
    (folder / "layer.json").write_text(json.dumps(layer | {"parentUrl": "../world"}))
    shutil.copy(path, folder / f"{level}/{x}/{y}.terrain")
    return folder


@pytest.mark.parametrize(
    ("name", "level", "x", "y"),
    [
        ("cesium-native/9_759_335/9_759_335.terrain", 9, 759, 335),
        ("cesium-native/tile.octvertexnormals.terrain", 0, 0, 0),
        ("loicgasser/10_1563_590_light_watermask.terrain.gz", 10, 1563, 590),
        ("loicgasser/9_769_319_watermask.terrain", 9, 769, 319),
    ],
)
def test_volumes_fit_the_right_place_and_no_other(outside, tmp_path, name, level, x, y):
    path = outside / "public-tiles" / name
    right = verify(lay_out(tmp_path / "right", path, level, x, y))
    has_metadata = read_tile(path).metadata is not None  # Which this layer.json does not announce.
    assert [finding.check for finding in right.findings] == ["extensions"] * has_metadata
    beside = verify(lay_out(tmp_path / "beside", path, level, x + 1, y))
    assert "horizon" in {finding.check for finding in beside.findings}
