"""Reading by window: the same heights however asked for, local digests, and bounded memory."""

import tracemalloc

import numpy as np
import pytest

from cook.sources import block_cache, page_records
from cook.sources.cache import DECODED, Recent
from cook.sources.grid import Window
from cook.sources.hashes import SQUARE, summed_hashes
from cook.sources.pages import moved
from cook.store import Store, names_in
from cook.workers import Threads
from cook.workspace import Workspace
from tests.inputs.forms import npy, picture
from tests.inputs.support import at, group, hills, read, read_groups, save


def random_windows(seed, count, side=600):
    random = np.random.default_rng(seed)
    for _ in range(count):
        corner, (rows, columns) = random.integers(-50, side, 2).tolist(), random.integers(1, 300, 2).tolist()
        yield moved(Window(0, rows, 0, columns), *corner)


def with_voids(side=600):
    heights = hills(side, side)
    heights[250:270, 240:300] = heights[:40, :40] = np.nan
    return heights


def read_stored(path, folder, jobs=1, **settings):
    DECODED.clear()
    return read_groups(
        group(path, **settings), workspace=Workspace(store=Store(folder), runner=Threads(jobs))
    )


def test_any_window_is_part_of_the_whole_on_any_thread(tmp_path):
    path = save(tmp_path / "t.tif", with_voids(), at(0, 0, 1), tiled=True, compress="deflate")
    outer = Window(-50, 900, -50, 900)
    whole = read(path).grid.read(outer)
    grid = read_stored(path, tmp_path / "store", jobs=4).grid
    windows = list(random_windows(0, 100))
    for window, heights in zip(windows, Threads(4).map(type(grid).read, grid, windows), strict=True):
        np.testing.assert_array_equal(heights, whole[window.within(outer)])


@pytest.mark.parametrize("place", [(100, 100), (255, 256), (249, 250), (599, 599)])
def test_a_digest_changes_with_its_window_and_only_near_a_change(place, tmp_path):
    heights = with_voids()
    before = read(save(tmp_path / "a.tif", heights, at(0, 0, 1))).grid
    heights[place] += 1
    after = read(save(tmp_path / "b.tif", heights, at(0, 0, 1), dtype="float32", compress="lzw")).grid

    def differs(window):
        return not np.array_equal(before.read(window), after.read(window), equal_nan=True)

    for window in (*random_windows(1, 150), moved(Window(0, 1, 0, 1), *place), before.extent.grown(3000, 0)):
        if differs(window):
            assert before.digest(window) != after.digest(window)
        elif not differs(window.grown(SQUARE, SQUARE)):
            assert before.digest(window) == after.digest(window)


def test_a_new_sheet_prepares_only_the_pages_near_it(tmp_path):
    def pages():
        read_stored(tmp_path / "*.tif", tmp_path / "store")
        return {name for name in names_in(tmp_path / "store") if name.startswith("page")}

    for column in (0, 1000, 2000):
        save(tmp_path / f"{column}.tif", hills(9, 9), at(column, 0, 1))
    before = pages()
    (tmp_path / "0.tif").rename(tmp_path / "renamed.tif")
    save(tmp_path / "new.tif", hills(9, 9), at(3000, 0, 1))
    assert len(pages() - before) == 1


def test_a_damaged_store_is_made_anew(tmp_path):
    path, store = save(tmp_path / "t.tif", with_voids(300)), tmp_path / "store"
    expected = read_stored(path, store).heights
    for index, entry in enumerate(sorted(store.glob("*/*"))):
        entry.write_bytes(entry.read_bytes()[: index * 40])
    np.testing.assert_array_equal(read_stored(path, store).heights, expected)


def test_a_sequential_format_is_cached_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(block_cache, "WORTHWHILE_BYTES", 0)
    heights, store = hills(300, 600), tmp_path / "store"
    found = read_stored(picture(tmp_path / "t.png", heights.astype(np.uint16)), store, units="m")
    blocks = sorted(store.glob("*/block-*"))
    assert len(blocks) == 4
    blocks[1].unlink()
    np.testing.assert_array_equal(found.heights, heights)


def test_memory_does_not_follow_the_source(tmp_path, monkeypatch):
    monkeypatch.setattr(page_records, "DECODED", Recent(1 << 20))

    def peak(rows):
        path = npy(tmp_path / f"{rows}.npy", np.tile(hills(256, 1024).astype(np.float32), (rows // 256, 1)))
        tracemalloc.start()
        try:
            grid = read_stored(path, tmp_path / "store").grid
            assert all(grid.read(Window(top, top + 256, 0, 1024)).max() == 355 for top in range(0, rows, 256))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3072) < 1.5 * peak(512)


def test_the_memory_cache_drops_the_least_recent_to_fit_its_budget():
    recent = Recent(10)
    assert [recent.put(key, key.upper(), 4) for key in "ab"] == ["A", "B"]
    assert recent.put("a", "other", 4) == recent.get("a") == "A"
    assert recent.put("c", "C", 4) == "C" and recent.put("d", "D", 11) == "D"
    assert [recent.get(key) for key in "abcd"] == ["A", None, "C", None]
    recent.clear()
    assert recent.put("e", "E", 10) == recent.get("e") == "E"


def test_a_table_of_hashes_tells_each_sample_and_its_place():
    heights = hills(256, 256).astype(float)
    table = summed_hashes((-3, 5), heights)
    assert table[-1, -1] not in (
        summed_hashes((-3, 6), heights)[-1, -1],
        summed_hashes((-3, 5), heights.T.copy())[-1, -1],
    )
    heights[5 * SQUARE, 3 * SQUARE - 1] = np.nan
    differs = summed_hashes((-3, 5), heights) != table
    assert differs[6:, 3:].all() and differs.sum() == differs[6:, 3:].size
    assert not summed_hashes((0, 0), heights * np.nan).any()
