"""What every tool owes the cooker: windows, locality and content keys, on every kind of terrain."""

import pickle
import tomllib

import numpy as np
import pyproj
import pytest

from cook.editing.tool import registry
from cook.sources.grid import Window
from tests.inputs.support import at, save
from tests.recipe.support import (
    brush,
    hills,
    opened,
    polygon,
    rect,
    step,
    whole,
    write_asset,
    write_dem,
    write_image,
    write_recipe,
)

ROWS, COLUMNS = 41, 53
HEIGHT_TOOLS = [name for name, tool in registry().items() if tool.kind == "height"]


class World:
    """A terrain whose places are given in samples."""

    def __init__(self, kind, folder):
        self.folder = folder
        self.crs, self.origin, self.cell, self.metres = {
            "asset": (None, (0, 0), 0.7, 0.7),
            "projected": ("EPSG:32632", (500_000, 5_000_000), 2, 2),
            "geographic": ("EPSG:4326", (7.5, 46), 1 / 36_000, 3),
        }[kind]
        self.heights = hills(ROWS, COLUMNS)

    def position(self, column, row):
        return [
            self.origin[0] + column * self.cell,
            self.origin[1] + row * self.cell * (-1 if self.crs else 1),
        ]

    def open(self, *steps):
        if self.crs:
            return opened(
                write_dem(self.folder, self.heights, self.crs, *self.origin, self.cell, steps=[*steps])
            )
        return opened(write_asset(self.folder, self.heights, self.cell, steps=[*steps]))

    def step(self, name, **more):
        """The tool's own example, fitted to this terrain."""
        keys = tomllib.loads(registry()[name].example)
        keys.pop("target", None)
        if name in ("corridor", "river", "lake"):
            keys["points"] = [self.position(*p) for p in ((-3, 4), (20, 17), (24, 30), (60, 12))]
        if name == "corridor":
            keys["cant"] = 0.1
        if name == "stamp":
            write_image(image := self.folder / "stamp.png", np.random.default_rng(1).integers(0, 256, (7, 9)))
            keys |= {
                "file": str(image),
                "at": self.position(22, 18),
                "size": 25 * self.metres,
                "rotation": 30,
            }
        return step(name, **keys, **more)

    def targets(self):
        """All lie within rows 5 to 33 and columns 5 to 40."""
        corners = [self.position(6.3, 7.1), self.position(39, 12), self.position(15, 32.5)]
        return [
            rect(*corners[2], *corners[1], feather=3 * self.metres),
            brush([self.position(14, 14), self.position(30, 24)], 5 * self.metres, curve="spherical"),
            polygon(corners, feather=2 * self.metres),
        ]


@pytest.fixture(params=["asset", "projected", "geographic"])
def world(request, tmp_path):
    return World(request.param, tmp_path)


def assert_windows_agree(asset, random, count):
    grid = asset.layers[0].grid
    held = grid.extent.grown(4, 4)
    everything = grid.compute(held)
    for _ in range(count):
        rows, columns = (np.sort(random.choice(n + 1, 2, replace=False)).tolist() for n in held.shape)
        window = Window(*(held.top + n for n in rows), *(held.left + n for n in columns))
        assert (
            grid.compute(window).tobytes()
            == grid.read(window).tobytes()
            == everything[window.within(held)].tobytes()
        )


@pytest.mark.parametrize("name", HEIGHT_TOOLS)
def test_any_window_equals_the_whole_and_nothing_else_changes(world, name):
    random, before = np.random.default_rng(len(name)), whole(world.open())
    masks = [{}, {"mask": {"slope": [10, 90], "slope_feather": 9}}, {"mask": {"height": [-2, 9]}}]
    assert_windows_agree(world.open(world.step(name)), random, 5)
    for target, mask in zip(world.targets(), masks, strict=True):
        asset = world.open(world.step(name, target=target, **mask))
        assert_windows_agree(asset, random, 5)
        grid, now = asset.layers[0].grid, whole(asset)
        changed = now.view(np.int64) != before.view(np.int64)
        assert changed.any() and changed.sum() == changed[5:34, 5:41].sum()
        assert not changed[grid.weight(asset.steps[0], grid.extent) == 0].any()
        assert np.array_equal(np.isnan(now), np.isnan(before))


