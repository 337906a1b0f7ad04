"""Terrarium and Terrain-RGB, decoded here by MapLibre's formulas and located by PROJ."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pmtiles.reader import MemorySource, Reader
from pyproj import Transformer

import cook
from tests.publish.conftest import files_of
from tests.system import needs_dask
from tests.verify.support import edit_row, hills, write_asset, write_dem

TO_DEGREES = Transformer.from_crs(3857, 4326, always_xy=True)
HALF_WORLD = 20037508.342789244


def decode(path, encoding="terrarium"):
    r, g, b = np.moveaxis(np.asarray(Image.open(path).convert("RGB"), float), 2, 0)
    return (
        256 * r + g + b / 256 - 32768 if encoding == "terrarium" else (65536 * r + 256 * g + b) / 10 - 10000
    )


def centres(path):
    z, x, y = int(path.parts[-3]), int(path.parts[-2]), int(path.stem)
    across, down = (2 * (n + (np.arange(512) + 0.5) / 512) / 2**z - 1 for n in (x, y))
    east, north = HALF_WORLD * across, -HALF_WORLD * down
    return np.meshgrid(TO_DEGREES.transform(east, 0 * east)[0], TO_DEGREES.transform(0 * north, north)[1])


def plane(lon, lat):
    return 500 + 40 * (lon - 8) + 25 * (lat - 46)


def write_plane(path, west=8.0, north=50.0, cell=0.1, side=41):
    rows, columns = np.mgrid[:side, :side]
    return write_dem(path, plane(west + cell * columns, north - cell * rows), west, north, cell)


def build(source, output, **options):
    (report := cook.build(source, output, **{"format": "terrarium"} | options)).raise_errors()
    return report.assets[0]


@pytest.mark.parametrize(
    ("format", "encoding", "image"), [("terrarium", "terrarium", "webp"), ("terrain-rgb", "mapbox", "png")]
)
def test_pixels_hold_the_ground_above_sea_level_at_their_centres(tmp_path, format, encoding, image):
    write_plane(tmp_path / "dem.tif")
    (recipe := tmp_path / "r.toml").write_text('[[source]]\nfiles = ["dem.tif"]\ngeoid = "egm96"\n')
    build(recipe, out := tmp_path / "out", format=format, max_error=0.25, settings=[f"tiles.image={image}"])
    index = json.loads((out / "tiles.json").read_text())
    assert (index["encoding"], index["maxzoom"], index["tiles"]) == (encoding, 3, ["{z}/{x}/{y}." + image])
    assert index["bounds"] == pytest.approx([8, 46, 12, 50])
    [path] = out.glob(f"3/*/*.{image}")
    (lon, lat), heights = centres(path), decode(path, encoding)
    inside = (lon > 8) & (lon < 12) & (lat > 46) & (lat < 50)
    assert 0.15 < abs(heights - plane(lon, lat))[inside].max() <= 0.3  # With the geoid's interpolation.
    assert (abs(heights[(lon > 13) | (lat < 45)]) < 1e-9).all()
    assert cook.verify_tiles(out, recipe).ok


@pytest.fixture(scope="module")
def mosaic(tmp_path_factory):
    """Rough ground, with a finer sheet in a projected CRS on it."""
    home = tmp_path_factory.mktemp("mosaic")
    write_dem(home / "base.tif", hills(60, 300), 1, 55, 0.2)
    write_dem(home / "fine.tif", hills(30, 200), 5e5, 5.3e6, 4000, "EPSG:32632")
    sources = "".join(f'[[source]]\nfiles = ["{name}.tif"]\n' for name in ("base", "fine"))
    (home / "r.toml").write_text(sources + "blend = 9000\nmax_error = 1\n[mesh]\nmax_error = 8\n")
    build(home / "r.toml", home / "out")
    return home


def test_each_source_gets_its_own_depth_and_coarser_levels_average(mosaic):
    out = mosaic / "out"
    assert [path.relative_to(out).as_posix() for path in out.glob("4/*/*")] == ["4/8/5.webp"]
    mean = decode(out / "4/8/5.webp").reshape(256, 2, 256, 2).mean(axis=(1, 3))
    assert abs(decode(out / "3/4/2.webp")[256:, :256] - mean).max() <= 1
    lon, lat = (each[::7, ::7].ravel() for each in centres(out / "4/8/5.webp"))
    ground = np.array([one.height for one in cook.query(mosaic / "r.toml", np.c_[lon, lat]).points], float)
    assert 0.9 < np.nanmax(abs(decode(out / "4/8/5.webp")[::7, ::7].ravel() - ground)) <= 1.001
    report = cook.verify_tiles(out, mosaic / "r.toml")
    assert report.ok and report.tilesets[0].levels[-1].samples > 10_000


def test_verify_finds_each_kind_of_damage(mosaic, tmp_path):
    def checks(*source, **options):
        return {(one.tile, one.check) for one in cook.verify_tiles(out, *source, **options).findings}

    out = shutil.copytree(mosaic / "out", tmp_path / "out")
    (raised := tmp_path / "raise.toml").write_text('[[steps]]\ntool = "raise"\namount = 2\n')
    assert checks(mosaic / "r.toml", recipe=raised) == {("4/8/5", "error")}
    write_dem(tmp_path / "finer.tif", hills(9), 9, 48, 0.01)
    assert ("4/8/5", "uncovered") in checks(tmp_path / "finer.tif")
    shutil.copy(out / "0/0/0.webp", out / "4/8/5.webp")
    assert checks() == {("4/8/5", "hash"), ("3/4/2", "average")}
    (out / "4/8/5.webp").write_bytes(b"RIFF")
    (out / "1/1/0.webp").rename(out / "1/1/1.webp")
    edit_row(out, (0, 0, 0), error=99.0)
    assert checks() == {
        ("4/8/5", "decode"),
        ("1/1/0", "availability"),
        ("1/1/1", "availability"),
        ("0/0/0", "manifest"),
    }


def test_an_edit_cooks_its_own_tiles_and_equals_a_clean_build(tmp_path):
    write_plane(tmp_path / "dem.tif", west=-6, north=30, cell=0.4, side=31)
    text, recipe = '[[source]]\nfiles = ["dem.tif"]\n[mesh]\nmax_error = 2\n', tmp_path / "r.toml"
    write_dem(tmp_path / "far.tif", hills(9), 100, -30, 0.4)
    recipe.write_text(text := text.replace('"]', '", "far.tif"]'))
    assert build(recipe, tmp_path / "out").tiles == 4
    target = '{ mode = "brush", points = [[102, -32]], radius = 90000 }'
    recipe.write_text(f'{text}[[steps]]\ntool = "raise"\namount = 50\ntarget = {target}\n')
    assert set(build(recipe, tmp_path / "out").reasons) == {"0/0/0", "1/1/1"}
    build(recipe, tmp_path / "clean")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "clean")


def test_ground_across_the_antimeridian(tmp_path):
    dem = write_dem(tmp_path / "dem.tif", np.full((11, 21), 300.0), 176, -14, 0.4)
    build(dem, out := tmp_path / "out", max_error=1)
    assert decode(out / "1/0/1.webp")[45, 0] == decode(out / "1/1/1.webp")[45, -1] == 300


def test_what_cannot_be_cooked_says_why(tmp_path):
    def error(source, **options):
        return cook.build(source, tmp_path / "out", **{"format": "terrain-rgb"} | options).assets[0].error

    assert "--anchor" in error(write_asset(tmp_path / "Hills.terrain", side=9))
    assert "0.05 m fits" in error(write_plane(tmp_path / "plane.tif"), max_error=0.01)
    assert "85.05" in error(write_dem(tmp_path / "pole.tif", hills(5), 0, 89, 0.5))
    trench = write_dem(tmp_path / "trench.tif", hills(5) - 10_900, 140, 15, 1)
    assert "−10,000 m" in error(trench, max_error=1) and error(trench, format="terrarium") is None


def test_other_commands_name_the_way(cli, mosaic):
    assert "height images" in cli("query", mosaic / "out", "--at", "9,47").err
    assert "cook export" in cli("build", mosaic / "r.toml", "-o", mosaic / "t.pmtiles").err
    assert (
        "cook publish FOLDER s3://bucket/terrain"
        in cli("build", mosaic / "r.toml", "-o", "s3://bucket/terrain").err
    )


def test_pmtiles_holds_the_tiles(mosaic, tmp_path):
    archive = tmp_path / "t.pmtiles"
    assert cook.export(mosaic / "out", archive)["tiles"] == 5
    reader = Reader(MemorySource(archive.read_bytes()))
    assert reader.get(4, 8, 5) == (mosaic / "out/4/8/5.webp").read_bytes()
    assert reader.metadata()["encoding"] == "terrarium" and reader.header()["max_zoom"] == 4
    assert reader.header()["clustered"] and reader.header()["min_lon_e7"] == 10_000_000
    facts = cook.export(
        mosaic / "r.toml", archive, settings=["tiles.format=terrain-rgb", "tiles.max_level=0"]
    )
    assert (facts["encoding"], facts["tiles"]) == ("mapbox", 1)


def test_height_tiles_are_published_and_checked(s3, mosaic):
    cook.publish(mosaic / "out", s3.url)
    assert s3.get("4/8/5.webp")["ContentType"] == "image/webp"
    report = cook.verify_tiles(s3.url)
    assert report.ok and "average" in report.tilesets[0].checks


@needs_dask
def test_a_cluster_writes_the_same_bytes(mosaic, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        build(mosaic / "r.toml", tmp_path / "out", scheduler=cluster.scheduler_address)
    assert files_of(tmp_path / "out") == files_of(mosaic / "out")


def test_a_flattened_sea_is_at_zero_and_sea_level_heights_need_no_geoid(tmp_path):
    write_dem(tmp_path / "dem.tif", hills(20, 100) - 200, 8, 50, 0.4, "EPSG:4326+5773")
    text = 'datum = "sea-level"\n[water]\nsea_level = 0\nflatten = true\n[[source]]\nfiles = ["dem.tif"]\n'
    (recipe := tmp_path / "r.toml").write_text(text + 'geoid = "egm96"\n')
    build(recipe, tmp_path / "out", max_error=4)
    assert (heights := decode(tmp_path / "out/1/1/0.webp")).min() == 0 == heights[0, 0] < heights.max()
    assert not build(tmp_path / "dem.tif", tmp_path / "plain", max_level=0).warnings


def test_height_tiles_inside_their_source_folder_are_not_read_as_sources(tmp_path):
    write_dem(tmp_path / "a.tif", np.full((9, 9), 5), 7, 46, 1)
    options = {"settings": ["tiles.format=terrarium", "tiles.image=png"], "cache_dir": tmp_path / ".cache"}
    assert cook.build(tmp_path, tmp_path / "tiles", **options).ok
    again = cook.build(tmp_path, tmp_path / "tiles", **options)
    assert again.ok and again.assets[0].cooked == 0


@pytest.mark.parametrize("max_error", [None, 8])
def test_heights_step_by_a_small_part_of_a_pixel_unless_a_bound_is_given(tmp_path, max_error):
    dem = write_dem(tmp_path / "dem.tif", hills(200, 900), 8.1, 60.2, 1 / 2400)
    finest = build(dem, tmp_path / "out", max_error=max_error).levels[-1].level
    for level in (finest, finest - 1, finest - 2):
        steps = [np.diff(np.unique(decode(path))).min() for path in tmp_path.glob(f"out/{level}/*/*")]
        pixel = HALF_WORLD / 512 / 2**level  # At 60° north.
        assert min(steps) == 16 if max_error and level == finest else pixel / 64 < min(steps) <= pixel / 32


def test_the_centre_is_on_data_that_crosses_180_degrees(tmp_path):
    dem = write_dem(tmp_path / "dem.tif", np.full((9, 9), 500.0), 179.7, -16, 0.1)
    cook.build(dem, tmp_path / "out", format="terrarium", jobs=1).raise_errors()
    longitude, _, zoom = json.loads((tmp_path / "out/tiles.json").read_bytes())["center"]
    assert longitude == pytest.approx(-179.9, abs=0.1) and zoom > 2
