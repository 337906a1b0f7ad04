"""Rivers, lakes and the sea."""

import json

import numpy as np
import pytest

import cook
from cook.runtime import HeightSurface
from tests.inputs.support import at, save
from tests.recipe.support import (
    edited,
    hills,
    opened,
    refusal,
    step,
    warnings_of,
    whole,
    write_asset,
    write_dem,
    write_features,
    write_recipe,
)  # fmt: skip

Z, X = np.mgrid[:61, :121].astype(float)
VALLEY = 30 - X / 10 + 4 * np.sin(X / 7) + np.abs(Z - 30) / 5


def square(x, z, size, *height):
    return [[x + i * size, z + j * size, *height] for i, j in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]


def bed_along(asset, start, end):
    return asset.beds.heights(*np.linspace(start, end, 900).T, 0)


def wet(asset, x, y):
    x, y = np.broadcast_arrays(np.array(x, float), np.array(y, float))
    return asset.water.mask(
        x, y, asset.beds.ground.heights(99, x, y) if asset.beds else heights_at(asset, x, y)
    ).tolist()


def heights_at(asset, x, y):
    return asset.water.ground.heights(99, x, y)


@pytest.mark.parametrize("steps", ["one", "two"])
def test_no_bed_rises_downstream_and_tributaries_meet_at_one_level(tmp_path, steps):
    lines = [[0, 30], [120, 30]], [[50, 0], [60, 30]]
    if steps == "one":
        file = write_features(tmp_path / "a.json", *(("LineString", line) for line in lines))
        rivers = [step("river", file=file, width=4, depth=1.5)]
    else:
        rivers = [step("river", points=line, width=4, depth=1.5) for line in lines]
    asset = edited(tmp_path, VALLEY, *rivers)
    main, tributary = (bed_along(asset, *line) for line in lines)
    assert np.diff(main).max() < 1e-3 and np.diff(tributary).max() < 1e-3 and np.diff(tributary).min() > -0.05
    cut = np.minimum.accumulate(np.interp(np.linspace(0, 120, 900), X[0], VALLEY[30])) - 1.5 - main
    assert (
        cut.min() > -0.03 and np.abs(np.delete(cut, range(380, 460))).max() < 0.07
    )  # Level at the confluence.
    assert (whole(asset) <= VALLEY).all() and wet(asset, [20, 20, 55], [31, 33, 15]) == [True, False, True]


def test_a_tributary_that_is_dug_first_does_not_dam_the_river(tmp_path):
    lines = [[50, 0], [60, 30]], [[0, 30], [120, 30]]
    source = write_asset(tmp_path, VALLEY, steps=[step("river", points=line, width=4) for line in lines])
    assert np.diff(bed_along(opened(source), *lines[1])).max() < 1e-3
    assert "the main river's step first" in warnings_of(source)[0]


def test_a_river_has_rounded_banks(tmp_path):
    river = step("river", points=[[-9, 7.5], [39, 7.5]], width=3, depth=2, bank_slope=1)
    section = whole(opened(write_asset(tmp_path, 0 * X, 0.25, steps=[river])))[:, 60]
    assert section[[0, 24, 30, 36]].tolist() == [0, -2, -2, -2]
    assert np.abs(np.diff(section, 2)).max() < 0.04  # A sharp foot or top would give 0.25.


def test_a_river_drawn_upstream_is_reported(tmp_path):
    river = step("river", points=[[120, 30], [0, 30]], width=4)
    assert "higher than it starts" in warnings_of(write_asset(tmp_path, VALLEY, steps=[river]))[0]
    assert not warnings_of(write_asset(tmp_path, VALLEY, steps=[river | {"reverse": True}]))


def test_each_lake_takes_its_own_level_and_keeps_its_islands(tmp_path):
    file = write_features(
        tmp_path / "a.json",
        ("Polygon", [square(5, 5, 20, 1616), square(10, 10, 6, 1616)], {}),
        ("Polygon", [square(35, 5, 20, 7)], {"ele": "440"}),
        ("Polygon", [square(65, 5, 20)], {"ele": None}),
    )
    asset = edited(tmp_path, VALLEY, step("lake", file=file, level="ele"))
    lowest = VALLEY[25, 65:86].min()
    assert whole(asset)[[7, 13, 13, 13, 40], [7, 13, 45, 75, 75]].tolist() == [
        1616,
        VALLEY[13, 13],
        440,
        lowest,
        VALLEY[40, 75],
    ]
    assert wet(asset, [7, 13, 45, 30], [7, 13, 13, 13]) == [True, False, True, False]
    assert 'no feature has the property "el"' in refusal(
        write_asset(tmp_path, VALLEY, steps=[step("lake", file=file, level="el")])
    )
    flatten = step("flatten", {"mode": "polygon", "file": file})
    assert 'tool = "lake"' in warnings_of(write_asset(tmp_path, VALLEY, steps=[flatten]))[0]


