"""Builds that are planned and cooked by subtree, with their records in a database."""

import shutil
import sqlite3

import numpy as np
import pytest

from cook.api.build import build
from cook.pipeline import commit, cooking, database, index, plan, update
from cook.store import names_in
from cook.surface.patch import Patch
from cook.surface.terrain import Terrain
from tests.pipeline.support import contents, cook, findings, heights, write_asset, write_dem

TILES = '[tiles]\ntile_cells = 8\n[mesh]\neffort = "fast"\n'


@pytest.fixture
def small_parts(monkeypatch):
    """Divide the work of a small tileset as that of a country is."""
    for module, name, value in [
        (plan, "SUBTREE_DEPTH", 1),
        (cooking, "FEW_BATCHES", 2),
        (cooking, "JOB_COUNT", 16),
        (commit, "MOVES_A_JOB", 3),
        (commit, "MOVES_AT_ONCE", 10),
        (index, "ROWS_AT_ONCE", 5),
    ]:
        monkeypatch.setattr(module, name, value)
    return monkeypatch


def test_tile_numbers_sort_as_tiles_do():
    tiles = [(z, x, y) for z in (0, 1, 2, 30) for x in (0, 1, 2 ** (z + 1) - 1) for y in (0, 2**z - 1)]
    numbers = [database.tile_number(*tile) for tile in sorted(set(tiles))]
    assert numbers == sorted(set(numbers)) and 0 < numbers[0] < numbers[-1] < 2**63
    assert list(map(database.tile_of, numbers)) == sorted(set(tiles))


def test_the_division_of_the_work_changes_no_byte(tmp_path, small_parts):
    small_parts.setattr("cook.lod.quadtree.PIECE", 300)
    small_parts.setattr("formats.manifest.GROUP_ROWS", 7)
    grid = heights("hills", 65, 65)
    asset = write_asset(tmp_path / "a.terrain", grid, TILES)
    assert cook(asset, tmp_path / "out").cooked == 85
    first = contents(tmp_path / "out")
    grid[:20, :20], grid[50, 50] = np.nan, 9  # Removes a subtree.
    write_asset(asset, grid, TILES)
    (tmp_path / "out/3/7/7.qm").unlink()
    planned = cook(asset, tmp_path / "out", dry_run=True)
    report = cook(asset, tmp_path / "out", changes=tmp_path / "changes")
    assert (planned.tiles, planned.reasons) == (report.tiles, report.reasons)
    assert report.tiles == 80
    assert "3/7/7" in report.reasons
    assert (tmp_path / "changes").read_text().count("D\t") == 5
    small_parts.undo()
    small_parts.setattr("cook.lod.quadtree.PIECE", 300)
    small_parts.setattr("formats.manifest.GROUP_ROWS", 7)
    cook(asset, tmp_path / "clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")
    assert findings(tmp_path / "out", ()) == []
    stores = (set(names_in(tmp_path / name / ".cook/store")) for name in ("out", "clean"))
    assert next(stores) <= next(stores), "nothing stale is kept"
    write_asset(asset, heights("hills", 65, 65), TILES)  # The subtree returns.
    cook(asset, tmp_path / "out")
    assert contents(tmp_path / "out") == first


def test_a_changed_figure_in_the_database_is_not_believed(tmp_path):
    asset = write_asset(tmp_path / "a.terrain", heights("hills", 17, 17), TILES)
    cook(asset, tmp_path / "out")
    whole = contents(tmp_path / "out")
    [path] = (tmp_path / "out/.cook").glob("*.sqlite")
    with database.editing(path) as connection, connection:
        connection.execute("UPDATE tiles SET triangles = 1")
    (tmp_path / "out/layer.json").unlink()
    cook(asset, tmp_path / "out")
    assert contents(tmp_path / "out") == whole


def test_a_file_that_appears_in_a_tiles_place_during_the_build_is_kept(tmp_path):
    def intrude(task, done, total):
        if "cooking" in task and done == total:
            mine.parent.mkdir(parents=True)
            mine.write_text("mine")

    asset, mine = write_asset(tmp_path / "a.terrain", heights("hills", 9, 9)), tmp_path / "out/0/0/0.qm"
    assert "cook did not write it" in build(asset, tmp_path / "out", progress=intrude).assets[0].error
    assert mine.read_text() == "mine"


def test_reasons_are_capped_unless_asked_for_and_level_tiles_are_not_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(update, "MAX_REASONS", 3)
    asset = write_asset(tmp_path / "a.terrain", heights("flat", 257, 257), TILES)
    report = cook(asset, tmp_path / "out")
    assert (report.cooked, len(report.reasons)) == (1365, 3)
    assert len(list(names_in(tmp_path / "out/.cook/store"))) < 30
    shutil.rmtree(tmp_path / "out")
    assert len(cook(asset, tmp_path / "out", explain=True, dry_run=True).reasons) == 1365


