"""`verify` sees what is wrong between and beyond the samples, and does not take the cooker's word."""

import re
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from cook.api.verify import verify
from cook.runtime.tileset import Tileset
from cook.sources.rasters import RasterHeights
from cook.surface.patch import Patch
from cook.tiling import QUANT_MAX, TileId
from tests.verify.support import (
    add_vertices,
    cook,
    edit_layer,
    edit_tile,
    hills,
    inner_vertices,
    middle_tile,
    write_asset,
    write_dem,
)

UTM = "EPSG:32632"


def failed(report):
    return {finding.check for finding in report.findings}


def small_dem(folder, name="a.tif"):
    return write_dem(folder / name, hills(24, 20), 500_000, 5_100_000, 30, UTM)


def test_false_hills_at_and_beyond_the_boundary_of_the_data(tmp_path):
    def lift(tile):
        tile.height[inner_vertices(tile)] = QUANT_MAX

    folder = cook(dem := small_dem(tmp_path), tmp_path / "out", effort="fast", max_error=0.3)
    tileset = Tileset(folder)
    for name in tileset.tiles(tileset.levels[-1]):
        edit_tile(folder, name, lift)
    assert {"falloff", "boundary"} <= failed(verify(folder, dem))

    for key, check in ("deepestError", "manifest"), ("outputVersion", "version"):
        edit_layer(folder, lambda layer, key=key: layer["cook"].pop(key))
        assert check in failed(verify(folder, dem)), "no key turns a failing check off"


@pytest.mark.parametrize("rise", [0, 9])
def test_a_narrow_cliff_at_a_vertex_of_the_coarser_tile(tmp_path, rise):
    slope = np.tile(np.arange(33.0), (33, 1))
    write_dem(tmp_path / "fine.tif", slope[:9, :9], 500_000, 5_100_000, 1, UTM)
    write_dem(tmp_path / "coarse.tif", 2 * slope, 500_000, 5_100_000, 2, UTM)
    (source := tmp_path / "r.toml").write_text("""
        source = [{ files = ["fine.tif"] }, { files = ["coarse.tif"] }]
        tiles = { tiling = "local", tile_cells = 16 }
    """)
    folder = cook(source, tmp_path / "out", effort="fast")
    tooth = [(0, 1050, 32), (0, 1060, 32 + rise), (0, 1070, 32)]  # On the west side, which is 32 m high.
    edit_tile(folder, TileId(1, 1, 1), lambda tile: add_vertices(tile, tooth))
    assert ("cliffs" in failed(verify(folder))) == (rise > 0)


@pytest.mark.parametrize(("rise", "checks"), [(0, set()), (3, {"spikes"})])
def test_a_spike_that_no_sample_sees(tmp_path, rise, checks):
    dem = write_dem(tmp_path / "a.tif", np.tile(np.arange(9.0), (9, 1)), 500_000, 5_100_000, 1, UTM)
    folder = cook(dem, tmp_path / "out", tiling="local", max_error=0.1)
    unit = QUANT_MAX / 8  # A metre. The ground is as high as it is far from the west side.
    foot = [(x * unit, y * unit, x) for x, y in [(2.3, 4.3), (2.7, 4.4), (2.5, 4.8)]]
    spike = [*foot, (2.5 * unit, 4.5 * unit, 2.5 + rise)]
    edit_tile(folder, TileId(0, 0, 0), lambda tile: add_vertices(tile, spike))
    assert failed(verify(folder, dem)) == checks


def test_a_small_miss_is_found_beside_a_large_one_that_the_allowance_covers(tmp_path):
    grid = np.zeros((33, 33))
    grid[:, 24:] = 200  # A wall.
    write_dem(tmp_path / "a.tif", grid, 0, 32, 1, UTM)
    (source := tmp_path / "r.toml").write_text('source = [{ files = ["a.tif"] }]\n')
    (tmp_path / "line.toml").write_text("breaklines = [{ points = [[1, 15.1], [31, 15.9]] }]")
    options = {"recipe": tmp_path / "line.toml"}
    folder = cook(source, tmp_path / "out", tiling="local", max_error=0.1, effort="fast", **options)
    grid[16, 8] = 0.5  # A bump that the line passes beside, and that the tiles lack.
    write_dem(tmp_path / "a.tif", grid, 0, 32, 1, UTM)
    [miss] = [one for one in verify(folder, source, **options).findings if one.check == "breaklines"]
    assert re.search(r" at [78]\.\d+,15\.", miss.message)


