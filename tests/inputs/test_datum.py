"""Vertical and horizontal datums."""

import numpy as np
import pyproj
import pytest

import cook
from cook.errors import InputError
from cook.runtime import Tileset
from cook.sources.crs import convert
from cook.sources.geoid import find_geoid
from cook.surface.placement import Placement
from tests.inputs import cooking
from tests.inputs.forms import npy
from tests.inputs.support import UTM, WGS84, at, hills, read, save

FLAT = np.zeros((11, 11))


def world_geoid(folder, west=-180):
    """50 + latitude / 3 + 20 sin(longitude), without a second copy of its first column."""
    latitude, longitude = np.mgrid[90:-91:-1, west : west + 360]
    heights = 50 + latitude / 3 + 20 * np.sin(np.radians(longitude))
    return save(folder / "geoid.tif", heights, at(west, 90, 1), WGS84)


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(("x", "y"), [(7, 44), (-0.5, 0), (179.5, -17), (300, 90), (-180, -89)])
def test_a_geoid_is_added_anywhere_on_earth(west, x, y, tmp_path):
    found = read(save(tmp_path / "t.tif", FLAT, at(x, y, 0.1), WGS84), geoid=world_geoid(tmp_path, west))
    row, column = np.mgrid[:11, :11] / 10
    np.testing.assert_allclose(
        found.heights, 50 + (y - row) / 3 + 20 * np.sin(np.radians(x + column)), atol=1e-3
    )


def test_a_geoid_is_added_to_a_projected_source_after_its_scale_and_offset(tmp_path):
    path = save(tmp_path / "t.tif", hills(9, 9))
    found = read(path, geoid=world_geoid(tmp_path), height_scale=2, height_offset=-3)
    x, y = pyproj.Transformer.from_crs(UTM, WGS84, always_xy=True).transform(500_000, 5_000_000)
    sea = 50 + y / 3 + 20 * np.sin(np.radians(x))
    np.testing.assert_allclose(found.heights, hills(9, 9) * 2 - 3 + sea, atol=1e-3)
    assert (
        found.mosaic.datum == "taken as above sea level, plus -3 m, made ellipsoidal with geoid.tif (+68.2 m)"
    )


def test_a_regional_geoid_need_only_cover_the_ground(tmp_path):
    geoid = save(tmp_path / "geoid.tif", [[40.0, 41.0], [42.0, 43.0]], at(6, 46, 1), WGS84)
    heights = np.pad(np.zeros((30, 30)), (0, 5), constant_values=np.nan)
    found = read(save(tmp_path / "t.tif", heights, at(7 - 0.029, 45.029, 0.001), WGS84), geoid=geoid)
    row, column = np.mgrid[-29:6, -29:6] / 1000
    np.testing.assert_allclose(found.heights, heights + 43 + 2 * row + column)


def test_the_datum_that_was_assumed_is_said(tmp_path):
    assert read(save(tmp_path / "a.tif", FLAT)).mosaic.datum == "taken as above sea level"
    assert read(save(tmp_path / "b.tif", FLAT, crs=f"{UTM}+5773")).mosaic.datum == "EGM96 height"
    ellipsoidal = save(tmp_path / "c.tif", FLAT, at(6, 45, 0.1), "EPSG:4979")
    assert read(ellipsoidal).mosaic.datum == "ellipsoidal"
    assert "ellipsoidal already" in read(ellipsoidal, geoid=world_geoid(tmp_path)).warnings


