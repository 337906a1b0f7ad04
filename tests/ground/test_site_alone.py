"""3D Tiles on the globe that end with the data."""

import json

import numpy as np
import pytest
import shapely

from cook.api.verify import verify
from cook.remote.files import list_files
from cook.runtime import HeightSurface, Tileset
from cook.runtime.frame import to_geodetic
from cook.workers import Threads
from formats import glb_tile
from tests.verify.support import cook, hills, write_dem

ALONE = {"format": "3d-tiles", "settings": ["tiles.base=none", "tiles.tile_cells=32"], "jobs": 1}


@pytest.mark.parametrize(("west", "cell", "pieces"), [(8.9, 5e-5, 1), (179.998, 5e-5, 2), (8.9, 0.05, 1)])
def test_there_is_ground_only_inside_the_outline(tmp_path, west, cell, pieces):
    heights = 500 + hills(70)
    heights[:30, :25] = np.nan
    source = write_dem(tmp_path / "a.tif", heights, west, 46.6, cell)
    tileset = Tileset(folder := cook(source, tmp_path / "out", **ALONE))
    assert verify(folder, sources=[source], jobs=1).ok and verify(folder, jobs=1).ok
    features = json.loads((folder / "outline.geojson").read_text())["features"]
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert len(polygons) == pieces and all(polygon.exterior.is_ccw for polygon in polygons)
    outline = shapely.union_all(polygons)
    assert outline.area == pytest.approx((69**2 - 30 * 25) * cell**2, rel=1e-3)

    drawn, rim = 0, 0
    for tile in tileset.tiles(tileset.levels[-1]):
        glb = glb_tile.decode(tileset.path(tile).read_bytes())
        corners = np.column_stack(tileset.tiling.rect(tile).from_uv(glb.tile.u * 1.0, glb.tile.v * 1.0))
        drawn += shapely.area(shapely.polygons(corners[glb.tile.triangles])).sum()
        rim += np.count_nonzero(
            to_geodetic(glb.skirts.reshape(-1, 3))[:, 2] < glb.tile.header.min_height - 30
        )
    assert drawn == pytest.approx(outline.area, rel=1e-3) and rim
    assert "outline.geojson" in list_files(folder, Threads(1))


def test_the_outline_goes_when_the_ground_returns(tmp_path):
    source = write_dem(tmp_path / "a.tif", hills(20), 8.9, 46.6, 1e-3)
    folder = cook(source, tmp_path / "out", **ALONE)
    x, y = np.array([8.91, 8.899, -100]), np.full(3, 46.59)
    assert np.isnan(HeightSurface.open(folder).height(x, y)).tolist() == [False, True, True]
    cook(source, folder, format="3d-tiles", jobs=1)
    assert not (folder / "outline.geojson").exists() and verify(folder, sources=[source], jobs=1).ok
