"""A world whose sources are assets keeps their paint, holes and lines."""

import json
import pickle

import numpy as np
import pytest
import shapely
from PIL import Image

from cook import export
from cook.api.build import build
from cook.api.verify import verify
from cook.errors import InputError
from cook.runtime import HeightSurface, Tileset, stitch
from cook.workspace import Workspace
from formats import glb_tile
from formats.terrain_json import GridDocument
from tests.paint.support import all_weights, opened, paint, painted, rect, toml, write_asset
from tests.pipeline.support import contents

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


def posed(folder, name, heights, position=(0, 0, 0), rotation=(1, 0, 0, 0), **recipe):
    depth, width = heights.shape
    fields = {"width": width, "depth": depth, "sizeX": width - 1, "sizeZ": depth - 1}
    fields["transform"] = {"position": list(position), "rotation": list(rotation)}
    return write_asset(folder / name, GridDocument(fields, heights), **recipe)


def features(path):
    export(path, out := path.with_suffix(".geojson"))
    return json.loads(out.read_text())["features"]


SLOPE = 0.3 * np.mgrid[:17, :17][0]
ROAD = {"tool": "corridor", "points": [[0, 5.4, 2], [16, 5.6, 2.5]], "width": 0.6}
POND = {"tool": "lake", "points": [[3, 10], [9, 10], [9, 14], [3, 14]], "level": 3, "depth": 1}


@pytest.mark.parametrize("degrees", [0, 90, 30])
def test_an_asset_lies_where_its_transform_puts_it_with_its_beds_and_water(tmp_path, degrees):
    angle = np.radians(degrees)
    steps = [ROAD, POND, paint("rock", along="all-corridors")]
    rotation = np.cos(angle / 2), 0, np.sin(angle / 2), 0
    posed(tmp_path, "A.terrain", SLOPE, (100, 7, 50), rotation, layers=GREEN, steps=steps)
    path = world(tmp_path, ("A.terrain", {}))
    build([path], tmp_path / "out", strict=True, format="3d-tiles").raise_errors()
    assert verify(tmp_path / "out", path).findings == []

    def place(x, z):
        return 100 + x * np.cos(angle) + z * np.sin(angle), 50 - x * np.sin(angle) + z * np.cos(angle)

    x = np.linspace(0.5, 15.5, 40)
    for surface in map(HeightSurface.open, (path, tmp_path / "out")):
        assert surface.height(*place(x, 5.6 + x / 80)) == pytest.approx(9 + x / 32, abs=0.011)
    road, lake = features(path)
    assert road["geometry"]["coordinates"][0] == pytest.approx([*place(0, 5.4), 9], abs=0.01)
    assert (lake["properties"]["level"], lake["properties"]["asset"]) == (10, "A")
    tileset = Tileset(tmp_path / "out")
    tiles = (glb_tile.decode(tileset.read_bytes(name)) for name in tileset.tiles(tileset.levels[-1]))
    assert {next(iter(cover.extras)) for tile in tiles for cover in tile.covers} == {"water", "paving"}


def test_an_offset_replaces_the_transform_and_an_asset_is_placed_twice(tmp_path):
    posed(tmp_path, "A.terrain", SLOPE, (900, 7, 900), (1, 1, 0, 0), steps=[POND], water={"sea_level": 1})
    path = world(
        tmp_path, ("A.terrain", {"offset": [0, 0]}), ("A.terrain", {"offset": [16, 0], "height_offset": 0.5})
    )
    found = [(one["properties"]["kind"], one["properties"]["level"]) for one in features(path)]
    assert found == [("lake", 3), ("lake", 3.5), ("sea", 1), ("sea", 1.5)]
    build([path], tmp_path / "out", strict=True).raise_errors()
    assert verify(tmp_path / "out", path).findings == []
    with pytest.raises(InputError, match="tilts it"):
        opened(world(tmp_path, ("A.terrain", {})))


def test_a_river_of_the_worlds_leaves_an_assets_lake_at_its_level(tmp_path):
    posed(tmp_path, "A.terrain", 0 * SLOPE + 3.2, (100, 7, 50), steps=[POND | {"depth": 2}])
    outlet = {"tool": "river", "points": [[106, 62], [116, 62]], "width": 1, "depth": 0.3}
    path = world(tmp_path, ("A.terrain", {}), steps=[outlet])
    build([path], tmp_path / "out", strict=True).raise_errors()
    assert verify(tmp_path / "out", path).findings == []
    assert HeightSurface.open(path).height(114, 62) == pytest.approx(9.7, abs=0.01)


def test_a_road_of_the_worlds_joins_an_assets_and_leaves_it_as_it_is(tmp_path):
    posed(tmp_path, "A.terrain", SLOPE, steps=[ROAD | {"width": 2}])
    spur = {"tool": "corridor", "points": [[8, 16], [8, 5.5]], "width": 2, "max_grade": 0.4}
    path = world(tmp_path, ("A.terrain", {}), steps=[spur])
    build([path], tmp_path / "out", strict=True).raise_errors()
    assert verify(tmp_path / "out", path).findings == []
    heights = HeightSurface.open(tmp_path / "out").height(8, np.linspace(5, 9, 81))
    assert heights[:28] == pytest.approx(2.25, abs=0.02) and np.abs(np.diff(heights)).max() < 0.04


@pytest.mark.parametrize("blended", [(), ("B",), ("A", "B")])
def test_a_cliff_between_assets_gets_a_note_and_blend_removes_it(tmp_path, blended):
    for name, position in (("A", (0, 0, 0)), ("B", (16, 8, 0))):
        posed(tmp_path, f"{name}.terrain", FLAT, position, steps=[ROAD | {"points": [[0, 5.4], [16, 5.4]]}])
    path = world(tmp_path, *((f"{name}.terrain", {"blend": 12} if name in blended else {}) for name in "AB"))
    report = build([path], tmp_path / "out", strict=True)
    report.raise_errors()
    assert verify(tmp_path / "out", path).findings == []
    noted = any("wall 8 m high" in note and "of B.terrain" in note for note in report.assets[0].notes)
    heights = HeightSurface.open(tmp_path / "out").height(np.arange(33), np.array([[0], [5.4], [12]]))
    assert noted != bool(blended) and (np.abs(np.diff(heights)).max() < 1.2) == bool(blended)
    assert heights[:, [0, -1]] == pytest.approx(np.tile([0, 8], (3, 1)), abs=0.1)


def test_an_edit_to_a_members_beds_and_water_reaches_the_tiles(tmp_path):
    for change in (0, 0.2):
        steps = [
            ROAD | {"width": 0.6 + change},
            POND | {"level": 3 + change},
            paint("rock", along="all-corridors"),
        ]
        posed(
            tmp_path,
            "A.terrain",
            SLOPE,
            (5, 1, 5),
            layers=GREEN,
            steps=steps,
            water={"sea_level": 1 + change},
        )
        build(
            [path := world(tmp_path, ("A.terrain", {}))], tmp_path / "out", format="3d-tiles"
        ).raise_errors()
    build([path], tmp_path / "clean", format="3d-tiles").raise_errors()
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")
    copy = pickle.loads(pickle.dumps(opened(path)))  # As worker processes get it.
    assert copy.beds.heights(np.array([13.0]), np.array([10.5]), 0) == pytest.approx(3.25)
