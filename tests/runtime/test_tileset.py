import json
from itertools import islice

import numpy as np
import pytest

from cook.errors import InputError
from cook.runtime import HeightSurface, TileId, Tileset, stitch
from cook.runtime.availability import Availability
from cook.runtime.quadtree import leaves
from cook.runtime.tileset import find_tilesets
from cook.tiling import Globe
from cook.tiling.mercator import Mercator
from tests.runtime.synthetic import open_edges, random_tile, random_tileset, write_tileset


def edited(tileset, **keys):
    file = tileset.folder / "layer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))
    return Tileset(file)


def listing(tileset):
    return [tile for level in tileset.levels for tile in tileset.tiles(level)]


@pytest.mark.parametrize("seed", range(10))
def test_ranges_may_overlap_and_overhang(seed):
    ranges = np.random.default_rng(seed).integers(-2, 12, (12, 4)).tolist()
    grid = [(x, y) for x in range(10) for y in range(8)]
    expected = [(x, y) for x, y in grid if any(a <= x <= c and b <= y <= d for a, b, c, d in ranges)]
    available = Availability(ranges, (10, 8))
    assert list(available) == [tile for tile in grid if available.has(*tile)] == expected
    assert available.count() == len(expected)


def test_a_vast_level_is_never_expanded(tmp_path):
    everything = [[{"startX": 0, "startY": 0, "endX": 10**30, "endY": 10**30}]] * 31
    tileset = edited(random_tileset(tmp_path, 0, Globe(), depth=0), available=everything)
    assert tileset.count(30) == 2**61
    assert tileset.has(TileId(30, 2**31 - 1, 5)) and not tileset.has(TileId(30, 2**31, 5))
    assert list(islice(tileset.tiles(30), 2)) == [(30, 0, 0), (30, 0, 1)]


def test_slippy_rows_and_a_version_in_the_query(tmp_path):
    keys = {"scheme": "slippyMap", "tiles": "t/{z}-{x}-{y}.terrain?v={version}"}
    tileset = random_tileset(tmp_path, 0, Globe(), depth=2, lacking=0.3, keys=keys)
    assert tileset.path(TileId(2, 5, 0)) == tmp_path / "t/2-5-3.terrain"
    assert listing(edited(tileset, available=None)) == listing(tileset)


def test_availability_in_the_metadata_of_tiles(tmp_path):
    random = np.random.default_rng(0)
    names = [TileId(0, 0, 0), TileId(0, 1, 0), TileId(1, 2, 1), TileId(2, 5, 3), TileId(3, 11, 6)]
    tiles = {name: random_tile(random, Globe(), name) for name in names}
    for carrier, below in ((names[1], names[2:4]), (names[3], names[4:])):
        ranges = [[{"startX": x, "startY": y, "endX": x, "endY": y}] for _, x, y in below]
        tiles[carrier].metadata = json.dumps({"available": ranges}).encode()
    assert listing(write_tileset(tmp_path, Globe(), tiles, available=[], metadata_availability=2)) == names


def test_web_mercator(tmp_path):
    keys = {"projection": "EPSG:3857"}
    tileset = random_tileset(tmp_path, 0, Mercator(), keys=keys, height_at=lambda x, y: y)
    assert tileset.tiling.rect(TileId(2, 0, 2)) == pytest.approx((-180, 0, -90, 66.51326044))
    latitudes = np.linspace(-85, 85, 99)
    assert HeightSurface(tileset).height(12, latitudes) == pytest.approx(latitudes, abs=0.002)
    assert np.isnan(HeightSurface(tileset).height(12, 86))
    mesh = stitch(tileset, leaves(tileset))
    assert (np.abs(mesh.positions[open_edges(mesh.triangles), 2]) > 6.33e6).all()


@pytest.mark.parametrize(
    "template",
    [
        "../{z}/{x}/{y}",
        "a/%2e%2e/%2e%2e/{z}/{x}/{y}",
        "..\\{z}\\{x}\\{y}",
        "/tiles/{z}/{x}/{y}",
        "C:{z}/{x}/{y}",
        "https://example.invalid/{z}/{x}/{y}",
        "{version}/{z}/{x}/{y}",
        "{z}/{x}/{y}%00",
    ],
)
def test_a_template_cannot_leave_the_folder(tmp_path, template):
    with pytest.raises(InputError, match=r"layer.json.*outside the folder"):
        edited(random_tileset(tmp_path, 0, depth=0), tiles=[template], version="..")


def test_a_missing_or_damaged_tile_is_named(tmp_path):
    tileset = random_tileset(tmp_path, 0, depth=1)
    tileset.path(TileId(1, 0, 0)).unlink()
    tileset.path(TileId(1, 1, 0)).write_bytes(tileset.read_bytes(TileId(1, 1, 0))[:-3])
    surface = HeightSurface(tileset)
    with pytest.raises(InputError, match=r"1[/\\]0[/\\]0\.qm: the tile is missing"):
        surface.height(0, 50)
    with pytest.raises(InputError, match=r"1[/\\]1[/\\]0\.qm: truncated"):
        surface.ray([80, 99, 50], [0, -1, 0])
    assert 10 < surface.height(0, -5) < 30


def test_a_folder_of_tilesets_is_searched(tmp_path):
    for name in ("b/c", "a", ".hidden"):
        random_tileset(tmp_path / name, 0, depth=0)
    assert find_tilesets(tmp_path) == [tmp_path / "a", tmp_path / "b/c"]
    with pytest.raises(InputError, match="name one of them"):
        Tileset(tmp_path)
