"""A tile's key covers what its stages read, also where a distant source is the cause."""

import numpy as np

from cook.attributes.paint import splat_images
from cook.lod.tree import MeshTree
from cook.store import Store
from cook.surface.terrain import Terrain
from cook.tiling import TileId
from tests.paint.support import LAYERS, paint
from tests.pipeline.support import heights, write_dem
from tests.recipe.support import opened, step, write_recipe

X, Y, UTM = 300_000, 4_750_000, "EPSG:25831"


def test_the_paint_key_covers_the_cell_size_that_a_distant_sheet_changes(tmp_path):
    def terrain(*files):
        recipe = {"layers": LAYERS, "steps": [paint("rock", mask={"height": [0, 99]})]}
        return Terrain(opened(write_recipe(tmp_path / "a.toml", source=[{"files": list(files)}], **recipe)))

    write_dem(tmp_path / "south.tif", heights("hills", 100, 100), X, Y, 30, UTM)
    write_dem(tmp_path / "north.tif", heights("hills", 9, 100), X, Y + 240_000, 30, UTM)
    one, both = terrain("south.tif"), terrain("south.tif", "north.tif")
    rect = one.box.grown(-one.box.width / 8, -one.box.height / 8)
    assert splat_images(one, rect, 128) != splat_images(both, rect, 128)
    assert one.paint_digest(rect) != both.paint_digest(rect)


def test_where_sources_meet_the_key_covers_the_cell_size_that_a_distant_sheet_changes(tmp_path):
    def terrain(*files):
        sources = [{"files": list(files)}, {"files": ["base.tif"]}]
        return Terrain(opened(write_recipe(tmp_path / "a.toml", source=sources)))

    write_dem(tmp_path / "south.tif", heights("hills", 20, 20), X, Y, 30, UTM)
    write_dem(tmp_path / "north.tif", heights("hills", 9, 20), X, Y + 240_000, 30, UTM)
    write_dem(tmp_path / "base.tif", heights("hills", 20, 20), X - 500, Y + 500, 90, UTM)
    one, both = terrain("south.tif"), terrain("south.tif", "north.tif")
    assert one.views[0].cell != both.views[0].cell
    rect = one.views[0].box.grown(-one.views[0].box.width / 3, -one.views[0].box.height / 3)
    assert one.digests(rect) != both.digests(rect)


def test_a_coarse_tiles_key_covers_a_bed_within_a_cell_of_the_coarsest_source(tmp_path):
    def nearness_and_key(x):
        road = step("corridor", points=[[X + x, Y, 0], [X + x, Y - 100, 0]], width=2, bank_width=500)
        sources, tiles = [{"files": ["fine.tif"]}, {"files": ["coarse.tif"]}], {"tiling": "local"}
        path = write_recipe(
            tmp_path / "a.toml", source=sources, tiles=tiles | {"tile_cells": 16}, steps=[road]
        )
        tree, tile = MeshTree(terrain := Terrain(opened(path)), Store(), paint_borders=False), TileId(2, 0, 2)
        corner = np.array(terrain.tiling.rect(tile)[2:])[:, None]
        key = tree.job_digests(tree.job(tile)), terrain.digests(tree.region(tile))
        return terrain.near_bed(*corner, 0.75).item(), key

    write_dem(tmp_path / "fine.tif", np.zeros((129, 129)), X, Y, 1, UTM)
    write_dem(tmp_path / "coarse.tif", np.zeros((3, 3)), X, Y - 140, 30, UTM)
    (is_near, key), (is_still_near, other_key) = nearness_and_key(80), nearness_and_key(110)
    assert is_near and not is_still_near, "the mesher asks this before it removes a spike"
    assert key != other_key
