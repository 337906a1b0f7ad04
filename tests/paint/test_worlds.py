"""A world whose sources are assets keeps their paint, holes and lines."""

import numpy as np
import pytest
import shapely
from PIL import Image

from cook.api.build import build
from cook.api.verify import verify
from cook.runtime import HeightSurface, Tileset, stitch
from cook.workspace import Workspace
from tests.paint.support import all_weights, opened, paint, painted, rect, toml, write_asset

FLAT = np.zeros((17, 17))
GREEN = [{"name": "grass"}, {"name": "rock"}]
DRY = [{"name": "sand"}, {"name": "rock"}, {"name": "snow", "overlay": True}]


def world(folder, *sources, **more):
    groups = [{"files": [name], **settings} for name, settings in sources]
    (path := folder / "world.toml").write_text(
        "".join(f"{key} = {toml(value)}\n" for key, value in {"source": groups, **more}.items())
    )
    return path


def test_layers_merge_by_name_and_each_sample_has_its_winners_paint(tmp_path):
    a = write_asset(tmp_path / "A.terrain", FLAT, layers=GREEN, steps=[paint("rock", rect(2, 2, 14, 5))])
    b = write_asset(tmp_path / "B.terrain", FLAT, layers=DRY, steps=[paint("snow"), paint("rock", amount=9)])
    path = world(tmp_path, ("A.terrain", {}), ("B.terrain", {"offset": [10, 0]}))
    asset = opened(path)
    assert [layer["name"] for layer in asset.paint.layers] == ["grass", "rock", "sand", "snow"]
    weights = all_weights(asset)
    np.testing.assert_array_equal(weights[:2, :, :10], all_weights(opened(a))[:, :, :10])
    np.testing.assert_array_equal(weights[[2, 1, 3], :, 10:], all_weights(opened(b)))
    assert not weights[0, :, 10:].any() and not weights[2:, :, :10].any()


def test_a_members_new_paint_reaches_the_tiles_and_the_world_paints_over_it(tmp_path):
    sources = ("A.terrain", {"offset": [100, 50]}), ("B.terrain", {"offset": [116, 50]})
    path = world(tmp_path, *sources, layers=[{"name": "mud"}], steps=[paint("sand", rect(100, 60, 105, 66))])
    write_asset(tmp_path / "B.terrain", FLAT[:9, :9], 2, layers=DRY)
    for steps, there in (([], "grass"), ([paint("rock", rect(0, 0, 8, 8))], "rock")):
        write_asset(tmp_path / "A.terrain", FLAT, layers=GREEN, steps=steps)
        build([path], tmp_path / "out", strict=True).raise_errors()
        found = HeightSurface.open(tmp_path / "out").material([103, 103, 112, 125], [53, 63, 63, 55])
        assert found.tolist() == [there, "sand", "grass", "sand"]


def test_holes_and_road_edges_move_with_their_asset_unless_they_are_covered(tmp_path):
    steps = [
        {"tool": "hole", "target": rect(2.5, 2.5, 14.5, 4.5)},
        {"tool": "corridor", "points": [[1, 10.3], [15, 10.3]], "width": 3},
    ]
    write_asset(tmp_path / "A.terrain", FLAT, steps=steps)
    write_asset(tmp_path / "B.terrain", FLAT)
    path = world(tmp_path, ("A.terrain", {"offset": [100, 50]}), ("B.terrain", {"offset": [110, 50]}))
    assert opened(path).holes.equals(shapely.box(102.5, 52.5, 110, 54.5))
    build([path], tmp_path / "out", strict=True).raise_errors()
    assert verify(tmp_path / "out", path).findings == []
    tileset = Tileset(tmp_path / "out")
    assert np.isnan(HeightSurface(tileset).height([105, 112], 53.5)).tolist() == [True, False]
    x, _, z = stitch(tileset, tileset.tiles(tileset.levels[-1])).positions.T
    for edge in (58.8, 61.8):
        assert 109 < x[np.abs(z - edge) < 0.01].max() < 110.01

    opened(world(tmp_path, ("A.terrain", {}), tiles={"anchor": [7, 45]}), workspace := Workspace())
    assert "those of its sources are filled" in workspace.warnings[0]


@pytest.mark.parametrize(
    ("channel", "weight"), [("red", 255), ("g", 10), ("blue", 0), ("alpha", 51), ("grey", 16), (None, 16)]
)
def test_paint_import_takes_a_channel_and_warns_of_colour_without_one(tmp_path, channel, weight):
    Image.new("RGBA", (4, 4), (255, 10, 0, 51)).save(tmp_path / "a.png")
    step = {"tool": "paint-import", "layer": "rock", "file": "../a.png"} | (
        {"channel": channel} if channel else {}
    )
    painted(tmp_path, FLAT, step)
    assert (all_weights(opened(tmp_path / "A.terrain", workspace := Workspace()))[1] == weight).all()
    assert ["is in colour" in warning for warning in workspace.warnings] == [True] * (channel is None)
