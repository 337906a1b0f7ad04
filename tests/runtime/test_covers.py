"""What 3D Tiles and .glb files draw over the ground: water, paving and decks."""

import io
import json

import numpy as np
import pytest
import shapely
from PIL import Image

from cook import export, query
from cook.runtime import HeightSurface, Tileset
from cook.runtime.frame import to_geodetic
from formats import glb_tile, gltf
from tests.paint.support import opened, paint, toml, write_asset
from tests.pipeline.support import contents, cook, findings

FORMAT = {"format": "3d-tiles", "effort": "fast"}
Z, X = np.mgrid[:65, :65]
LAKE = {"tool": "lake", "points": [[10, 10], [40, 12], [36, 30], [12, 26]], "level": 5}
RIVER = {"tool": "river", "points": [[30.3, -2], [30.3, 66]], "width": 4, "depth": 1}
LAYERS = [{"name": "grass", "tint": "#00ff00"}, {"name": "tarmac", "tint": "#ff0000"}]
TARMAC = paint("tarmac", along="all-corridors")


def covers(folder, key, level=-1):
    """[n, 3, 3]: the x, z and height of a level's covers that have this key in their extras."""
    tileset, found = Tileset(folder), [np.empty((0, 3, 3))]
    for name in tileset.tiles(tileset.levels[level]):
        for cover in glb_tile.decode(tileset.read_bytes(name)).covers:
            points = to_geodetic(cover.positions) if tileset.tiling.is_globe else cover.positions * (1, -1, 1)
            found += [points[cover.triangles]] * (key in cover.extras)
    return np.vstack(found)


def plan(corners):
    return shapely.union_all(shapely.make_valid(shapely.polygons(corners[..., :2])))


