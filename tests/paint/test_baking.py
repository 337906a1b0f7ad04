"""Materials, border points and splat images of a terrain in a frame, where north is −z."""

import io

import numpy as np
import pytest
from PIL import Image

from cook.attributes.paint import splat_images
from cook.editing.paint.weights import cell_materials
from cook.store import Store
from cook.surface.materials import materials_at
from cook.surface.paint_borders import border_points
from cook.surface.terrain import Terrain
from cook.tiling import Rect, TileId
from tests.paint.support import BASE, all_weights, hills, paint, painted, random_step, rect


@pytest.fixture(scope="module", params=[{}, {"anchor": [179.9999, 45]}], ids=["local", "globe"])
def mottled(request, tmp_path_factory):
    random = np.random.default_rng(3)
    steps = [random_step(random, 64) for _ in range(16)]
    folder = tmp_path_factory.mktemp("mottled")
    return Terrain(painted(folder, hills(65, 65), *steps, tiles=request.param | {"tile_cells": 16}))


def frame(terrain, column, row):
    x, y = np.broadcast_arrays(*terrain.views[0].position(column, row))
    return ((x + 180) % 360 - 180 if terrain.tiling.is_globe else x).ravel(), y.ravel()


def tile_at(terrain, level, column, row):
    (x,), (y,) = frame(terrain, np.array([column]), np.array([row]))
    (width, height), bounds = terrain.tiling.span(level), terrain.tiling.bounds
    return TileId(level, int((x - bounds.west) // width), int((y - bounds.south) // height))


def splats(terrain, rect, cells):
    images = [Image.open(io.BytesIO(data)) for data in splat_images(terrain, rect, cells)]
    assert [image.mode for image in images] == ["RGBA", "RGBA"]
    return np.concatenate(images, axis=2).transpose(2, 0, 1)


def test_a_place_has_its_cells_material(mottled):
    expected = cell_materials(all_weights(mottled.asset))[:30]
    x, y = frame(mottled, np.arange(64) + 0.3, np.arange(30)[:, None] + 0.8)
    assert len(np.unique(expected)) >= 3
    np.testing.assert_array_equal(materials_at(mottled, x, y), expected.ravel())
    for one in (5, 700, 1900):
        assert materials_at(mottled, x[one : one + 1], y[one : one + 1]) == expected.flat[one]


def test_rims_take_the_material_beside_them(tmp_path):
    heights = np.zeros((9, 9))
    heights[4, 4] = np.nan
    terrain = Terrain(painted(tmp_path, heights, paint("sand")))
    x, z = np.array([[0, 0], [8, 8], [8, 0], [3, 3], [3.2, 4], [5, 5], [500, 0]]).T
    assert materials_at(terrain, x, -z).tolist() == [3, 3, 3, 3, 3, 3, 0]


def test_the_nearest_border_point_has_the_right_material(tmp_path):
    path = {"mode": "brush", "points": [[3, 5], [20, 5], [28, 27]], "radius": 1.3, "falloff": 0}
    terrain = Terrain(painted(tmp_path, np.zeros((33, 33)), paint("sand", path)))
    x, y = border_points(terrain, terrain.tiling.bounds)
    cx, cy = frame(terrain, np.arange(32) + 0.5, np.arange(32)[:, None] + 0.5)
    nearest = np.hypot(cx[:, None] - x, cy[:, None] - y).argmin(axis=1)
    np.testing.assert_array_equal(materials_at(terrain, x, y)[nearest], materials_at(terrain, cx, cy))
    assert len(x) < 160


def test_one_material_has_no_borders(tmp_path):
    terrain = Terrain(painted(tmp_path, hills(33, 33), paint("sand")))
    assert border_points(terrain, terrain.tiling.bounds)[0].size == 0


def test_neighbours_agree_on_their_border_points(mottled):
    level, found = mottled.finest_level(mottled.views[0]), 0
    for tile in {tile_at(mottled, level, c, r) for c in (8.0, 24.0, 36.0) for r in (20.0, 40.0, 56.0)}:
        for side, axis in ((2, 0), (3, 1)):
            ours, theirs = (mottled.tiling.rect(one) for one in (tile, mottled.tiling.neighbour(tile, side)))
            a, b = border_points(mottled, ours), border_points(mottled, theirs)
            along = a[1 - axis][a[axis] == ours[side]]
            np.testing.assert_array_equal(along, b[1 - axis][b[axis] == theirs[side - 2]])
            found += len(along)
    assert found > 10


def test_splats_sum_to_255_at_every_level_and_meet(mottled):
    for level in range(mottled.finest_level(mottled.views[0]) + 1):
        tile = tile_at(mottled, level, 20.0, 20.0)
        weights = splats(mottled, mottled.tiling.rect(tile), 16)
        assert (weights[BASE].sum(axis=0) == 255).all() and not weights[5:].any()
        if east := mottled.tiling.neighbour(tile, 2):
            other = splats(mottled, mottled.tiling.rect(east), 16)
            if other.shape == weights.shape:
                np.testing.assert_array_equal(weights[:, :, -1], other[:, :, 0])


def test_a_finest_splat_is_the_weights_north_row_first(tmp_path):
    noise = {"tool": "paint-noise", "wavelength": 5}
    asset = painted(
        tmp_path, np.zeros((12, 20)), noise | {"layer": "mud"}, noise | {"layer": "snow"}, spacing=3
    )
    terrain = Terrain(asset)
    np.testing.assert_array_equal(splats(terrain, terrain.tiling.bounds, 32)[:5], all_weights(asset))


def test_a_coarse_splat_keeps_a_thin_paths_share(tmp_path):
    terrain = Terrain(painted(tmp_path, np.zeros((65, 65)), paint("rock", rect(28, 0, 28, 64))))
    assert splats(terrain, terrain.tiling.bounds, 8)[1, 4].tolist() == [0, 0, 0, 16, 16, 0, 0, 0, 0]


@pytest.mark.parametrize("tiles", [{}, {"anchor": [7, 45]}], ids=["local", "globe"])
def test_a_large_splat_paints_again_only_the_pieces_that_an_edit_reaches(tmp_path, tiles):
    def images(store, *steps):
        steps = paint("sand", mask={"noise": {"wavelength": 90}}), *steps
        terrain = Terrain(painted(tmp_path, np.zeros((900, 900)), *steps, tiles=tiles))
        return splat_images(terrain, terrain.box, 32, fetch=store.fetch)

    before, pieces = images(store := Store()), len(store.used)
    dab = paint("rock", rect(800, 20, 880, 90))
    assert before != images(store, dab) == images(Store(), dab)
    assert pieces > 1 and len(store.used) == pieces + 1


def test_the_digest_covers_what_a_splat_reads_beyond_its_tile(tmp_path):
    def key(*steps):
        return Terrain(painted(tmp_path, np.zeros((9, 600)), *steps, tiles={"tile_cells": 16})).paint_digest(
            Rect(0, -8, 128, 0)
        )

    assert key() != key(paint("rock", rect(135, 0, 135, 8)))
    assert key() == key(paint("rock", rect(150, 0, 160, 8)))
