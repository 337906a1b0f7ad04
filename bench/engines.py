"""What 3D Tiles cost beside quantized-mesh: bytes a triangle, and the time of a second format."""

import gzip
from pathlib import Path

from bench.harness import build, show


def tiles3d(data: Path, scratch: Path) -> None:
    options = ("--max-error", 5, "--jobs", 1, "--cache-dir", scratch / "cache")
    seconds = []
    for kind, suffix, more in (
        ("quantized-mesh", "terrain", ()),
        ("3d-tiles", "glb", ("--format", "3d-tiles")),
        ("meshopt", "glb", ("--format", "3d-tiles", "--set", "tiles.compression=meshopt")),
    ):
        run = build(data / "N44W072.tif", scratch / kind, *options, *more)
        triangles = sum(level["triangles"] for level in run.asset["levels"])
        tiles = [path.read_bytes() for path in (scratch / kind).glob(f"*/*/*.{suffix}")]
        show(f"bytes a triangle, SRTM at 5 m: {kind}", sum(map(len, tiles)) / triangles)
        show("  gzipped", sum(len(gzip.compress(tile)) for tile in tiles) / triangles)
        seconds.append(run.cpu)
    show("3D Tiles from the cached meshes, against the first build", seconds[1] / seconds[0], "×")
    show("  with meshopt", seconds[2] / seconds[0], "×")
