"""The reader on tilesets that the cooker made."""

import shutil

import numpy as np
import pytest
import shapely

from cook.api.build import build
from cook.editing.paint.weights import cell_materials
from cook.errors import InputError
from cook.runtime import (
    ByDistance,
    ByScreenError,
    HeightSurface,
    Loader,
    SurfaceStack,
    TileId,
    Tileset,
    choose_tiles,
    make_buffers,
    read_weights,
    stitch,
)
from formats import quantized_mesh
from tests.authoring.support import ISLAND, QUARRY, document_of
from tests.paint.support import all_weights, opened, paint, write_asset
from tests.runtime.synthetic import ground_areas, open_edges

SHAFT = shapely.Polygon([(-15.5, 4.5), (-10.5, 2.5), (-6.5, 6.5), (-8.5, 11.5), (-14.5, 10.5)])
QUARRY_GROUND = shapely.box(-64, -32, 64, 64) - shapely.box(32, 32, 64, 64) - SHAFT


@pytest.fixture
def grounds(island, quarry, mosaic):
    square = shapely.box(0, 0, 256, 256)
    return {"island": (island, square), "quarry": (quarry, QUARRY_GROUND), "mosaic": (mosaic[1], square)}


@pytest.mark.parametrize("name", ["island", "quarry", "mosaic"])
def test_any_camera_sees_no_crack_and_the_loader_keeps_its_budget(grounds, name):
    folder, ground = grounds[name]
    tileset, random, mixed = Tileset(folder), np.random.default_rng(0), 0
    whole = sum(tileset.outline(tile).size for tile in tileset.tiles(tileset.levels[-1]))
    with Loader(tileset, budget=max(whole, 30_000)) as loader:
        for _ in range(12):
            x, z = random.uniform(ground.bounds[:2], ground.bounds[2:])
            detail = random.choice([ByDistance(random.uniform(1, 30)), ByScreenError(random.uniform(3, 30))])
            cells = choose_tiles(tileset, (x, random.uniform(0, 25), z), detail, loader.budget)
            loader.request(cells)
            tiles = loader.wait()
            assert list(tiles) == cells and loader.bytes <= loader.budget
            mixed += len({cell.level for cell in cells}) > 1

            mesh = stitch(tileset, tiles)
            rim = shapely.linestrings(mesh.positions[open_edges(mesh.triangles)][..., ::2])
            slack = max(tileset.tiling.span(min(cell.level for cell in cells))) / 128
            assert shapely.covers(ground.boundary.buffer(slack), rim).all()
            area = ground_areas(mesh.positions, mesh.triangles).sum()
            assert area == pytest.approx(ground.area, rel=1e-3)
    assert mixed >= 4


@pytest.mark.parametrize("seed", range(3))
def test_the_globe_stitches_shut(anchored, seed):
    random, tileset = np.random.default_rng(seed), Tileset(anchored[1])
    camera = random.uniform([7.5, 0, 45.9], [7.8, 3000, 46.1])
    cells = choose_tiles(tileset, camera, ByDistance(9000))
    assert max(cell.level for cell in cells) == tileset.levels[-1]
    assert not len(open_edges(stitch(tileset, cells).triangles))


@pytest.mark.parametrize("level", range(4))
def test_every_level_is_within_its_bound_of_the_samples(island, level):
    z, x = np.mgrid[:129, :129] * 2
    gaps = np.abs(HeightSurface.open(island, level=level).height(x, z) - document_of(ISLAND).heights)
    assert 0.5 < gaps.max() / Tileset(island).error(level) <= 1


def test_a_record_agrees_with_its_source_and_has_nan_in_its_holes(quarry):
    z, x = np.mgrid[-34:67, -66:67]
    tiles, source = (HeightSurface.open(path).height(x, z) for path in (quarry, QUARRY))
    np.testing.assert_array_equal(~np.isnan(tiles), shapely.intersects_xy(QUARRY_GROUND, x, z))
    np.testing.assert_allclose(tiles, source, atol=0.1, rtol=0)
    surface = HeightSurface.open(quarry)
    assert surface.material([-20, -11], 7).tolist() == ["limestone", None]
    assert np.isnan(surface.ray((-11, 50, 7), (0, -1, 0)).distance)


def test_a_mosaic_has_its_coarse_ground_beside_the_deep_tiles(mosaic):
    z, x = np.mgrid[:257, :257]
    source, tiles = (HeightSurface.open(path).height(x, z) for path in mosaic)
    np.testing.assert_allclose(tiles, source, atol=0.8, rtol=0)
    np.testing.assert_allclose(tiles[40:57, 40:57], source[40:57, 40:57], atol=0.1, rtol=0)