def test_a_fault_in_the_reader_that_both_share(tmp_path, monkeypatch):
    read, dem = RasterHeights.read, small_dem(tmp_path)
    settings = ["source.geoid=egm96", "source.units=ft", "source.height_offset=3"]
    report = verify(cook(dem, tmp_path / "good", effort="fast", settings=settings), dem, settings=settings)
    assert report.ok and report.tilesets[0].spot_checked == 24 * 24

    monkeypatch.setattr(RasterHeights, "read", lambda self, window: read(self, window) * 0.3048)
    dem = write_dem(tmp_path / "b.tif", hills(25, 20), 500_000, 5_100_000, 30, UTM)
    assert failed(verify(cook(dem, tmp_path / "bad", effort="fast", tiling="local"), dem)) == {"spot-check"}


def test_a_fault_in_the_projection_that_both_share(tmp_path, monkeypatch):
    from cook.sources.crs import transformer

    monkeypatch.setattr("cook.surface.projection.transformer", lambda _, to: transformer("EPSG:32631", to))
    dem = write_dem(tmp_path / "a.tif", hills(9), 500_000, 5_100_000, 31, "EPSG:32633")
    assert failed(verify(cook(dem, tmp_path / "out", effort="fast"), dem)) == {"spot-check"}


def test_every_sample_is_measured_or_exempt_for_a_reason(tmp_path, cli):
    write_dem(tmp_path / "base.tif", hills(20), 0, 190, 10, UTM)
    write_dem(tmp_path / "fine.tif", hills(16), 45, 145, 2, UTM)  # Over 3 by 3 of the base's.
    hole = (
        'tool = "hole"\ntarget = { mode = "polygon", points = [[145, 15], [165, 15], [165, 35], [145, 35]] }'
    )
    (source := tmp_path / "r.toml").write_text(f'[[source]]\nfiles = "*.tif"\n[[steps]]\n{hole}\n')
    folder = cook(source, tmp_path / "out", tiling="local", effort="fast")
    status, printed, _ = cli("verify", folder, "--source", source)
    assert status == 0
    assert "samples: 643 measured, 4 in a hole or clipped, 9 under another source" in printed


def test_samples_that_the_cooker_never_saw(cooked, monkeypatch):
    source, folder = cooked("plain")
    samples = Patch.samples
    monkeypatch.setattr(Patch, "samples", lambda *given: (every := samples(*given)).where(every.x < 60))
    [finding] = verify(folder, source).findings
    assert finding.message == "325 samples neither measured nor exempt, of 4,225"


def test_a_bound_on_the_command_line_must_hold(cooked, cli, tmp_path):
    source, folder = cooked("plain")
    assert verify(folder, source, max_error=0.1).ok
    assert failed(verify(folder, source, settings=["mesh.max_error=0.01"])) == {"max-error"}
    status, printed, _ = cli("verify", folder, "--source", source, "--max-error", 0.05)
    assert status == 1 and "the bound is 0.05 m" in printed
    assert "name it with --source" in cli("verify", folder, "--max-error", 1).err

    (tmp_path / "tight.toml").write_text("[mesh]\nmax_error = 0.01\n")
    report = verify(folder, source, recipe=tmp_path / "tight.toml")
    assert report.ok and "looser bound than the recipe's" in report.tilesets[0].notes[0]


def test_one_tiles_splat_does_not_pass_for_anothers(cooked):
    tileset = Tileset(folder := cooked("painted").folder)
    first, *_ = tileset.tiles(2)
    shutil.copy(tileset.splat_paths(first)[0], tileset.splat_paths(name := middle_tile(folder))[0])
    assert [(finding.tile, finding.check) for finding in verify(folder).findings] == [(str(name), "hash")]


def test_materials_are_compared_with_the_source(cooked):
    source, folder = cooked("painted")
    edit_tile(folder, middle_tile(folder), lambda tile: setattr(tile, "materials", 1 - tile.materials))
    assert verify(folder).ok and failed(verify(folder, source)) == {"materials"}


@pytest.mark.parametrize("settings", [[], ["water.points=[[2, 2], [12, 2], [2, 14]]"]])
def test_water_is_compared_with_the_source(tmp_path, settings):
    source, pond = write_asset(tmp_path / "a.terrain", side=17), ["water.points=[[2, 2], [12, 2], [2, 12]]"]
    folder = cook(source, tmp_path / "out", effort="fast", settings=pond)
    assert verify(folder, source, settings=pond).ok
    assert failed(verify(folder, source, settings=settings)) == {"water"}


def test_an_empty_list_checks_nothing_and_says_so(cooked, cli, tmp_path):
    (tmp_path / "none.txt").write_text("")
    status, printed, _ = cli("verify", cooked("plain").folder, "--only", tmp_path / "none.txt")
    assert status == 0 and printed.startswith("nothing was checked")


def test_the_manifest_says_what_its_rms_is(cooked):
    schema = pq.read_schema(cooked("plain").folder / "manifest.parquet")
    assert b"random subset" in schema.field("rms").metadata[b"description"]