def bridged(folder, end=(64, 32), **recipe):
    """A road over a gorge that runs from north to south."""
    lines = [([[0, 32, 10], [22, 32, 10]], {}), ([[22, 32], [40, 32]], {"bridge": "yes"})]
    lines.append(([[40, 32, 12], [*end, 12]], {}))
    features = [
        {"type": "Feature", "properties": tags, "geometry": {"type": "LineString", "coordinates": line}}
        for line, tags in lines
    ]
    (folder / "roads.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    road = {"tool": "corridor", "file": "../roads.geojson", "width": 4, "bank_slope": 3}
    heights = np.where(np.abs(X - 31) < 6, 0.0, 10)
    return write_asset(folder, heights, layers=LAYERS, steps=[road, TARMAC], **recipe)


@pytest.mark.parametrize(("depth", "compression"), [(0, "none"), (2, "none"), (2, "meshopt")])
def test_a_lake_is_level_water_on_every_level(tmp_path, depth, compression):
    asset = write_asset(
        tmp_path, 0 * X + 5.5, steps=[LAKE | {"depth": depth}], tiles={"compression": compression}
    )
    cook(asset, tmp_path / "out", **FORMAT)
    assert findings(tmp_path / "out", asset) == []
    for level in (0, -1):
        assert (
            plan(covers(tmp_path / "out", "water", level))
            .symmetric_difference(shapely.Polygon(LAKE["points"]))
            .area
            < 0.3
        )
    assert covers(tmp_path / "out", "water")[..., 2] == pytest.approx(5.01, abs=0.022)
    extras = [one.extras for one in gltf.decode((tmp_path / "out/0/0/0.glb").read_bytes()).primitives]
    assert extras == [{}, {"skirt": True}, {"water": "lake"}]


def test_a_setting_leaves_the_water_out(tmp_path):
    cook(write_asset(tmp_path, 0 * X + 5.0, steps=[LAKE], tiles={"water": False}), tmp_path / "out", **FORMAT)
    assert not len(covers(tmp_path / "out", "water"))


def test_a_river_falls_with_its_bed_reaches_its_banks_and_is_dry_under_a_later_road(tmp_path):
    road = {"tool": "corridor", "points": [[0, 50, 5], [64, 50, 5]], "width": 4, "bank_slope": 9}
    asset = write_asset(tmp_path, 10 - 0.1 * Z, steps=[RIVER, road])
    cook(asset, tmp_path / "out", **FORMAT)
    water = covers(tmp_path / "out", "water")
    x, z, heights = water[(water[..., 1] < 45).all(axis=1)].reshape(-1, 3).T
    over_bed = np.abs(x - 30.3) <= 2
    assert heights[over_bed] == pytest.approx(10 - 0.1 * z[over_bed], abs=0.06)
    across = np.linspace(20, 40, 201)
    low = HeightSurface.open(tmp_path / "out").height(across, 20) < 7.85
    assert low.sum() > 50 and shapely.intersects_xy(plan(water), across[low], 20).all()
    assert not shapely.intersects_xy(plan(water), 30.3, 50)


def test_the_shore_of_a_gentle_island_follows_the_level_of_the_sea(tmp_path):
    heights = 3 + 0.05 * (20 - np.hypot(X - 32, Z - 32))
    asset = write_asset(tmp_path, heights, water={"sea_level": 3}, mesh={"max_error": 0.5})
    cook(asset, tmp_path / "out", format="3d-tiles")
    assert findings(tmp_path / "out", asset) == []
    land = shapely.box(0, 0, 64, 64) - plan(covers(tmp_path / "out", "water"))
    assert land.symmetric_difference(shapely.Point(32, 32).buffer(20, 64)).area < 0.1 * 2 * np.pi * 20
    angles = np.linspace(0, 2 * np.pi, 100)
    shore = HeightSurface.open(tmp_path / "out").height(32 + 20 * np.cos(angles), 32 + 20 * np.sin(angles))
    assert shore == pytest.approx(3, abs=0.07)

    assert Tileset(tmp_path / "out").properties["seaLevel"] == 3
    for source in (asset, tmp_path / "out"):
        assert export(source, tmp_path / "land", landscape=True)["sea_level"] == 3
    export(asset, tmp_path / "sea.geojson")
    (sea,) = json.loads((tmp_path / "sea.geojson").read_text())["features"]
    assert sea["properties"] == {"kind": "sea", "level": 3}


def test_a_flattened_sea_that_is_one_sample_wide_has_no_shore(tmp_path):
    asset = write_asset(tmp_path, np.where((X == 9) & (Z % 9 < 4), -1.0, 1), water={"flatten": True})
    assert opened(asset).breaklines == []


def test_water_that_is_only_masked_lies_on_the_ground(tmp_path):
    cook(write_asset(tmp_path, 0.1 * X, water={"points": LAKE["points"]}), tmp_path / "out", **FORMAT)
    water = covers(tmp_path / "out", "water")
    assert plan(water).symmetric_difference(shapely.Polygon(LAKE["points"])).area < 4
    assert water[..., 2] == pytest.approx(0.1 * water[..., 0] + 0.02, abs=0.1)


def test_covers_on_the_globe(tmp_path):
    asset = bridged(tmp_path, tiles={"anchor": [7, 45], "base_height": -5}, water={"sea_level": 2})
    cook(asset, tmp_path / "out", max_error=1, **FORMAT)
    assert findings(tmp_path / "out", asset) == []
    assert np.median(covers(tmp_path / "out", "water")[..., 2]) == pytest.approx(2, abs=0.03)
    assert covers(tmp_path / "out", "deck")[..., 2].max() == pytest.approx(12, abs=0.01)
    assert query(tmp_path / "out", [(7, 45)]).points[0].decks == pytest.approx([10 + 20 / 18], abs=0.01)


def test_no_cover_hangs_beyond_a_clip(tmp_path):
    clip = {"points": [[0, 0], [16, 0], [16, 64], [0, 64]]}
    asset = bridged(tmp_path, tiles={"anchor": [7, 45], "clip": clip})
    recipe = asset / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("steps = [", f"steps = [{toml(LAKE)}, "))
    cook(asset, tmp_path / "out", max_error=1, **FORMAT)
    east = Tileset(tmp_path / "out").layer.bounds[2]
    assert not len(covers(tmp_path / "out", "deck"))
    for kind in ("water", "paving"):
        assert covers(tmp_path / "out", kind)[..., 0].max() == pytest.approx(east, abs=1e-6)