def test_the_globe_agrees_with_its_source(anchored):
    source, tiles = map(HeightSurface.open, anchored)
    assert source.height(7.66, 45.98) == pytest.approx(300 + 200 * np.sin(4) * np.cos(3.2))
    assert tiles.height(7.66, 45.98) == pytest.approx(source.height(7.66, 45.98), abs=5)
    assert tiles.ray((7.66, 9000, 45.98), (0, -1, 0)).distance == pytest.approx(
        9000 - tiles.height(7.66, 45.98)
    )


def test_a_deck_over_a_cooked_road_answers_both_heights(tmp_path):
    road = {"tool": "corridor", "points": [[0, 16, 2], [32, 16, 2]], "width": 5}
    build([write_asset(tmp_path, np.full((33, 33), 6.0), steps=[road])], tmp_path / "out").raise_errors()
    deck = HeightSurface(lambda x, z: 6.5, bounds=(14, 8, 18, 24))
    stack = SurfaceStack([HeightSurface.open(tmp_path / "out"), deck])
    np.testing.assert_allclose(stack.heights(16, 16), [2, 6.5], atol=1e-3)
    np.testing.assert_allclose(stack.height([16, 16, 25], 16, [3, 7, 7]), [2, 6.5, 2], atol=1e-3)


def test_every_cell_has_its_painted_material(island):
    z, x = np.mgrid[:128, :128] * 2 + 1
    surface, expected = HeightSurface.open(island), cell_materials(all_weights(opened(ISLAND)))
    np.testing.assert_array_equal(surface.layer(x, z), expected)
    assert set(surface.physics_material(x, z)[expected == 2]) == {"stone"}


def test_splats_sum_to_255_at_every_level(island):
    tileset = Tileset(island)
    assert [layer["overlay"] for layer in tileset.properties["layers"]] == [False] * 4 + [True]
    for tile in (tile for level in tileset.levels for tile in tileset.tiles(level)):
        assert (read_weights(tileset, tile)[..., :4].sum(axis=2) == 255).all()


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_a_path_survives_in_the_vertices_of_flat_ground(tmp_path, effort):
    path = {"mode": "brush", "points": [[3, 5], [20, 5], [28, 27]], "radius": 1.3, "falloff": 0}
    source = write_asset(
        tmp_path, np.zeros((33, 33)), layers=[{"name": "a"}, {"name": "b"}], steps=[paint("b", path)]
    )
    build([source], tmp_path / "out", effort=effort).raise_errors()
    tileset = Tileset(tmp_path / "out")
    del tileset.properties["splats"]
    z, x = np.mgrid[:32, :32] + 0.5
    np.testing.assert_array_equal(
        HeightSurface(tileset).layer(x, z), cell_materials(all_weights(opened(source)))
    )


@pytest.mark.parametrize(("settings", "wanted"), [([], False), (["tiles.materials=true"], True)])
def test_globe_tiles_carry_materials_only_on_request(tmp_path, settings, wanted):
    source = write_asset(
        tmp_path, np.zeros((3, 3)), 50_000, layers=[{"name": "a"}, {"name": "b"}], steps=[paint("b")]
    )
    build([source], tmp_path / "out", anchor=(10, 10), settings=settings).raise_errors()
    tileset = Tileset(tmp_path / "out")
    assert (tileset.read(TileId(0, 1, 0)).materials is not None) == wanted
    assert HeightSurface(tileset).material(10, 10) == "b"


def test_buffers_lie_on_the_ground_and_face_up(island):
    tileset, ground = Tileset(island), HeightSurface.open(ISLAND)
    buffers = make_buffers(tileset, TileId(3, 3, 3))
    x, y, z = (buffers.vertices["position"] + buffers.centre).T
    assert (x.min(), x.max(), z.min(), z.max()) == pytest.approx((96, 128, 128, 160))
    assert np.median(np.abs(y - ground.height(x, z))) <= tileset.error(3)
    assert np.median((buffers.normals * ground.normal(x, z)).sum(axis=1)) > 0.99


def test_damage_that_still_decodes_is_named(island, tmp_path):
    tileset = Tileset(shutil.copytree(island, tmp_path / "copy"))
    tile = tileset.read(name := TileId(3, 3, 3))
    tile.header = tile.header._replace(min_height=0.0, max_height=0.0)
    tileset.path(name).write_bytes(quantized_mesh.encode(tile))
    with pytest.raises(InputError, match=r"3[/\\]3[/\\]3\.qm: is damaged"):
        HeightSurface.open(tileset.folder).height(100, 140)
