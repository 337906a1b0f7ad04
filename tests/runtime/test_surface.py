import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator

from cook.errors import InputError
from cook.runtime import HeightSurface, SurfaceStack, TileId
from cook.runtime.quadtree import leaves, source
from cook.runtime.tileset_ground import TilesetGround
from cook.tiling import Globe
from tests.runtime.synthetic import LOCAL, TILINGS, random_tile, random_tileset, write_tileset


def slope(x, z):
    return 2 * x - z


def unit(*vector):
    return np.array(vector) / np.linalg.norm(vector)


def test_a_function_of_arrays_or_of_numbers():
    x, z = np.arange(3.0), np.arange(2.0)[:, None]
    assert HeightSurface(slope).height(x, z).tolist() == [[0, 2, 4], [-1, 1, 3]]
    assert HeightSurface(lambda x, z: 5).height(x, 0).tolist() == [5, 5, 5]
    picky = HeightSurface(lambda x, z: [None, math.inf, math.sqrt(x + 2)][int(x)])
    assert np.array_equal(picky.height(x, 0), [np.nan, np.nan, 2], equal_nan=True)
    assert isinstance(picky.height(2, 0), float)
    assert picky.height([], []).shape == (0,) and picky.normal([], []).shape == (0, 3)


def test_bounds_are_inclusive_and_normals_beside_them_one_sided():
    surface = HeightSurface(lambda x, z: x * x, bounds=(1, 0, 3, 5), step_m=0.5)
    assert np.isnan(surface.height([1 - 1e-12, 1, 3, 3 + 1e-12, np.nan], 5)).tolist() == [1, 0, 0, 1, 1]
    expected = [unit(-2.5, 1, 0), unit(-4, 1, 0), unit(-5.5, 1, 0)]
    assert surface.normal([1, 2, 3], 0) == pytest.approx(np.array(expected))
    assert np.isnan(surface.normal(0, 0)).all()


def test_normals():
    assert HeightSurface(slope).normal(3, 4) == pytest.approx(unit(-2, 1, 1))
    assert HeightSurface(slope, normal_at=lambda x, z: (x, 7, 0)).normal([1, 2, 3], 0)[2].tolist() == [
        3,
        7,
        0,
    ]


def test_the_band_holds_its_floor_but_not_its_ceiling():
    assert np.array_equal(HeightSurface(slope).band([0, 1, 2], 0, 2, 4), [np.nan, 2, np.nan], equal_nan=True)


def test_a_bridge_over_a_road():
    road, deck = HeightSurface(lambda x, z: 1.0), HeightSurface(lambda x, z: 7.0, bounds=(-2, -9, 2, 9))
    for stack in (SurfaceStack([road, deck]), SurfaceStack([deck, road])):
        assert sorted(stack.heights(0, 0)) == [1, 7]
        assert stack.height(0, 0, [0, 4, 4.01, 50]).tolist() == [1, 1, 7, 7]
        assert stack.height(5, 0, 50) == stack.band(0, 0, 0, 7, 6) == 1
        assert np.isnan(stack.band(0, 0, 2, 7, 4))
        assert stack.surfaces[stack.which(0, 0, 8)] is deck
        hit = stack.ray([[0, 9, 0], [5, 9, 0], [0, 3, 0]], [[0, -1, 0], [0, -1, 0], [0, 1, 0]])
        assert hit.distance == pytest.approx([2, 8, 4])


def test_rays_on_a_function():
    surface = HeightSurface(lambda x, z: np.where(np.abs(x) < 1, np.nan, 0.0), bounds=(-9, -9, 9, 9))
    assert surface.ray([-20, 25, 3], [2, -2, 0]).point == pytest.approx([5, 0, 3])
    assert surface.ray([0.999, 10, 0], [0.002, -10, 0]).point == pytest.approx([1.001, 0, 0])
    assert surface.ray([5, 0, 5], [1, 0, 0]).distance == 0
    assert np.isnan(
        surface.ray([-5, 5, 0], [1, -1, 0]).distance
    )  # Through the hole, and on under the ground.
    assert np.isnan(surface.ray([5, 5, 0], [0, -1, 0], reach=4.9).point).all()
    with pytest.raises(InputError, match="not zero"):
        surface.ray([0, 0, 0], [0, 0, 0])


@pytest.mark.parametrize("kind", TILINGS)
def test_heights_come_from_the_deepest_tile(tmp_path, kind):
    tiling, random = TILINGS[kind], np.random.default_rng(0)
    tileset = random_tileset(tmp_path, 1, tiling, lacking=0.2, roughness=3.0, inner=100)
    surface = HeightSurface(TilesetGround(tileset, budget=30_000))

    def compare(cell, u, v):
        tile = tileset.read(name := source(tileset, cell))
        x, y = tiling.rect(cell).from_uv(u, v)
        oracle = LinearNDInterpolator(np.column_stack([tile.u, tile.v]), tile.heights())
        found = surface.height(x + 720, y) if tiling.is_globe else surface.height(x, -y)
        assert found == pytest.approx(oracle(*tiling.rect(name).to_uv(x, y)), abs=1e-6)

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(compare, cell, *random.uniform(1, 32766, (2, 200))) for cell in leaves(tileset)]
    assert len([job.result() for job in jobs]) > 10


