"""Seeded properties, judged from the files alone: a build keeps its promises, and equals a clean one."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.ndimage import map_coordinates

from tests.ground.judge import Tiles, to_degrees
from tests.pipeline.support import SHAPES, contents, cook, findings, heights, slow_if, write_dem

UTM = "EPSG:32632"


class Sheet:
    def __init__(self, path, grid, east, north, cell):
        self.grid, self.east, self.north, self.cell = grid.astype("f4").astype(float), east, north, cell
        write_dem(path, grid, east, north, cell, UTM)

    def position(self, row, column):
        return self.east + column * self.cell, self.north - row * self.cell

    def holds(self, x, y):
        """With the fiftieth of a cell that a sheet overhangs its last samples."""
        row, column = (self.north - y) / self.cell, (x - self.east) / self.cell
        rows, columns = self.grid.shape
        return (np.minimum(row, column) > -0.021) & (row < rows - 0.979) & (column < columns - 0.979)

    def rim(self):
        """Points along its boundary, and the bilinear ground there."""
        rows, columns = np.array(self.grid.shape) - 1
        ring = np.array([(0, 0), (0, columns), (rows, columns), (rows, 0), (0, 0)])
        row, column = (np.interp(np.linspace(0, 4, 1201), range(5), each) for each in ring.T)
        return *self.position(row, column), map_coordinates(self.grid, [row, column], order=1)


def random_mosaic(folder, seed):
    """A fine sheet, over or half off a coarse one. They have walls, spikes or noise, and a step."""
    random = np.random.default_rng(seed)
    east, north = random.uniform((400_000, 5_000_000), (600_000, 5_200_000))
    sheets = []
    for name, cell in ("fine", 4), ("coarse", 25):
        grid = 300 + random.uniform(0, 30) + heights(random.choice(SHAPES), *random.integers(8, 30, 2), seed)
        offset = random.uniform(-20, 150, 2) * (name == "coarse")
        sheets.append(Sheet(folder / f"{name}.tif", grid, east - offset[0], north + offset[1], cell))
    (recipe := folder / "r.toml").write_text(f"""
        source = [
            {{ files = ["fine.tif"], height_offset = 0 }},
            {{ files = ["coarse.tif"], height_offset = 0 }},
        ]
        mesh.effort = "{random.choice(["fast", "balanced", "best"])}"
        tiles.tile_cells = {random.choice([16, 33, 128])}
    """)
    return recipe, sheets


@pytest.mark.parametrize("seed", [slow_if(seed > 3, seed) for seed in range(12)])
def test_a_build_that_succeeds_has_kept_its_promises(tmp_path, seed):
    recipe, (fine, coarse) = random_mosaic(tmp_path, seed)
    assert not any("doubled" in note for note in cook(recipe, tmp_path / "out").notes)
    tiles = Tiles(tmp_path / "out")
    rows = pq.read_table(tmp_path / "out/manifest.parquet").to_pylist()
    bounds = {(row["level"], row["x"], row["y"]): row["bound"] for row in rows}

    for sheet in fine, coarse:
        x, y = sheet.position(*np.indices(sheet.grid.shape).reshape(2, -1))
        shown = ~fine.holds(x, y) | (sheet is fine)
        longitude, latitude = to_degrees(UTM, x[shown], y[shown])
        samples = sheet.grid.ravel()[shown]
        for tile, bound in bounds.items():
            west, south, east, north = tiles.rect(tile)
            inside = (west <= longitude) & (longitude <= east) & (south <= latitude) & (latitude <= north)
            if inside.any():
                errors = tiles.heights_in(tile, longitude[inside], latitude[inside]) - samples[inside]
                assert np.abs(errors).max() <= bound + 1e-4, tile

    x, y, ground = fine.rim()
    unit = 180 / 2 ** tiles.leaves[-1][0] / 32767 * 111_700
    relief = 2 * unit * 2 * max(np.abs(np.diff(fine.grid, axis=axis)).max() for axis in (0, 1)) / fine.cell
    assert np.abs(tiles.deepest(*to_degrees(UTM, x, y)) - ground).max() <= fine.cell / 10 + relief
    assert tiles.highest_cliff() <= coarse.cell / 10
    assert findings(tmp_path / "out", recipe) == []


SOURCE_SETTINGS = {
    "max_error": 0.7,
    "tile_cells": 1024,
    "priority": 5,
    "blend": 30,
    "crs": "EPSG:25832",
    "offset": [13, -7],
    "flip": True,
    "nodata": [301],
    "units": "ft",
    "height_scale": 1.5,
    "height_offset": 900,
    "geoid": "none",
}


@pytest.mark.parametrize("seed", [slow_if(seed > 0, seed) for seed in range(4)])
def test_an_update_equals_a_clean_build_whichever_source_changes(tmp_path, monkeypatch, seed):
    """Across the seeds, each setting is given to each of three sheets, one of which is 600 km away."""
    monkeypatch.setattr("cook.lod.quadtree.PIECE", 1500)  # So that some tiles are too large to read.
    places = {
        "fine": (500_300, 5_099_700, 8, 30),
        "coarse": (500_000, 5_100_000, 30, 50),
        "far": (700_000, 4_500_000, 30, 9),
    }
    for name, (east, north, cell, size) in places.items():
        write_dem(
            tmp_path / f"{name}.tif", np.rint(300 + heights("hills", size, size)), east, north, cell, UTM
        )
    changes = [(name, key) for name in places for key in SOURCE_SETTINGS]
    changes = [changes[k] for k in np.random.default_rng(0).permutation(len(changes))[seed::4]]

    for number, change in enumerate([None, *changes]):
        text = '[mesh]\neffort = "fast"\n[tiles]\ntile_cells = 32\n'
        for name in places:
            text += f'[[source]]\nfiles = ["{name}.tif"]\n'
            if change and change[0] == name:
                text += f"{change[1]} = {json.dumps(SOURCE_SETTINGS[change[1]])}\n"
        (recipe := tmp_path / "r.toml").write_text(text)
        cook(recipe, tmp_path / "out")
        if change:
            cook(recipe, clean := tmp_path / f"clean{number}")
            assert contents(tmp_path / "out") == contents(clean), change
