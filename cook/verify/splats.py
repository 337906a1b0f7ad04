"""A tile's splat images are its own, and hold weights that sum to 255."""

import numpy as np

from cook.errors import InputError
from cook.files import file_hash
from cook.runtime.splats import read_weights
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify.findings import Violation, Violations, count


def check_splats(tileset: Tileset, tile: TileId, hashes: list[str]) -> Violations:
    """The weights of the layers that are not overlays sum to 255. `hashes` are the manifest's, if any."""
    if not tileset.splat_paths(tile):
        return
    try:
        weights = read_weights(tileset, tile)
    except InputError as error:
        yield Violation("splats", str(error))
        return
    for path, wanted in zip(tileset.splat_paths(tile), hashes, strict=False):
        if (found := file_hash(path) or "") != wanted:
            yield Violation(
                "hash", f"{path.name} has SHA-256 {found[:16]}…; the manifest says {wanted[:16]}…"
            )
    layers = tileset.properties.get("layers") or []
    summed = [index for index, layer in enumerate(layers) if not layer.get("overlay")]
    weights = weights[:, :, summed]
    broken = np.argwhere(weights.sum(axis=2) != 255)
    if len(broken):
        row, column = broken[0]
        shares = zip(summed, weights[row, column], strict=True)
        there = ", ".join(f"{layers[index]['name']} {weight}" for index, weight in shares if weight)
        message = f"weights do not sum to 255 at {count(len(broken), 'pixel')}"
        yield Violation("splats", f"{message}; column {column}, row {row} has {there or 'none'}", len(broken))
