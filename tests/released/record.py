"""What a version of `cook` reads from the samples. Run with commit 2bc67f8, it wrote `expected.npz`."""

from pathlib import Path

import numpy as np

import cook

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = Path(__file__).with_name("expected.npz")
SOURCES = ["Grid.terrain", "Parquet.terrain", "Record.terrain", "Baked.terrain", "painted.toml", "road.toml"]
POINTS = {
    "local": [(x, z) for x in range(3, 64, 12) for z in range(5, 64, 12)],
    "globe": [(8.304 + dx, 46.604 + dy) for dx in np.arange(-8, 9) / 10 for dy in np.arange(-8, 9) / 10],
}


def read_source(name, settings=()):
    editor = cook.Editor(SAMPLES / name, settings=settings)
    return {"heights": editor.heights()} | ({"weights": editor.weights()} if editor.layers else {})


def read_tileset(name):
    points = cook.query(SAMPLES / name, POINTS[name]).points
    return {
        "heights": np.array([point.height for point in points], float),
        "materials": np.array([str(point.material) for point in points]),
    }


if __name__ == "__main__":
    found = {name: read_source(name) for name in SOURCES} | {name: read_tileset(name) for name in POINTS}
    np.savez_compressed(EXPECTED, **{f"{name}:{k}": v for name in found for k, v in found[name].items()})