def test_a_lake_with_a_depth_is_dug_from_its_shore(tmp_path):
    asset = edited(
        tmp_path, 0 * X + 5, step("lake", points=square(10, 10, 40), level=4, depth=3, bank_slope=0.5)
    )
    assert whole(asset)[30, [9, 10, 13, 16, 30]].tolist() == [5, 4, 2.5, 1, 1]


@pytest.mark.parametrize("depth", [0, 2])
def test_a_cooked_lake_is_level_up_to_its_shore(tmp_path, cli, depth):
    shore = [[21.3, 30.7], [120.2, 22.1], [131.9, 99.4], [40.5, 141.3]]
    steps = [step("river", points=[[0, 70], [160, 60]], width=3, bank_width=30),
             step("lake", points=shore, level=-7, depth=depth),
             step("corridor", points=[[80, 0, 2], [90, 160, 2]], width=5)]  # fmt: skip
    source = write_asset(tmp_path, np.nan_to_num(hills(41, 41)), 4, steps=steps)
    cook.build(source, out := tmp_path / "out", jobs=1).raise_errors()
    assert cli("verify", out, "--source", source, "-j1").status == 0
    x, z = (np.linspace(shore[0], shore[3], 50)[1:-1] + np.array([0.01 if depth else 0.4, 0])).T
    np.testing.assert_allclose(HeightSurface.open(out).height(x, z), -7, atol=0.02)
    assert wet(opened(source), [60, 86], [100, 100]) == [True, False]


def coast(tmp_path, **water):
    """A sea floor in the west, and in the east a basin below sea level; the geoid is at 50 m."""
    save(tmp_path / "geoid.tif", np.full((3, 3), 50.0), at(6, 47, 1), "EPSG:4326")
    ground = np.select([X < 40, X > 100], [-700.0, -20.0], 30.0)
    recipe = write_dem(
        tmp_path, ground, "EPSG:4326", 7, 46, 0.001, water={"sea_level": 0, "flatten": True} | water
    )
    recipe.write_text(recipe.read_text().replace('"dem.tif"]', '"dem.tif"], geoid = "geoid.tif"'))
    asset = opened(recipe)
    return whole(asset)[30, [10, 70, 110]].tolist(), wet(asset, [7.01, 7.07, 7.11], 45.97)


def test_the_sea_is_held_on_the_geoid(tmp_path):
    assert coast(tmp_path) == ([50, 80, 50], [True, False, True])
    sea, lake = square(6.9, 45.9, 0.1395), square(7.06, 45.96, 0.02)
    file = write_features(tmp_path / "coast.json", ("Polygon", [sea]), ("Polygon", [lake]))
    assert coast(tmp_path, file=file) == ([50, 80, 30], [True, True, False])


def test_the_solved_lines_are_exported(tmp_path):
    roads = write_features(
        tmp_path / "roads.json",
        ("LineString", [[0, 10], [40, 10]], {"name": "west"}),
        ("LineString", [[40, 10], [50, 10]], {"bridge": "yes"}),
        ("LineString", [[50, 10], [80, 10]], {"bridge": "yes"}),
        ("LineString", [[80, 10], [120, 10]]),
    )
    steps = [
        step("river", points=[[60, 60], [60, 0]], width=3),
        step("lake", points=square(90, 40, 9), level=3),
        step("corridor", file=roads, width=6, depth=0.5, bank_width=0),
        step("raise", amount=1),
    ]
    cook.export(write_asset(tmp_path, X / 20 + Z / 100, steps=steps), out := tmp_path / "lines.geojson")
    features = json.loads(out.read_text())["features"]
    facts = [
        [each["properties"].get(key) for key in ("kind", "width", "on_ground", "level")] for each in features
    ]
    assert facts == [
        ["river", 3, True, None],
        *[["road", 6, True, None]] * 2,
        *[["road", 6, False, None]] * 2,
        ["lake", None, None, 4],
    ]
    assert "west" in [each["properties"].get("name") for each in features]
    x, _, heights = np.vstack([each["geometry"]["coordinates"] for each in features[1:5]]).T
    np.testing.assert_allclose(heights, x / 20 + 1.1, atol=1e-3)