@pytest.mark.parametrize("seed", range(3))
def test_windows_agree_after_any_sequence_and_a_pickle(world, seed):
    random, targets = np.random.default_rng(seed), [None, *world.targets()]
    names = [*random.permutation(HEIGHT_TOOLS).tolist(), "smooth", "corridor", "smooth"]
    asset = world.open(*(world.step(name, target=targets[random.integers(4)]) for name in names))
    copy = pickle.loads(pickle.dumps(asset))
    assert whole(copy).tobytes() == whole(asset).tobytes()
    assert_windows_agree(copy, random, 8)


@pytest.mark.parametrize("name", HEIGHT_TOOLS)
def test_a_key_changes_with_the_heights_and_not_far_from_the_step(tmp_path, name):
    world = World("asset", tmp_path)
    plain, asset = world.open(), world.open(world.step(name, target=world.targets()[1]))
    moved = world.open(world.step(name, target=world.targets()[1] | {"strength": 0.5}))
    near, far = Window(10, 25, 10, 30), Window(0, ROWS, 44, COLUMNS)
    grids = [each.layers[0].grid for each in (plain, asset, moved)]
    assert len({grid.digest(near) for grid in grids}) == 3
    assert len({grid.digest(far) for grid in grids}) == 1


def test_a_key_sees_what_a_blur_brings_in(tmp_path):
    def key(amount):
        steps = [step("raise", rect(12, 0, 12, 9), amount=amount), step("smooth", radius=3)]
        grid = opened(write_asset(tmp_path, np.zeros((10, 30)), steps=steps)).layers[0].grid
        return grid.digest(Window(0, 10, 0, 10)), grid.digest(Window(0, 10, 0, 8))

    (near, far), (near_after, far_after) = key(1), key(2)
    assert near != near_after and far == far_after


def test_kept_pages_join_up(tmp_path):
    steps = [step("noise", rect(100, 0, 290, 9), wavelength=5), step("smooth", rect(120, 0, 270, 9))]
    steps += [step("raise", rect(0, 2, 130, 5), amount=1), step("terrace", interval=0.3), *steps]
    grid = opened(write_asset(tmp_path, np.zeros((9, 420)), steps=steps)).layers[0].grid
    for earlier in map(grid.before, (1, 2, 4, 5, 6, 3)):
        for window in (Window(-2, 12, -5, 430), Window(2, 5, 125, 131)):
            assert earlier.read(window).tobytes() == earlier.compute(window).tobytes()


def test_a_step_acts_alike_on_sources_in_different_systems(tmp_path):
    east, north = pyproj.Transformer.from_crs(4326, 32632, always_xy=True).transform(7.51, 45.99)
    save(tmp_path / "wide.tif", np.zeros((21, 21)), at(7.5, 46, 0.001), "EPSG:4326")
    save(tmp_path / "fine.tif", np.zeros((41, 41)), at(east - 200, north + 200, 10))
    cone = step("raise", brush([[7.51, 45.99]], 150, falloff=1, curve="linear"), amount=150)
    sources = [{"files": "wide.tif"}, {"files": "fine.tif"}]
    asset = opened(write_recipe(tmp_path / "a.toml", source=sources, steps=[cone]))
    metres = 10 * np.hypot(*(np.mgrid[:41, :41] - 20))
    np.testing.assert_allclose(whole(asset), np.maximum(150 - metres, 0), atol=0.1)
    assert asset.layers[1].grid.read(asset.layers[1].grid.extent)[10, 10] == pytest.approx(150)
    assert_windows_agree(asset, np.random.default_rng(0), 8)
