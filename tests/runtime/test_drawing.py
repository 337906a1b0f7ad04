import math
import threading

import numpy as np
import pytest

from cook.errors import InputError
from cook.runtime import (
    ByDistance,
    ByScreenError,
    HeightSurface,
    Loader,
    TileId,
    choose_tiles,
    load_tile,
    make_buffers,
    stitch,
)
from cook.runtime.loader import memory_of
from cook.runtime.mesh_index import MeshIndex
from cook.runtime.quadtree import roots, split
from cook.tiling import Globe, Local, Rect
from tests.runtime.synthetic import LOCAL, ground_areas, open_edges, random_tileset


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return random_tileset(tmp_path_factory.mktemp("local"), 1, depth=4, roughness=1.0)


def random_choice(tileset, random):
    """Cells of any levels side by side."""
    cells, chosen = roots(tileset), []
    for cell in cells:
        children = split(tileset, cell) if cell.level == 0 or random.random() < 0.6 else None
        (cells if children else chosen).extend(children or [cell])
    return chosen


def test_the_vertex_buffer_is_24_bytes_a_vertex(local):
    cell = TileId(1, 1, 0)
    tile, buffers = local.read(cell), make_buffers(local, cell)
    data = buffers.vertices.tobytes()
    floats, octets = np.frombuffer(data, "<f4").reshape(-1, 6), np.frombuffer(data, np.uint8).reshape(-1, 24)
    s, t = tile.u / 32767, tile.v / 32767
    expected = np.column_stack([54 + s * 37.3, tile.heights(), 70 - t * 64])
    assert floats[:, :3] + buffers.centre == pytest.approx(expected, abs=1e-5)
    assert floats[:, 3:5] == pytest.approx(np.column_stack([s, t]))
    assert octets[:, 20:].tolist() == [[1, 0, 0, 0]] * len(s)
    assert (ground_areas(floats[:, :3], buffers.indices) > 0).all()
    assert (buffers.normals[:, 1] > 0.999).all()