@pytest.mark.parametrize("tiling", ["globe", "local"])
def test_the_shortcut_for_level_tiles_changes_no_byte(tmp_path, monkeypatch, tiling):
    grid = np.full((60, 60), 12.34)
    grid[:9, :9] += heights("hills", 9, 9)
    dem = write_dem(tmp_path / "a.tif", grid, 300_000, 4_750_000, 30, "EPSG:25831")
    settings = ["tiles.tile_cells=8", "source.height_offset=0"]  # A geoid is not level.
    options = {"tiling": tiling, "settings": settings}
    cook(dem, tmp_path / "out", **options)
    monkeypatch.setattr(Patch, "level_height", lambda _: None)
    cook(dem, tmp_path / "slow", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "slow")


def test_a_coarse_tiles_border_that_is_cached_in_pieces_follows_an_edit(tmp_path, monkeypatch):
    for module in ("cook.lod.quadtree", "cook.meshing.edge"):
        monkeypatch.setattr(f"{module}.PIECE", 3000)
    pieces = Terrain.pieces
    monkeypatch.setattr(Terrain, "pieces", lambda terrain, rect, most=3000: pieces(terrain, rect, most))
    grid, recipe = heights("hills", 33, 2049), '[tiles]\ntile_cells = 32\n[mesh]\neffort = "fast"\n'
    cook(asset := write_asset(tmp_path / "a.terrain", grid, recipe), tmp_path / "out")
    for column in (3, 2040):
        grid[0, column] += 50
        cook(write_asset(asset, grid, recipe), tmp_path / "out")
    cook(asset, tmp_path / "clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_the_records_of_pages_stay_in_the_cache_as_long_as_their_sheets(tmp_path):
    def pages(output):
        cook(sheets, tmp_path / output, tiling="local")
        return {name for name in names_in(tmp_path / output / ".cook/store") if name.startswith("page")}

    def write_sheet(number, rise):
        grid = heights("hills", 9, 9) + rise
        write_dem(sheets / f"{number}.tif", grid, 300_000 + 5000 * number, 4_750_000, 1, "EPSG:25831")

    (sheets := tmp_path / "sheets").mkdir()
    for number in range(3):
        write_sheet(number, 0)
    before = pages("out")
    write_sheet(1, 5)
    (sheets / "2.tif").unlink()
    after = pages("out")
    assert after == pages("clean")
    assert len(before) == 3 and len(after) == 2 and len(before & after) == 1


def test_an_update_scans_the_records_only_to_look_at_the_files(tmp_path, monkeypatch):
    def connect(*given, **options):
        connection = real_connect(*given, **options)
        connection.set_progress_handler(lambda: steps.append(1), 10)
        return connection

    def steps_of_update(side):
        grid, asset = heights("flat", side, side), tmp_path / f"{side}.terrain"
        tiles = cook(write_asset(asset, grid, TILES), tmp_path / str(side)).tiles
        grid[1, 1] += 5
        steps.clear()
        cook(write_asset(asset, grid, TILES), tmp_path / str(side))
        return np.array([10 * len(steps), tiles])

    steps, real_connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    more_steps, more_tiles = steps_of_update(257) - steps_of_update(65)
    assert more_steps < 12 * more_tiles, "reading a file's row takes about eight of SQLite's steps"


def test_a_damaged_file_is_found_among_many(tmp_path):
    asset = write_asset(tmp_path / "a.terrain", heights("plane", 129, 129), TILES)
    cook(asset, out := tmp_path / "out")
    whole = contents(out)
    (out / "1/0/1.qm").write_bytes(whole["1/0/1.qm"][::-1])
    (out / "2/0/0.qm").write_bytes(whole["2/0/0.qm"])
    (out / "4/15/15.qm").unlink()
    assert set(cook(asset, out).reasons) == {"1/0/1", "4/15/15"}
    assert contents(out) == whole


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_a_first_dry_run_foretells_the_build_of_sheets_with_gaps(tmp_path, gap):
    (sheets := tmp_path / "sheets").mkdir()
    for column, row in np.ndindex(3, 2):
        grid = heights("plane", 400, 400)
        if (column, row) == (2, 1):
            grid[20:, 20:], grid[5, 5] = gap, gap
        west, north = 300_000 + 400 * column, 4_750_000 - 400 * row
        write_dem(sheets / f"{column}_{row}.tif", grid, west, north, 1, "EPSG:25831")
    options = {"tiling": "local", "effort": "fast"}
    planned = cook(sheets, tmp_path / "out", dry_run=True, **options)
    built = cook(sheets, tmp_path / "out", **options)
    assert (planned.reasons, planned.warnings) == (built.reasons, built.warnings)
    assert planned.notes == built.notes[:1] and "1 are filled" in planned.notes[0]
    assert cook(sheets, tmp_path / "out", dry_run=True, **options, settings=["tiles.gzip=false"]).cooked == 0
