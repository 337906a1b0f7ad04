"""The fixtures, and assets read back."""

import shutil
from pathlib import Path

import numpy as np

from formats import terrain_json

FIXTURES = Path(__file__).parents[2] / "fixtures"
ISLAND, QUARRY = FIXTURES / "Island.terrain", FIXTURES / "Quarry.terrain"


def copy_of(asset, folder):
    return Path(shutil.copytree(asset, folder / asset.name))


def document_of(asset):
    return terrain_json.decode((asset / "terrain.json").read_bytes())


def samples_of(record):
    """A chunked record's heights by global column and row."""
    across, down = (count - 1 for count in record.chunk_samples)
    return {
        (x * across + column, z * down + row): height
        for (x, z), heights in record.chunks.items()
        for (row, column), height in np.ndenumerate(heights)
        if not np.isnan(height)
    }


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