def test_skirts_hang_from_the_whole_border(local):
    plain, skirted = (make_buffers(local, TileId(2, 1, 1), skirt=depth) for depth in (0, 3))
    rim, hem = (one.vertices["position"][np.unique(open_edges(one.indices))] for one in (plain, skirted))
    assert hem == pytest.approx(rim - [0, 3, 0], abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_any_choice_stitches_with_only_the_rim_open(local, seed):
    mesh = stitch(local, random_choice(local, np.random.default_rng(seed)))
    x, _, z = mesh.positions[open_edges(mesh.triangles)].mean(axis=1).T
    assert np.isclose([x, x, -z, -z], np.array([[-10], [91.3], [-70], [7.1]]), atol=1e-9).any(axis=0).all()
    areas = ground_areas(mesh.positions, mesh.triangles)
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(101.3 * 77.1)


def test_the_finer_side_keeps_its_shape(local):
    fine = TileId(4, 7, 3)
    mesh = stitch(local, [TileId(1, 1, 0), fine])
    rect = LOCAL.rect(fine)
    x, y, z = mesh.positions.T
    on_fine = (x <= rect.east) & (-z >= rect.south) & (-z <= rect.north)
    assert on_fine.sum() >= len(local.read(fine).u)
    alone = MeshIndex(local.read(fine), rect)
    assert y[on_fine] == pytest.approx(alone.find(x[on_fine], -z[on_fine])[1], abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_a_globe_that_lacks_siblings_stitches_shut(tmp_path, seed):
    tileset = random_tileset(tmp_path, seed, Globe(), depth=4, lacking=0.45, roughness=1.0)
    cells = random_choice(tileset, np.random.default_rng(seed))
    assert not all(map(tileset.has, cells))
    mesh = stitch(tileset, cells)
    assert len(open_edges(mesh.triangles)) == 0
    assert len(mesh.positions) - len(mesh.triangles) / 2 == 2  # Euler's figure for a sphere.


def test_a_cut_tile_has_its_parents_surface(tmp_path):
    tileset = random_tileset(tmp_path, 0, depth=0, roughness=0.1, height_at=lambda x, y: x / 10)
    cell = TileId(2, 3, 1)
    tile = load_tile(tileset, cell)
    x, y = LOCAL.rect(cell).from_uv(tile.u, tile.v)
    assert tile.heights() == pytest.approx(HeightSurface(tileset).height(x, -y), abs=2e-3)
    mesh = stitch(tileset, [cell])
    assert ground_areas(mesh.positions, mesh.triangles).sum() == pytest.approx(5.3 * 32)


def test_overlapping_tiles_are_refused(local):
    with pytest.raises(InputError, match="3/1/1 lies within tile 1/0/0"):
        stitch(local, [TileId(1, 0, 0), TileId(3, 1, 1)])


@pytest.mark.parametrize("detail", [ByDistance(3.0), ByScreenError(50, 1000, 90)])
def test_a_tile_is_as_coarse_as_its_distance_allows(tmp_path, detail):
    tiling, cook = Local(Rect(0, -64, 64, 0), (64, 64)), {"version": 1, "errors": [2.4, 1.2, 0.6, 0.3, 0.15]}
    tileset = random_tileset(
        tmp_path, 0, tiling, 4, keys={"cook": cook}, height_at=lambda x, y: 0 * x, inner=0
    )

    def distance(cell):
        west, south, east, north = tiling.rect(cell)
        return math.hypot(max(west - 9, 9 - east, 0), max(south + 5, -5 - north, 0), 2.5 - 1)

    def wanted(cell):
        return 4 - max(0, math.ceil(math.log2(distance(cell) / 3)))

    cells = choose_tiles(tileset, (9, 2.5, 5), detail)
    assert sum(4.0**-cell.level for cell in cells) == 1
    assert {cell.level for cell in cells} == {1, 2, 3, 4}
    assert all(wanted(cell) <= cell.level <= wanted(cell.parent) for cell in cells)
    assert [*map(distance, cells)] == sorted(map(distance, cells))


def test_distance_reaches_across_the_antimeridian(tmp_path):
    cells = choose_tiles(random_tileset(tmp_path, 0, Globe(), inner=0), (179.9, 100, 10), ByDistance(50_000))
    assert cells[:2] == [(3, 15, 4), (3, 0, 4)]
    assert min(cell.level for cell in cells) < 3


def test_a_budget_coarsens_the_choice_until_it_loads_whole(local):
    counts = []
    for budget in (10_000, 60_000, 10**9):
        cells = choose_tiles(local, (0, 30, 0), ByDistance(200), budget)
        with Loader(local, budget) as loader:
            loader.request(cells)
            assert list(loader.wait()) == cells
        counts.append(len(cells))
    assert counts[0] < counts[1] < counts[2] == local.count(4)


def test_the_loader_keeps_the_nearest_within_its_budget(local):
    random = np.random.default_rng(0)
    sizes = {cell: memory_of(local.read(cell)) for level in local.levels for cell in local.tiles(level)}
    with Loader(local, 20_000, jobs=3) as loader:
        for turn in range(30):
            cells = choose_tiles(local, (random.uniform(-10, 90), 30, random.uniform(0, 70)), ByDistance(25))
            loader.request(cells)
            assert sum(map(memory_of, loader.loaded().values())) <= 20_000
            if turn % 3 == 0:
                fitting = np.searchsorted(np.cumsum([sizes[cell] for cell in cells]), 20_000, "right")
                assert 0 < fitting < len(cells)
                assert list(loader.wait()) == cells[:fitting]
            assert loader.bytes <= 20_000


def test_the_loader_reads_in_order_off_the_callers_thread_and_only_once(local, monkeypatch):
    reads, read = [], local.read
    monkeypatch.setattr(local, "read", lambda tile: reads.append((tile, threading.get_ident())) or read(tile))
    cells = choose_tiles(local, (50, 30, 50), ByDistance(10))
    with Loader(local, jobs=1) as loader:
        for request in (cells, cells[:1], cells):
            loader.request(request)
            loader.wait()
    assert [tile for tile, _ in reads] == cells
    assert threading.get_ident() not in {thread for _, thread in reads}


def test_the_loader_names_a_damaged_tile(tmp_path):
    tileset = random_tileset(tmp_path, 0, depth=1)
    tileset.path(TileId(1, 1, 1)).write_bytes(b"<html>")
    with Loader(tileset) as loader, pytest.raises(InputError, match=r"1[/\\]1[/\\]1\.qm"):
        loader.request(tileset.tiles(1))
        loader.wait()
