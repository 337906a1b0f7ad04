"""The reader's two rates on a tileset: python bench/reader.py TILESET

Both are for one thread, and the best of five runs. The queries fall at random over all the finest tiles.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cook.runtime import HeightSurface, Tileset
from cook.runtime.frame import Frame
from formats import quantized_mesh

QUERIES = 1_000_000


def best_time(work: Callable[[], object]) -> float:
    """CPU seconds. The first run loads and compiles, and does not count."""
    times = []
    for _ in range(6):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times[1:])


def decoding_rate(tileset: Tileset) -> float:
    """Triangles a second over every level, from uncompressed bytes, with normals left packed."""
    files = [tileset.read_bytes(tile) for level in tileset.levels for tile in tileset.tiles(level)]

    def decode_all() -> int:
        return sum(len(quantized_mesh.decode(data).triangles) for data in files)

    return decode_all() / best_time(decode_all)


def query_rate(tileset: Tileset) -> float:
    """Heights a second, once the tiles are loaded."""
    random = np.random.default_rng(0)
    rects = np.array([tileset.tiling.rect(tile) for tile in tileset.tiles(tileset.levels[-1])])
    west, south, east, north = rects[random.integers(len(rects), size=QUERIES)].T
    x, z = Frame.of_tileset(tileset).to_query(random.uniform(west, east), random.uniform(south, north))
    surface = HeightSurface(tileset)
    return QUERIES / best_time(lambda: surface.height(x, z))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tileset", type=Path)
    tileset = Tileset(parser.parse_args().tileset)
    print(f"height queries a second:    {query_rate(tileset) / 1e6:6.1f} M")
    print(f"triangles decoded a second: {decoding_rate(tileset) / 1e6:6.1f} M")


if __name__ == "__main__":
    main()
