"""What counts as no data, and what becomes of it."""

import numpy as np
import pytest
import shapely

from tests.inputs.support import at, colours, hills, read, refusal, save

VOID = np.s_[10:14, 12:19]


def plane(rows=30, columns=40):
    row, column = np.mgrid[:rows, :columns]
    return 200.0 + row + 2 * column


def with_void(value, heights=None, void=VOID):
    heights = plane() if heights is None else heights.copy()
    heights[void] = value
    return heights


@pytest.mark.parametrize(
    ("value", "dtype", "declared"),
    [
        (np.nan, "float32", None),
        (np.inf, "float32", None),
        (-3.4028235e38, "float32", None),
        (3.4e38, "float32", -9999),
        (-1.797e308, "float64", None),
        (-9999.9, "float32", -9999.9),
        (-32768, "int16", -32768),
        (0, "uint16", 0),
    ],
)
def test_a_void_in_a_plane_is_mended_exactly(value, dtype, declared, tmp_path):
    found = read(save(tmp_path / "t.tif", with_void(value), dtype=dtype, nodata=declared))
    np.testing.assert_array_equal(found.heights, plane())
    assert not found.warnings
    assert "28 are filled, and 0 are outside" in found.workspace.notes[0]


def test_masks_and_alpha_hide_samples_unless_nodata_is_empty(tmp_path):
    shown = with_void(0, np.full((30, 40), 255, np.uint8))
    masked = save(tmp_path / "a.tif", with_void(1), edit=lambda file: file.write_mask(shown))
    clear = save(
        tmp_path / "b.tif", [*colours(with_void(1), "terrarium"), shown], photometric="RGB", alpha="YES"
    )
    for path, settings in ((masked, {}), (clear, {"encoding": "terrarium"})):
        np.testing.assert_array_equal(read(path, **settings).heights, plane())
        np.testing.assert_array_equal(read(path, nodata=[], **settings).heights, with_void(1))


@pytest.mark.parametrize("marker", [-32768, -32767, -9999, 32767])
def test_an_undeclared_marker_is_noticed(marker, tmp_path):
    path = save(tmp_path / "t.tif", with_void(marker), dtype="int16")
    for settings, warns in (({}, True), ({"nodata": marker}, False)):
        found = read(path, **settings)
        np.testing.assert_array_equal(found.heights, plane())
        assert (f"nodata = [{marker}]" in found.warnings) == warns
    np.testing.assert_array_equal(read(path, nodata=[]).heights, with_void(marker))


def test_nodata_replaces_the_files_own_and_says_what_that_lets_in(tmp_path):
    found = read(save(tmp_path / "t.tif", with_void(-9999), nodata=-9999), nodata=0)
    np.testing.assert_array_equal(found.heights, with_void(-9999))
    assert "nodata = [0, -9999]" in found.warnings


def test_an_unusual_marker_is_doubted(tmp_path):
    assert "nodata = -8888" in read(save(tmp_path / "a.tif", with_void(-8888))).warnings
    assert "nodata = -2147483648" in refusal(save(tmp_path / "b.tif", with_void(-(2**31)), dtype="int32"))


def test_a_trench_as_deep_as_a_marker_is_ground(tmp_path):
    trench = plane() - 10_250
    found = read(save(tmp_path / "t.tif", trench, dtype="int16"))
    assert -9999 in trench
    np.testing.assert_array_equal(found.heights, trench)
    assert not found.warnings


def test_a_file_of_nothing_is_refused(tmp_path):
    assert "nodata = []" in refusal(save(tmp_path / "t.tif", np.zeros((4, 4)), nodata=0))


@pytest.mark.parametrize("seed", range(4))
def test_fills_are_smooth_across_pages_and_make_no_pit_or_spike(seed, tmp_path):
    from scipy import ndimage

    random = np.random.default_rng(seed)
    missing = np.pad(ndimage.gaussian_filter(random.normal(size=(298, 298)), 4) > 0.06, 1)
    heights = hills(300, 300, seed)
    filled = read(
        save(tmp_path / "t.tif", with_void(np.nan, heights, missing), at(1000, 4_999_000, 10))
    ).heights
    np.testing.assert_array_equal(filled[~missing], heights[~missing])
    np.testing.assert_allclose(ndimage.laplace(filled)[missing], 0, atol=1e-3)
    assert 100 <= filled.min() <= filled.max() <= 355


@pytest.mark.parametrize(("across", "filled"), [(256, True), (257, False)])
def test_a_void_is_filled_up_to_256_samples_across(across, filled, tmp_path):
    heights = with_void(np.nan, plane(20, 400), np.s_[8:11, 70 : 70 + across])
    found = read(save(tmp_path / "t.tif", heights))
    np.testing.assert_array_equal(found.heights, plane(20, 400) if filled else heights)
    assert found.grid.ground().area == 19 * 399 - (0 if filled else 4 * 258)


def test_every_sample_is_in_a_cell_or_listed_as_a_stray(tmp_path):
    known = np.random.default_rng(0).random((30, 300)) < 0.55  # Across a page's border.
    grid = read(save(tmp_path / "t.tif", with_void(np.nan, plane(30, 300), ~known))).grid
    known, corner = ~np.isnan(grid.read(grid.extent)), [grid.extent.left, grid.extent.top]
    samples = np.argwhere(known)[:, ::-1] + corner
    outside = samples[~shapely.intersects_xy(grid.ground(), *samples.T)]
    assert len(outside) > 20 and set(map(tuple, outside)) <= set(map(tuple, grid.strays))
    assert not shapely.contains_xy(grid.ground(), *grid.strays.T).any()


def test_a_collar_is_outside_the_data(tmp_path):
    row, column = np.mgrid[:300, :300]
    heights = with_void(np.nan, plane(300, 300), np.hypot(row - 150, column - 150) > 140)
    found = read(save(tmp_path / "t.tif", heights))
    np.testing.assert_array_equal(found.heights, heights)
    corners = np.lib.stride_tricks.sliding_window_view(heights, (2, 2)).sum(axis=(2, 3))
    x, y = column[1:, 1:] + found.grid.extent.left - 0.5, row[1:, 1:] + found.grid.extent.top - 0.5
    np.testing.assert_array_equal(shapely.contains_xy(found.grid.ground(), x, y), ~np.isnan(corners))