def test_a_geoid_that_cannot_serve_is_refused(tmp_path):
    dem, game = save(tmp_path / "t.tif", FLAT, at(6, 45, 0.1), WGS84), npy(tmp_path / "t.npy", FLAT)
    for source, geoid, cause in [
        (
            dem,
            save(tmp_path / "far.tif", FLAT, at(60, 45, 1), WGS84),
            "no value at 6, 45; the `geoid` must cover",
        ),
        (
            dem,
            save(tmp_path / "high.tif", FLAT + 900, at(0, 50, 1), WGS84),
            "is 900 m at 6, 45, so it is no geoid",
        ),
        (dem, save(tmp_path / "gap.tif", FLAT - 88.8888, at(0, 50, 1), WGS84), "no value at 6, 45"),
        (dem, game, "not one georeferenced grid"),
        (game, dem, "use `height_offset`"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(source, geoid=geoid)


@pytest.mark.parametrize(("x", "y", "height"), [(0, 0, 17.16), (79, 4.75, -106.9), (0, 90, 13.61)])
def test_egm96_is_built_in(x, y, height, tmp_path):
    found = read(save(tmp_path / "t.tif", FLAT, at(x, y, 0.01), WGS84), geoid=find_geoid("EGM96"))
    assert found.heights[0, 0] == pytest.approx(height, abs=0.1)


def test_other_geoids_are_found_in_projs_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(pyproj.datadir, "get_user_data_dir", lambda: str(tmp_path))
    with pytest.raises(ValueError, match=f"us_nga_egm08_25.*{tmp_path.name}"):
        find_geoid("egm2008")
    (grid := tmp_path / "us_nga_egm08_25.tif").touch()
    assert {find_geoid(name) for name in ("egm2008", "EGM08_25", grid.stem, grid.name)} == {grid}


def on_globe(*paths, **settings):
    """The source as read, and the summary's line on datums."""
    found = read(*paths, **settings)
    return found, found.mosaic.report_datums(None, found.workspace)


def degrees(found, x, y):
    return np.array(convert(np.asarray(x, float), np.asarray(y, float), found.mosaic.crs, WGS84))


def test_a_datum_is_never_invented_and_may_be_supplied(tmp_path):
    bare = "+proj=utm +zone=19 +south +ellps=intl +units=m"
    path = save(tmp_path / "t.tif", FLAT, at(350_000, 6_300_000, 30), bare)
    for given in (None, "EPSG:24879", f"{bare} +towgs84=-300,270,-370"):
        found, line = on_globe(path, crs=given)
        wanted = pyproj.Transformer.from_crs(given or bare, WGS84, always_xy=True).transform(350e3, 6300e3)
        np.testing.assert_allclose(degrees(found, 350e3, 6300e3), wanted, rtol=0, atol=1e-9)
        assert (
            ("but no datum" in found.warnings) == ("ballpark" in line) == bool(found.warnings) == (not given)
        )
    assert "states its own CRS" in read(path, crs="EPSG:24878").warnings  # Another zone.
    modern = save(tmp_path / "u.tif", FLAT, crs="+proj=utm +zone=32 +ellps=WGS84")
    assert on_globe(modern)[0].mosaic.crs == UTM


def test_a_ballpark_shift_is_warned_of_with_advice_that_works(tmp_path):
    path = save(tmp_path / "t.tif", FLAT, at(116, 40, 0.001), "EPSG:4214")
    warning = on_globe(path)[0].warnings
    assert "Beijing 1954" in warning
    found, _ = on_globe(path, crs=warning.split('"')[1].replace("DX,DY,DZ", "15.8,-154.4,-82.3"))
    assert not found.warnings
    assert 0.0005 < degrees(found, 116, 40)[0] - 116 < 0.0008


@pytest.mark.parametrize(("cell", "noted"), [(1, True), (50, False)])
def test_the_operation_is_named_with_the_grid_that_would_improve_it(cell, noted, tmp_path):
    found, line = on_globe(save(tmp_path / "t.tif", FLAT, at(400_000, 300_000, cell), "EPSG:27700"))
    if "(9)" in line:
        pytest.skip("OSTN15 is installed")
    assert line.endswith("; OSGB36 to WGS 84 (6), accurate to 2 m") and not found.warnings
    assert any("OSTN15" in note for note in found.workspace.notes) == noted


def test_one_operation_serves_all_the_sheets_of_a_crs(tmp_path):
    sheets = [save(tmp_path / f"{y}.tif", FLAT, at(-110, y, 0.1), "EPSG:4267") for y in (49, 50)]
    latitudes = np.linspace(48, 50, 401)
    shifts = degrees(read(*sheets), np.full(401, -110), latitudes) - [np.full(401, -110), latitudes]
    assert abs(shifts).max() > 1e-4 and abs(np.diff(shifts)).max() < 1e-6  # A millionth of a degree is 0.1 m.
    hawaii = save(tmp_path / "far.tif", FLAT, at(-157, 21, 0.1), "EPSG:4267")
    assert "lies outside the area of NAD27" in on_globe(*sheets, hawaii)[0].warnings


def test_users_see_the_plain_crs(tmp_path):
    path = save(tmp_path / "t.tif", hills(9, 9), at(400_000, 300_000, 10), "EPSG:27700")
    cooked = cooking.cook(tmp_path / "out", cooking.source(path), tiles={"tiling": "local"}).verified()
    assert '"crs": "EPSG:27700"' in (cooked.folder / "layer.json").read_text()
    assert cook.inspect(path)["crs"] == "EPSG:27700"


@pytest.mark.parametrize(
    ("crs", "transform", "frame", "metres"),
    [
        (WGS84, at(-70.5, -33, 0.001), "EPSG:32719", 748),
        (WGS84, at(179.996, 0, 0.001), "EPSG:32701", 890),
        (WGS84, at(289.5, -33, 0.001), "EPSG:32719", 748),
        ("EPSG:3857", at(1_113_195, 8_399_738, 20), "EPSG:32632", 80),
        ("EPSG:3857", at(1_113_195, 1000, 20), "EPSG:3857", 160),
        ("EPSG:3031", at(-80, 99_000, 20), None, 164),
        ("+proj=longlat +R=1737400", at(-70, -33, 0.001), None, 203),
    ],
)
def test_a_local_tiling_is_true_to_scale(crs, transform, frame, metres, tmp_path):
    path = save(tmp_path / "t.tif", hills(9, 9), transform, crs)
    cooked = cooking.cook(tmp_path / "out", cooking.source(path), tiles={"tiling": "local"}).verified()
    tileset = Tileset(cooked.folder)
    assert frame in (None, tileset.properties["placement"]["crs"])
    assert tileset.tiling.bounds.width == pytest.approx(metres, rel=0.02)


def test_a_given_frame_is_kept_and_an_origin_is_in_the_sources_crs(tmp_path):
    source = cooking.source(save(tmp_path / "t.tif", hills(9, 9), at(1e6, 8.4e6, 20), "EPSG:3857"))
    kept = cooking.cook(tmp_path / "kept", source, tiles={"crs": "EPSG:3857"})
    moved = cooking.cook(tmp_path / "moved", source, tiles={"origin": [1e6, 8.4e6]})
    assert Tileset(kept.folder).tiling.bounds.width == 160
    assert Tileset(moved.folder).tiling.bounds == pytest.approx((0, -80, 80, 0), abs=0.5)


def test_mercator_samples_are_as_far_apart_as_on_the_ground(tmp_path):
    found = read(save(tmp_path / "t.tif", FLAT, at(1e6, 8.4e6, 20), "EPSG:3857"))
    assert found.mosaic.layers[0].grid.spacing == pytest.approx((10, 10), rel=0.01)


def test_half_a_planet_in_degrees_does_not_lie_flat(tmp_path):
    path = save(tmp_path / "t.tif", hills(9, 9), at(-80, 80, 20), WGS84)
    assert "needs a projected CRS" in cook.build(path, tmp_path / "out", tiling="local").assets[0].error


def test_a_build_reports_both_datums(tmp_path):
    path = save(tmp_path / "t.tif", FLAT, at(400_000, 300_000, 10), "EPSG:27700+5701")
    cooked = cooking.cook(tmp_path / "out", cooking.source(path, geoid="egm96")).verified()
    assert cooked.report.datum.startswith(
        "ODN height, made ellipsoidal with EGM96 (+50.3 m); OSGB36 to WGS 84 ("
    )
    assert not cooked.report.warnings
    assert cook.check(path, strict=True)[0].ok


def test_a_frame_on_another_datum_has_one_operation_too(tmp_path):
    grid = read(save(tmp_path / "t.tif", FLAT, at(-110, 49.5, 0.1), WGS84)).grid
    frame, latitudes = (
        Placement("local", crs="EPSG:26712").pinned_for([grid]).crs,
        np.linspace(48.5, 49.5, 999),
    )
    assert abs(np.diff(convert(np.full(999, -110.0), latitudes, WGS84, frame), 2)).max() < 0.01