def river_profile(source):
    """The exported river's x and water level."""
    cook.export(source, source.with_name("lines.geojson"))
    features = json.loads(source.with_name("lines.geojson").read_bytes())["features"]
    line = next(one for one in features if one["properties"]["kind"] == "river")["geometry"]["coordinates"]
    return np.array(line).T[[0, 2]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("depth", [0, 4])
def test_a_river_enters_and_leaves_a_lake_at_its_level(tmp_path, depth, order):
    ground = 10.5 + np.clip(40 - X, 0, None) / 10 - 8 * ((abs(X - 60) < 20) & (abs(Z - 30) < 20))
    lake = step("lake", points=square(40.4, 10.4, 39.2), level=10, depth=depth)
    river = step("river", points=[[0, 30], [120, 30]], width=4, depth=2.5)
    source = write_asset(tmp_path, ground, steps=[lake, river][::order])
    assert np.interp([20, 45, 60, 85, 120], *river_profile(source)) == pytest.approx(
        [12.5] + [10] * 4, abs=0.02
    )
    assert whole(opened(source))[30, [60, 100]] == pytest.approx([2.5 if depth else 10, 7.5], abs=0.02)
    assert not warnings_of(source)


@pytest.mark.parametrize("course", [{"points": [[60, 30], [120, 30]]}, {"from": [60, 30]}])
def test_a_river_does_not_drain_the_lake_of_a_later_step(tmp_path, course):
    ground = 11 - np.clip(X - 80, 0, None) / 10 + abs(Z - 30) / 20 - 8 * (np.hypot(X - 60, Z - 30) < 15)
    steps = [step("river", width=4, **course), step("lake", at=[60, 30], level=10)]
    editor = cook.Editor(write_asset(tmp_path, ground, steps=steps[:1]))
    drained = editor.heights((2, 0))
    assert (2, 0) in editor.apply(steps[1]).chunks
    source = write_asset(tmp_path, ground, steps=steps)
    assert whole(opened(source))[30, [60, 85]] == pytest.approx([10, 9], abs=0.02)
    assert not warnings_of(source)
    np.testing.assert_array_equal(editor.heights(), whole(opened(source)))
    editor.undo()
    np.testing.assert_array_equal(editor.heights((2, 0)), drained)
    cook.build(source, tmp_path / "out", jobs=1, format="3d-tiles").raise_errors()
    assert cook.verify_tiles(tmp_path / "out", source, jobs=1).ok


def test_a_river_that_is_dug_long_before_the_lake_that_it_leaves_is_a_warning(tmp_path):
    ground = 10.5 - 8 * (np.hypot(X - 60, Z - 30) < 15)
    steps = [
        step("river", points=[[60, 30], [120, 30]], width=4),
        step("smooth", target={"mode": "brush", "points": [[5, 5]], "radius": 4}),
        step("lake", points=square(40, 10, 40), level=10),
    ]
    assert "leaves it 7.5 m below its level" in warnings_of(write_asset(tmp_path, ground, steps=steps))[-1]
    assert not warnings_of(write_asset(tmp_path, ground, steps=steps[::-1]))


@pytest.mark.parametrize("flatten", [False, True])
def test_a_river_stops_falling_at_the_sea_and_builds_nothing_in_it(tmp_path, flatten):
    beach, river = 10 - X / 6, step("river", points=[[0, 30], [110, 30]], width=4)
    source = write_asset(tmp_path, beach, steps=[river], water={"sea_level": 0, "flatten": flatten})
    assert np.interp([30, 60, 110], *river_profile(source)) == pytest.approx([5, 0, 0], abs=0.02)
    assert whole(opened(source))[:, 75:] == pytest.approx(0 if flatten else beach[:, 75:])


def test_banks_stay_near_a_stream_in_a_steep_valley_and_end_in_no_wall(tmp_path):
    valley, stream = abs(Z - 30) - X / 50, step("river", points=[[0, 30], [120, 30]], width=4)
    source = write_asset(tmp_path, valley, steps=[stream])
    section = whole(opened(source))[30:, 60]
    assert (section[25:] == valley[55:, 60]).all() and np.diff(section).max() < 3 and not warnings_of(source)
    straight = whole(edited(tmp_path, valley, stream | {"bank_width": 100}))[30:, 60]
    assert np.diff(straight)[10:] == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("fine", [200, -30])
def test_a_blended_sheet_meets_a_flattened_sea_with_no_wall(tmp_path, fine):
    coast = np.where(np.mgrid[:8, :8][0] < 4, 400.0, -1200)
    save(tmp_path / "coarse.tif", coast, at(500_000, 5_007_000, 1000), "EPSG:32632")
    save(tmp_path / "fine.tif", np.full((61, 61), float(fine)), at(502_000, 5_005_000, 50), "EPSG:32632")
    sources = [{"files": ["coarse.tif"]}, {"files": ["fine.tif"], "blend": 500}]
    ground = opened(write_recipe(tmp_path / "a.toml", source=sources, water={"flatten": True})).water.ground
    y = np.linspace(5_002_000, 5_005_000, 61)
    outside, inside, middle = (
        ground.heights(99, np.full(61, x), y) for x in (501_999.0, 502_001.0, 503_500.0)
    )
    assert inside == pytest.approx(outside, abs=1) and middle[10:51] == pytest.approx(max(fine, 0))
