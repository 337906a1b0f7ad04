import shutil
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.verify.support import cook, hills, write_asset, write_dem

MESH = '[mesh]\nmax_error = 0.1\neffort = "fast"\n'
RECIPES = {
    "plain": "",
    "lined": "[[breaklines]]\npoints = [[3.3, 5.1], [30.2, 40.7], [61.5, 44.4]]\n",
    "holed": '[[steps]]\ntool = "hole"\ntarget = { mode = "rect", x0 = 20.5, z0 = 36, x1 = 27, z1 = 43.5 }\n',
    "paved": '[[steps]]\ntool = "corridor"\npoints = [[2, 10, 11], [62, 50, 13]]\nwidth = 3\n',
    "painted": '[[layers]]\nname = "grass"\n[[layers]]\nname = "rock"\n'
    '[[steps]]\ntool = "paint"\nlayer = "rock"\namount = 200\n'
    'target = { mode = "brush", points = [[30, 30]], radius = 20 }\n',
}


class Cooked(NamedTuple):
    source: Path
    folder: Path


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    @cache
    def make(kind):
        home = tmp_path_factory.mktemp(kind)
        if kind == "globe":
            source = write_dem(home / "hills.tif", hills(90, 200), 7.1, 46.4, 0.02)
            options = {"max_error": 20, "effort": "fast", "settings": ["tiles.tile_cells=40"]}
            return Cooked(source, cook(source, home / "out", **options))
        source = write_asset(home / "Hills.terrain", MESH + RECIPES[kind])
        return Cooked(source, cook(source, home / "out"))

    return make


@pytest.fixture
def cooked(_original, tmp_path):
    """Give a source and a copy of its tileset: "globe", or one of the `RECIPES`."""

    def copy(kind, name="out"):
        source, folder = _original(kind)
        return Cooked(source, shutil.copytree(folder, tmp_path / name))

    return copy
