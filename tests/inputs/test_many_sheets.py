"""Opening a mosaic again costs only the sheets that changed."""

import numpy as np
import pytest
import rasterio

from cook.inputs import Inputs
from cook.sources import page_records
from cook.sources.cache import DECODED
from cook.sources.grid import Window
from cook.sources.mosaic import open_mosaic
from cook.sources.settings import SourceGroup
from cook.store import Store, names_in
from cook.workspace import Workspace
from tests.inputs.support import at, hills, save


def write(folder, number, height, crs="EPSG:25831"):
    position = rasterio.Affine(1, 0, 300_000 + 5000 * number, 0, -1, 4_750_000)
    with rasterio.open(folder / f"{number}.tif", "w", "GTiff", 9, 7, 1, crs, position, "float32") as file:
        file.write(np.full((7, 9), height, "f4"), 1)


def opened(folder, store, **settings):
    DECODED.clear()
    group = SourceGroup(files=(str(folder / "*.tif"),), **settings)
    return open_mosaic([group], Workspace(store=store)).layers


def described(layers):
    return [
        (grid.transform, grid.digest(grid.extent), grid.ground().wkb, grid.read(grid.extent).tobytes())
        for grid in (layer.grid for layer in layers)
    ]


def test_only_a_changed_sheet_is_opened_again(tmp_path, opened_rasters):
    for number in range(6):
        write(tmp_path, number, 100 + number)
    opened(tmp_path, store := Store(tmp_path / "store"))
    write(tmp_path, 3, 7)
    before = set(names_in(tmp_path / "store"))
    opened_rasters.clear()
    layers = opened(tmp_path, store)
    assert set(opened_rasters) == {"3.tif"}
    assert sum(name.startswith("page") for name in set(names_in(tmp_path / "store")) - before) == 1
    assert described(layers) == described(opened(tmp_path, Store()))


@pytest.mark.parametrize("side_file", ["1.tif.aux.xml", "1.prj"])
def test_a_new_side_file_is_noticed(tmp_path, side_file):
    for number in range(2):
        write(tmp_path, number, 100, crs=None)
    before = described(opened(tmp_path, store := Store(tmp_path / "store"), crs="EPSG:25831"))
    scale = '<PAMDataset><PAMRasterBand band="1"><Scale>2</Scale></PAMRasterBand></PAMDataset>'
    (tmp_path / side_file).write_text(scale if side_file.endswith("xml") else "Zunits FEET\n")
    for _ in range(2):
        after = described(opened(tmp_path, store, crs="EPSG:25831"))
        assert before != after == described(opened(tmp_path, Store(), crs="EPSG:25831"))


def test_a_wide_window_is_hashed_by_the_pages_that_it_meets(tmp_path):
    def digests():
        grid = opened(tmp_path, Store())[0].grid
        top, bottom, left, right = grid.extent
        return [
            grid.digest(Window(top, bottom, left + 5003, end)) for end in (left + 9500, left + 10_001, right)
        ]

    for number in range(3):
        write(tmp_path, number, 100)
    before = digests()
    write(tmp_path, 0, 5)
    assert digests() == before
    write(tmp_path, 2, 5)
    assert [now == then for now, then in zip(digests(), before, strict=True)] == [True, False, False]


def test_no_name_is_held_for_a_page(tmp_path):
    for number in range(6):
        write(tmp_path, number, 100 + number)
    for _ in range(2):
        described(opened(tmp_path, store := Store(tmp_path / "store")))
        pages = {page for key in list(store.used) for page in page_records.page_keys(store, key)}
        assert len(pages) >= 6 and pages.isdisjoint(store.used)
        assert all(page in store for page in pages)


def test_a_first_dry_run_indexes_only_the_pages_that_may_have_gaps(tmp_path):
    def indexed(has_no_history):
        DECODED.clear()
        workspace = Workspace(store=Store(tmp_path / str(has_no_history)), has_no_history=has_no_history)
        open_mosaic([SourceGroup(files=(str(tmp_path / "a.tif"),))], workspace)
        return sum(name.startswith("page") for name in names_in(workspace.store.folder))

    save(tmp_path / "a.tif", hills(600, 600), at(0, 0, 1))
    assert indexed(has_no_history=True) < indexed(has_no_history=False)


def test_many_sheets_are_logged_in_batches_before_they_are_opened(tmp_path, monkeypatch):
    def open_file(address, **how):
        assert address in {path for batch in batches for path, _ in batch}
        return real_open(address, **how)

    for number in range(150):
        write(tmp_path, number, 100)
    batches, progress, real_open = [], [], rasterio.io.DatasetReader
    monkeypatch.setattr(rasterio.io, "DatasetReader", open_file)
    workspace = Workspace(Inputs(log=batches.append), progress=lambda *work: progress.append(work))
    open_mosaic([SourceGroup(files=(str(tmp_path / "*.tif"),))], workspace)
    logged = np.cumsum([len(batch) for batch in batches]).tolist()
    assert 1 < len(batches) < 10 and logged[-1] == 150
    assert [work for work in progress if work[0] == "opening"] == [("opening", done, 150) for done in logged]