def test_the_rim_has_ground_and_what_lies_past_it_has_none(tmp_path):
    surface = HeightSurface(random_tileset(tmp_path, 0))
    assert not np.isnan(surface.height([[-10], [54], [91.3]], [70, 6, -7.1])).any()
    assert np.isnan(surface.height([-10.0001, 91.3001, 0, 0, np.inf], [0, 0, 70.0001, -7.1001, 0])).all()


def test_a_place_on_a_border_takes_the_deeper_side(tmp_path):
    random, names = np.random.default_rng(0), [TileId(0, 0, 0), TileId(0, 1, 0), TileId(1, 1, 0)]
    tiles = {n: random_tile(random, Globe(), n, lambda x, y, n=n: 0 * x + n.level) for n in names}
    surface = HeightSurface(write_tileset(tmp_path, Globe(), tiles))
    assert surface.height([-90, 0, 0, -45, 0.001, 180], [0, 0, -90, -45, 0, 90]).tolist() == [
        1,
        1,
        1,
        1,
        0,
        0,
    ]


def test_normals_on_the_globe_are_in_metres(tmp_path):
    surface = HeightSurface(random_tileset(tmp_path, 0, Globe(), height_at=lambda x, y: 55_800 * x))
    assert surface.normal(10, 60) == pytest.approx(unit(-1, 1, 0), abs=2e-3)


def test_materials_of_vertices(tmp_path):
    cook = {"version": 1, "layers": [{"name": "sand"}, {"name": "rock", "physicsMaterial": "stone"}]}
    surface = HeightSurface(random_tileset(tmp_path, 0, keys={"cook": cook}))
    assert surface.material([-9, 50, 500], 30).tolist() == ["sand", "rock", None]
    assert surface.physics_material([-9, 50], 30).tolist() == [None, "stone"]


def test_rays_find_the_first_crossing_even_in_a_seam(tmp_path):
    random = np.random.default_rng(0)
    surface = HeightSurface(random_tileset(tmp_path, 0, roughness=2.0))
    origins = random.uniform([-30, 25, -20], [110, 45, 90], (300, 3))
    directions = random.uniform([-10, 10, 0], [90, 30, 70], (300, 3)) - origins
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    hit = surface.ray(origins, directions)

    def above(distances):
        x, y, z = np.moveaxis(origins[:, None] + distances[..., None] * directions[:, None], -1, 0)
        return y - surface.height(x, z)

    met = ~np.isnan(hit.distance)
    assert 200 < met.sum() < 300
    assert (above(hit.distance[:, None] + [-1e-4, 1e-4]).prod(axis=1)[met] < 0).all()
    before = above(np.where(met, hit.distance - 1e-4, 300)[:, None] * np.linspace(0, 1, 2000))
    assert not (before[:, 1:] * before[:, :-1] < 0).any()


def test_rays_along_borders_and_straight_down(tmp_path):
    surface = HeightSurface(random_tileset(tmp_path, 0, height_at=lambda x, y: 0 * x + 5))
    for x in (-10, 22, LOCAL.bounds.east):
        assert surface.ray([x, 10, 70], [0, -1, 0]).distance == pytest.approx(5)
        assert surface.ray([x, 10, 70], [0, -1, -10]).point == pytest.approx([x, 5, 20])


def test_rays_on_the_globe_are_straight_in_space(tmp_path):
    surface = HeightSurface(random_tileset(tmp_path, 0, Globe(), depth=1, height_at=lambda x, y: 0 * x + 100))
    assert surface.ray([7, 2e7, 46], [0, -1, 0]).point == pytest.approx([7, 100, 46], abs=1e-3)
    assert np.isnan(surface.ray([7, 200, 46], [1, -0.005, 0]).distance)  # It passes over the horizon.
    eye, ground, dip = 6378137 + 1100, 6378137 + 100, math.radians(2)
    distance = eye * math.sin(dip) - math.sqrt(ground**2 - (eye * math.cos(dip)) ** 2)
    hit = surface.ray([179.9, 1100, 0], [math.cos(dip), -math.sin(dip), 0])
    assert hit.distance == pytest.approx(distance, abs=0.05)
    assert -180 < hit.point[0] < -179.8


@pytest.mark.parametrize("kind", TILINGS)
def test_a_step_at_a_seam_does_not_tilt_normals(tmp_path, kind):
    tiling, random = TILINGS[kind], np.random.default_rng(0)
    names = [TileId(0, 0, 0), *TileId(0, 0, 0).children, *TileId(1, 0, 0).children]
    tiles = {
        name: random_tile(random, tiling, name, lambda x, y, k=k: 0 * x + 10 * k)
        for k, name in enumerate(names)
    }
    surface = HeightSurface(write_tileset(tmp_path, tiling, tiles))
    west, south, east, north = tiling.rect(TileId(1, 0, 0))
    x = np.array([east, east - 1e-7, east + 1e-7, west + 1, (west + east) / 2])
    y = np.array([south + 9, south + 9, south + 9, north, south + 9])
    normals = surface.normal(x, y if tiling.is_globe else -y)
    np.testing.assert_allclose(normals, np.tile([0, 1, 0], (5, 1)), atol=1e-9)
