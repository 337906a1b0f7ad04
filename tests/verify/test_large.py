"""`--only` on a large tileset: it costs what changed, and still finds what is wrong."""

import shutil

import pytest

from cook.api.verify import verify
from cook.runtime import Tileset
from cook.sources.cache import DECODED
from cook.sources.selection import find_named
from cook.sources.settings import SourceGroup
from cook.verify import accuracy, measuring
from cook.verify.listing import Listing
from tests.pipeline.support import cook, heights, write_dem
from tests.verify.support import edit_rows

OPTIONS = {"settings": ["tiles.tile_cells=16"], "tiling": "local", "effort": "fast"}


def write_sheet(folder, column, row, rise=0):
    grid = heights("hills", 128, 128)[32 * row :, 32 * column :][:32, :32] + rise
    write_dem(
        folder / f"{column}_{row}.tif", grid, 300_000 + 32 * column, 4_750_000 - 32 * row, 1, "EPSG:25831"
    )


@pytest.fixture(scope="module")
def updated(tmp_path_factory):
    (sheets := (here := tmp_path_factory.mktemp("large")) / "sheets").mkdir()
    for number in range(16):
        write_sheet(sheets, *divmod(number, 4))
    cook(sheets, here / "out", **OPTIONS)
    write_sheet(sheets, 0, 0, rise=2)
    cook(sheets, here / "out", changes=here / "changes", **OPTIONS)
    return here


@pytest.fixture
def in_spots(monkeypatch):
    monkeypatch.setattr(measuring, "MEASURED_WHOLE", 0)
    monkeypatch.setattr(accuracy, "PIECE", 1500)
    monkeypatch.setattr(accuracy, "SPOT_SAMPLES", 600)


def check(here, only="changes", out="out"):
    return verify(here / out, here / "sheets", settings=OPTIONS["settings"], only=here / only, jobs=1)


def test_it_reuses_the_builds_index_of_the_sheets(updated, opened_rasters, tmp_path):
    def openings(out):
        DECODED.clear()
        opened_rasters.clear()
        assert check(updated, out=out).ok
        return len(opened_rasters)

    uncached = shutil.copytree(updated / "out", tmp_path / "out", ignore=shutil.ignore_patterns(".cook"))
    assert openings("out") <= openings(uncached) - 16


def test_it_says_what_it_left(updated, in_spots):
    [report] = check(updated).tilesets
    assert report.findings == []
    assert 32**2 < report.levels[0].samples < 128**2 / 2
    assert any("only in spots" in note for note in report.notes)


def test_a_coarse_tile_that_is_listed_alone_is_measured_everywhere(updated, in_spots):
    (updated / "root").write_text("0/0/0.qm\n")
    [report] = check(updated, "root").tilesets
    assert report.levels[0].samples == 128**2
    assert not any("only in spots" in note for note in report.notes)


def test_a_source_that_changed_since_the_build_is_not_taken_from_the_cache(updated, in_spots, tmp_path):
    here = shutil.copytree(updated, tmp_path / "copy")
    cook(here / "sheets", here / "out", **OPTIONS)
    write_sheet(here / "sheets", 0, 0, rise=3)
    assert "error" in {finding.check for finding in check(here).findings}


def test_a_focused_listing_answers_as_a_full_one(updated):
    tileset = Tileset(updated / "out")
    full, focused = Listing(tileset), Listing(tileset, [tile := next(tileset.tiles(3))])
    assert focused.present == [tile.parent, tile]
    assert dict(focused.below) == full.below
    assert 4 < len(focused.rows) < 20 and focused.rows.items() <= full.rows.items()


@pytest.mark.parametrize(
    "damage",
    [
        lambda out: (out / "3/7/0.qm").unlink(),
        lambda out: shutil.copytree(out / "3", out / "4"),
        lambda out: (out / "3/7/0.qm").rename(out / "3/7/9.qm"),
        lambda out: edit_rows(out, lambda row: row if row[:3] != (3, 7, 0) else None),
        lambda out: edit_rows(out, lambda row: row._replace(error=99) if row[:3] == (3, 7, 0) else row),
        lambda out: edit_rows(out, lambda row: row._replace(bound=99) if row[:3] == (3, 7, 0) else row),
    ],
)
def test_a_fault_of_the_listing_far_from_the_change_is_still_found(updated, tmp_path, damage):
    damage(out := shutil.copytree(updated / "out", tmp_path / "out"))
    found = verify(out, only=updated / "changes").findings
    assert found and {finding.check for finding in found} <= {"availability", "manifest"}


def test_the_spot_check_looks_only_for_the_sheets_under_its_tiles(updated):
    wanted, gone = (str(updated / "sheets" / name) for name in ("0_0.tif", "gone.tif"))
    assert [member.name for member in find_named(SourceGroup(files=(wanted, gone)), {wanted})] == [wanted]
    assert check(updated).tilesets[0].spot_checked