def test_a_road_narrower_than_a_cell_has_its_own_edge_and_leaves_no_smear(tmp_path):
    road = {"tool": "corridor", "points": [[0, 20.2], [64, 41]], "width": 0.7}
    asset = write_asset(tmp_path, 0.1 * X, layers=LAYERS, steps=[road, TARMAC])
    cook(asset, tmp_path / "out", **FORMAT)
    wanted = shapely.LineString(road["points"]).buffer(0.35, cap_style="flat") & shapely.box(0, 0, 64, 64)
    assert plan(covers(tmp_path / "out", "paving")).symmetric_difference(wanted).area < 0.01 * wanted.area
    export(asset, tmp_path / "a.glb")
    for path in (tmp_path / "out/2/1/2.glb", tmp_path / "a.glb"):
        model = gltf.decode(path.read_bytes())
        assert np.array(Image.open(io.BytesIO(model.image)))[..., 0].max() < 10
        assert model.primitives[-1].material == gltf.Material("tarmac", (1, 0, 0))


def test_a_road_can_be_driven_over_its_bridge(cli, tmp_path):
    asset = bridged(tmp_path)
    cook(asset, tmp_path / "out", **FORMAT)
    cook(asset, tmp_path / "qm", effort="fast")
    assert findings(tmp_path / "out", asset) == []
    x = np.linspace(0, 64, 257)
    wanted = np.interp(x, [22, 40], [10, 12])
    for path in (asset, tmp_path / "out", tmp_path / "qm"):
        stack = HeightSurface.open(path).with_decks()
        assert stack.height(x, 33.5, wanted) == pytest.approx(wanted, abs=0.011)
        assert stack.height(31, 32, 1) == pytest.approx(0, abs=0.1) and np.isnan(stack.heights(31, 34.1)[1])
    assert (
        plan(covers(tmp_path / "out", "deck")).symmetric_difference(shapely.box(22, 30, 40, 34)).area < 0.05
    )
    assert "deck at 11.0000 m" in cli("query", tmp_path / "out", "--at", "31,32").out
    (hit,) = query(tmp_path / "out", rays=[(31, 50, 32, 0, -1, 0)]).rays
    assert (hit.distance, hit.material) == (pytest.approx(39), "tarmac")


def test_roads_without_heights_climb_to_a_bridge_that_has_them(tmp_path):
    asset, lines = bridged(tmp_path), tmp_path / "roads.geojson"
    roads = json.loads(lines.read_text())
    for feature, heights in zip(roads["features"], ([], [11.5], []), strict=True):
        feature["geometry"]["coordinates"] = [
            point[:2] + heights for point in feature["geometry"]["coordinates"]
        ]
    lines.write_text(json.dumps(roads))
    heights = HeightSurface.open(asset).with_decks().height(np.linspace(0, 64, 257), 32, 99)
    assert heights.max() == pytest.approx(11.5) and np.abs(np.diff(heights)).max() < 0.03


def test_a_deck_fills_the_corner_where_its_road_turns(tmp_path):
    stack = HeightSurface.open(bridged(tmp_path, end=(60, 52))).with_decks()
    assert stack.heights(40.5, 30.3)[1] == pytest.approx(12, abs=0.1)


def test_a_moved_bridge_and_a_new_sea_level_reach_the_tiles(tmp_path):
    for level, ends in ((2, "22, 32], [40"), (3, "22, 32], [31, 36], [40")):
        asset = bridged(tmp_path, water={"sea_level": level})
        lines = tmp_path / "roads.geojson"
        lines.write_text(lines.read_text().replace("22, 32], [40", ends))
        cook(asset, tmp_path / "out", **FORMAT)
    cook(asset, tmp_path / "clean", **FORMAT)
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_a_glb_has_the_water_and_the_deck_after_the_ground(tmp_path):
    export(bridged(tmp_path, water={"sea_level": 2}), tmp_path / "a.glb", bbox=(20, 20, 35, 40))
    ground, *others = gltf.decode((tmp_path / "a.glb").read_bytes()).primitives
    assert ground.extras == {} and {next(iter(one.extras)) for one in others} == {"water", "paving", "deck"}
    assert all(one.attributes["POSITION"][:, 0].max() <= 35 for one in others)
