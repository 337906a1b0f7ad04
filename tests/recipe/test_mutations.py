"""Whatever is done to a recipe's values or bytes, the result is a terrain or our own error."""

import copy
import random

import numpy as np
import pytest

from cook.errors import InputError
from cook.surface.terrain import Terrain
from tests.recipe.support import (
    brush,
    hills,
    opened,
    polygon,
    record,
    rect,
    step,
    toml,
    write_asset,
    write_dem,
    write_features,
    write_image,
)

CURVE = [[0, 2], [5, 9], [9, 1], [12, 12]]
CORNERS = [[2, 2], [9, 3], [4, 8]]
PARTS = [
    {"steps": [step("perlin", rect(1, 1, 9, 9, feather=2), seed=7, n1div=9, n1scale=4, zroot=2, zpower=2)]},
    {"steps": [step("noise", brush(CURVE, 3, falloff=0.5, bezier=True), octaves=2, wavelength=9, ridge=0.5)]},
    {"steps": [step("flatten", polygon(CORNERS, feather=1), mask={"slope": [0, 80], "slope_feather": 1})]},
    {"steps": [step("smooth", radius=2, mask={"image": "m.png"}), step("terrace", interval=2, ramp=0.5)]},
    {"steps": [step("stamp", file="m.png", at=[5, 5], size=[6, 4], rotation=9, height_range=[0, 3])]},
    {"steps": [step("hole", brush([[5, 5]], 2), mask={"height": [-9, 9]})]},
    {"steps": [step("corridor", points=CURVE, bezier=True, width=2, max_grade=0.1, smoothing=4, depth=1)]},
    {"steps": [step("corridor", points=[[0, 0, 1], [6, 5, 2], [1, 9, 2]], width=2, cant=0.1, bank_slope=2)]},
    {
        "steps": [
            step("corridor", rect(1, 1, 9, 9), file="a.json", width="w", refine={"width": 1, "max_error": 1}),
            step("raise", brush([[5, 5]], 4), amount=2),
        ]
    },
    {
        "steps": [
            step("noise", rect(1, 1, 9, 9, rotation=20), gain=0.4, lacunarity=3, turn=35, warp=2, name="a")
        ]
    },
    {
        "steps": [
            step("erode", years=1e5, valley_width=8, talus=30, floodplain=1, sea_level=-2, seed=1),
            step("raise", amount=1, mask={"sediment": [0, 1], "flow": [2, 99], "noise": {"range": [0, 1]}}),
            step("lower", amount=1, mask={"curvature": [0, 9], "curvature_radius": 2}, enabled=True),
        ]
    },
    {"breaklines": [{"points": CORNERS, "closed": True, "levels": 1}, {"file": "a.json"}]},
    {"refine": [{"target": brush(CORNERS, 2), "max_error": 0.1}], "mesh": {"max_error": 1, "effort": "fast"}},
    {"tiles": {"clip": {"points": CORNERS, "distance": 2}, "tile_cells": 16, "tiling": "local"}},
    {"water": {"sea_level": 0, "raster": "m.png", "points": CORNERS}, "version": 1},
]
NUMBERS = [0, -1, 1, 2, 1e-6, 1e-300, 0.001, 89, 1e4, -1e9, 1e9, 1e300, 2**63]
ODD = [True, "", "a.json", "m.png", ".", "a\0", [], [[]], [1, 2], [[1, 2]], {}, [{}], {"mode": "whole"}]


def places(value):
    """Every holder and key in nested tables and lists."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(rng):
    recipe = copy.deepcopy(rng.choice(PARTS))
    for _ in range(rng.choice([1, 1, 2, 3])):
        holder, key = rng.choice([*places(recipe)] or [({0: 0}, 0)])
        if type(holder[key]) in (int, float) and rng.random() < 0.85:
            holder[key] = rng.choice(NUMBERS)
        elif rng.random() < 0.3:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(ODD))
    return recipe


def write_beside(folder, width=2):
    write_image(folder / "m.png", [[0, 255], [90, 9]])
    lines = ("LineString", CURVE, {"w": width}), ("Polygon", [CORNERS], {"w": str(0.75 * width)})
    write_features(folder / "a.json", *lines)


def survives(path):
    """Whether the recipe was accepted."""
    try:
        asset = opened(path)
        Terrain(asset)
    except InputError as error:
        assert path.stem in str(error)
        return False
    grid = asset.layers[0].grid
    for patch in grid.patches(grid.extent)[:4]:
        try:
            heights = grid.read(patch)
        except InputError as error:
            assert "past the limit of 10,000,000" in str(error)
            return False
        assert not np.isinf(heights).any() and grid.digest(patch)
        assert np.array_equal(np.isnan(heights), np.isnan(grid.source.read(patch)))
    return True


def write_mutant(folder, seed):
    recipe = mutated(random.Random(seed))
    if seed % 3 == 0:
        write_beside(folder, width=200)  # In degrees, the lines are 1,000 km long.
        return write_dem(folder, hills(13, 13), "EPSG:4326", 0, 12, 1, **recipe)
    asset = write_asset(
        folder, record([(0, 0)], samples=(513, 9)) if seed % 9 == 1 else hills(13, 13), **recipe
    )
    write_beside(asset)
    return asset


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", range(0, 240, 60))
def test_mutated_values(tmp_path, start):
    assert {survives(write_mutant(tmp_path, seed)) for seed in range(start, start + 60)} == {True, False}


def test_mutated_bytes(tmp_path):
    asset, outcomes = write_asset(tmp_path, hills(13, 13)), set()
    write_beside(asset)
    for seed in range(150):
        rng = random.Random(seed)
        data = bytearray("".join(f"{k} = {toml(v)}\n" for k, v in rng.choice(PARTS).items()).encode())
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 1, 9, 999])] = rng.choices(b"[]{}\"'.,=#\n\\e-09\0\xff ", k=1)
        (asset / "recipe.toml").write_bytes(data)
        outcomes.add(survives(asset))
    assert outcomes == {True, False}
