"""Tilesets that the cooker made. They are shared: copy one to change it."""

import numpy as np
import pytest

from cook.api.build import build
from tests.authoring.support import ISLAND, QUARRY
from tests.paint.support import write_asset


def cooked(factory, source, **options):
    folder = factory.mktemp("cooked") / "tiles"
    build([source], folder, **options).raise_errors()
    return folder


@pytest.fixture(scope="session")
def island(tmp_path_factory):
    return cooked(tmp_path_factory, ISLAND, settings=["tiles.tile_cells=16"])


@pytest.fixture(scope="session")
def quarry(tmp_path_factory):
    return cooked(tmp_path_factory, QUARRY, settings=["tiles.tile_cells=16"], gzip=True)


@pytest.fixture(scope="session")
def anchored(tmp_path_factory):
    """The source, and its tileset on the globe."""
    z, x = np.mgrid[:33, :33]
    heights = 300 + 200 * np.sin(x / 4) * np.cos(z / 5)
    source = write_asset(tmp_path_factory.mktemp("anchored"), heights, 500, tiles={"anchor": [7.66, 45.98]})
    return source, cooked(tmp_path_factory, source, max_error=5)


@pytest.fixture(scope="session")
def mosaic(tmp_path_factory):
    """A fine patch in a corner of coarse ground, so that the pyramid is deep only there."""
    folder = tmp_path_factory.mktemp("mosaic")
    write_asset(folder / "Coarse.terrain", np.full((33, 33), 5.0), 8)
    write_asset(folder / "Fine.terrain", 5 + np.pad(np.random.default_rng(0).random((15, 15)), 1), 1)
    (source := folder / "world.toml").write_text(
        '[[source]]\nfiles = ["Coarse.terrain"]\n[[source]]\nfiles = ["Fine.terrain"]\noffset = [40, 40]\n'
    )
    return source, cooked(tmp_path_factory, source)
