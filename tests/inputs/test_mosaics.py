"""Many files as one terrain."""

import numpy as np
import pytest

from cook.errors import InputError
from cook.sources.grid import Window
from tests.inputs.forms import npy, write
from tests.inputs.support import UTM, WGS84, ascii_of, at, group, hills, read, read_groups, save, vrt_of


def sheet(path, heights, row=0, column=0, step=10, **options):
    return save(path, heights, at(500_000 + 10 * column, 5_000_000 - 10 * row, step), **options)


def flat(height, side=20):
    return np.full((side, side), float(height))


@pytest.mark.parametrize("overlap", [0, 1, 9])
def test_sheets_read_as_the_file_they_were_cut_from(overlap, tmp_path):
    heights = hills(300, 280)
    heights[140:165, 90:130] = np.nan  # A void where four sheets meet.
    for i, (top, bottom) in enumerate([(0, 150), (150, 300)]):
        for j, (left, right) in enumerate([(0, 100), (100, 280)]):
            part = heights[top : bottom + overlap, left : right + overlap]
            sheet(tmp_path / f"part{i}{j}.{'tif' if i else 'TIF'}", part, top, left)
    whole, parts = read(sheet(tmp_path / "whole.tif", heights)), read(tmp_path / "part*.tif")
    assert len(parts.mosaic.layers) == 1
    assert not np.isnan(parts.heights).any()
    np.testing.assert_array_equal(parts.heights, whole.heights)
    assert parts.grid.digest(parts.grid.extent) == whole.grid.digest(whole.grid.extent)
    assert parts.grid.ground().equals(whole.grid.ground())


def test_headers_that_lost_digits_still_line_up(tmp_path):
    for name, west in (("a", 6), ("b", 6 + 20 / 1200)):
        text = ascii_of(flat(1), f"xllcorner {west:.8f}\nyllcorner 45", "cellsize 0.00083333")
        write(tmp_path / f"{name}.asc", text)
    found = read(tmp_path / "*.asc", crs=WGS84)
    assert (len(found.mosaic.layers), found.grid.extent.shape) == (1, (20, 40))


def test_the_finer_wins_unless_priority_says_otherwise(tmp_path):
    fine = sheet(tmp_path / "fine.tif", flat(2), step=1)
    coarse = save(tmp_path / "coarse.tif", flat(1), at(8.99, 45.16, 1 / 1200), WGS84)

    def order(*groups):
        return [layer.name for layer in read_groups(*groups).mosaic.layers]

    assert order(group(fine, coarse)) == order(group(fine), group(coarse)) == ["fine.tif", "coarse.tif"]
    assert order(group(coarse, priority=1), group(fine)) == ["coarse.tif", "fine.tif"]


def test_fineness_is_measured_on_the_ground(tmp_path):
    mercator = save(
        tmp_path / "mercator.tif", flat(1), at(1e6, 8.4e6, 15), "EPSG:3857"
    )  # 7.5 m at 60° north.
    assert read(mercator, sheet(tmp_path / "utm.tif", flat(2))).mosaic.layers[0].name == "mercator.tif"


def test_on_one_grid_the_later_group_wins_and_within_one_the_smaller_sheet(tmp_path):
    large, small = sheet(tmp_path / "a.tif", flat(1)), sheet(tmp_path / "b.tif", flat(2, 5))
    assert read(large, small).heights[0, 0] == read(small, large).heights[0, 0] == 2
    assert read_groups(group(small), group(large)).heights[0, 0] == 1


def test_a_collar_does_not_hide_the_sheet_beneath(tmp_path):
    collared = np.pad(flat(2, 4), 3, constant_values=-9999)
    found = read(sheet(tmp_path / "a.tif", flat(1)), sheet(tmp_path / "b.tif", collared, nodata=-9999))
    assert found.heights.sum() == 400 + 16


def test_each_group_has_its_own_settings(tmp_path):
    feet, zero = sheet(tmp_path / "a.tif", flat(1000)), sheet(tmp_path / "b.tif", np.pad(flat(7), 1), 0, 40)
    layers = read_groups(group(feet, units="ft", max_error=3), group(zero, nodata=0)).mosaic.layers
    found = {layer.max_error: np.nanmean(layer.grid.read(layer.grid.extent)) for layer in layers}
    assert found == pytest.approx({3: 304.8, None: 7})


@pytest.mark.parametrize("crs", [UTM, WGS84])
def test_a_blend_fades_from_the_ground_beneath_to_its_own(crs, tmp_path):
    under = at(499_000, 5_001_000, 200) if crs == UTM else at(8.99, 45.16, 1 / 600)
    coarse = save(tmp_path / "coarse.tif", flat(100), under, crs)
    fine = sheet(tmp_path / "fine.tif", flat(120, 300), step=1)
    heights = read_groups(group(coarse), group(fine, blend=40)).heights
    t = np.minimum(np.arange(150) / 40, 1)
    for profile in (heights[150], heights[150, ::-1], heights[:, 150], heights[::-1, 150]):
        np.testing.assert_allclose(profile[:150], 100 + 20 * t * t * (3 - 2 * t))


def test_a_far_sheet_leaves_a_blend_alone(tmp_path):
    coarse = group(save(tmp_path / "coarse.tif", flat(100), at(5, 50, 1), WGS84))
    near, far = (save(tmp_path / f"{y}.tif", flat(120), at(6, y, 1 / 1200), WGS84) for y in (45, 35))
    one, both = (read_groups(coarse, group(*paths, blend=500)).grid for paths in ([near], [near, far]))
    assert one.digest(one.extent) == both.digest(one.extent)


def test_patches_far_apart_cost_only_their_own_area(tmp_path):
    grid = read(sheet(tmp_path / "a.tif", flat(1)), sheet(tmp_path / "b.tif", flat(2), 400_000, 50_000)).grid
    assert [grid.read(patch).sum() for patch in grid.patches(grid.extent)] == [400, 800]
    assert grid.ground().area == 2 * 19 * 19
    top, _, left, _ = grid.extent
    assert not grid.patches(Window(top + 1000, top + 300_000, left, left + 50_000))


def test_the_gaps_of_a_vrt_are_not_ground_at_zero(tmp_path):
    sheet(tmp_path / "a.tif", np.full((6, 8), 5.0))
    heights = read(write(tmp_path / "t.vrt", vrt_of("a.tif", None, "a.tif"))).heights
    np.testing.assert_array_equal(heights[0], np.repeat([5, np.nan, 5], 8))


def test_heightmaps_are_placed_by_offset(tmp_path):
    world = hills(17, 33)
    west, east = npy(tmp_path / "w.npy", world[:, :17]), npy(tmp_path / "e.npy", world[:, 16:])
    found = read_groups(group(west, size=8, offset=[-8, 3]), group(east, size=8, offset=[0, 3]))
    np.testing.assert_array_equal(found.heights, world)
    assert found.first_position == (-8, 3)
    with pytest.raises(InputError, match="a \\[\\[source\\]\\] of its own, with `offset"):
        read(west, east)


def test_what_cannot_be_one_terrain_is_named(tmp_path):
    dem = sheet(tmp_path / "dem.tif", flat(5))
    assert (
        "hillshade.tif, and alone is used" in read(dem, sheet(tmp_path / "hillshade.tif", flat(6))).warnings
    )
    with pytest.raises(InputError, match=r"dem\.tif is georeferenced and .*t\.npy is not"):
        read(dem, npy(tmp_path / "t.npy", flat(5)))
    with pytest.raises(InputError, match=r"\*\.hgt: no source matches"):
        read(dem, tmp_path / "*.hgt")
