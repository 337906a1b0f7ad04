"""Masks by curvature, flow, sediment, noise and layer."""

import math
import pickle

import numpy as np
import pytest

from cook import Editor
from cook.editing.measures import MAX_TURNS
from cook.sources.grid import Window
from cook.store import Store
from cook.workspace import Workspace
from tests.paint.support import all_weights
from tests.recipe.support import (
    FLAT,
    after,
    brush,
    edited,
    hills,
    opened,
    rect,
    refusal,
    step,
    whole,
    write_asset,
)
from tests.recipe.test_windows import World, assert_windows_agree

LAYERS = [{"name": "grass"}, {"name": "rock"}, {"name": "sand"}]
Z, X = np.mgrid[:21, :21].astype(float)


def weight(folder, heights, mask, *earlier):
    """A mask's values, as a height tool gets them. A paint tool must get the same."""
    last = [step("paint", layer="sand", mask=mask), step("raise", amount=1, mask=mask)]
    before = after(folder, heights, *earlier, layers=LAYERS)
    values = after(folder, heights, *earlier, last[1], layers=LAYERS) - before
    sand = all_weights(edited(folder, heights, *earlier, last[0], layers=LAYERS))[2]
    np.testing.assert_allclose(sand, np.nan_to_num(values) * 255, atol=0.51)
    return values.round(9)


def test_curvature_is_the_bend_across_a_sample(tmp_path):
    roof = 0.1 * Z - np.abs(X - 10)
    diagonal = math.atan((1 + 0.1) / math.sqrt(2)) + math.atan((1 - 0.1) / math.sqrt(2))
    crest = (90 + 0 + 2 * math.degrees(diagonal)) / 4
    inner = np.s_[2:-2]
    on_crest = weight(tmp_path, roof, {"curvature": [crest - 0.01, crest + 0.01]})
    assert np.array_equal(on_crest[inner], (X == 10)[inner])
    assert np.array_equal(weight(tmp_path, -roof, {"curvature": [-90, -1]})[inner], (abs(X - 10) < 2)[inner])
    wide = weight(tmp_path, roof, {"curvature": [1, 90], "curvature_radius": 5})
    assert np.array_equal(wide[10], abs(X[10] - 10) < 5)
    plane = np.where((X == 5) & (Z == 5), np.nan, 3 * X + Z)
    assert np.nanmin(weight(tmp_path, plane, {"curvature": [0, 0]})) == 1


def test_flow_is_the_catchment_and_crosses_a_pit(tmp_path):
    valley = 5 * np.abs(X - 10) + 0.1 * Z
    valley[8, 10] -= 3
    river = weight(tmp_path, valley, {"flow": [100, 1e12]})
    assert river[:14, 10].all() and river.sum() == river[:18, 10].sum()
    assert np.argwhere(weight(tmp_path, valley, {"flow": [440.9, 441.1]})).tolist() == [[0, 10]]
    assert not weight(tmp_path, valley, {"flow": [100, 1e12]}, step("flat"))[:, 10].all()


def test_steps_on_the_same_ground_share_their_flow(tmp_path):
    steps = [step("paint", layer="rock", mask={"flow": [least, 1e9]}) for least in (5, 50, 500)]
    asset = write_asset(tmp_path, hills(30, 30), steps=[*steps, step("raise", amount=1)], layers=LAYERS)
    all_weights(opened(asset, Workspace(store=(store := Store()))))
    assert sum(key.startswith("prepared-") for key in store.used) == 1


def test_sediment_lies_in_what_was_a_basin_and_only_where_the_step_acted(tmp_path):
    bowl = np.minimum(np.hypot(X - 10, Z - 10), 7) / 2
    erode, deep = step("erode", years=0), {"sediment": [1, 99]}
    assert np.array_equal(weight(tmp_path, bowl, deep, erode), after(tmp_path, bowl, erode) - bowl >= 1)
    west = weight(tmp_path, bowl, deep, erode | {"mask": {"height": [0, 1]}})
    assert np.array_equal(west, bowl <= 1)


def test_noise_picks_a_range_of_the_noise_tools_values(tmp_path):
    keys = {"seed": 4, "wavelength": 6, "turn": 20, "warp": 2}
    values = after(tmp_path, FLAT, step("noise", **keys))
    picked = weight(tmp_path, FLAT, {"noise": keys | {"range": [0.1, 1], "feather": 0}})
    assert np.array_equal(picked, values >= 0.1) and 0 < picked.mean() < 0.5


def test_a_layer_is_seen_as_the_earlier_steps_left_it(tmp_path):
    first = step("paint", rect(0, 0, 9, 20), layer="rock", amount=51)
    np.testing.assert_allclose(weight(tmp_path, FLAT, {"layer": "rock"}, first), 0.2 * (X < 10))
    np.testing.assert_allclose(
        weight(tmp_path, FLAT, {"layer": "grass", "invert": True}, first), 0.2 * (X < 10)
    )
    steps = first, step("raise", amount=5, mask={"layer": "rock"}), step("paint", layer="rock")
    np.testing.assert_allclose(after(tmp_path, FLAT, *steps, layers=LAYERS), X < 10)


def test_a_key_follows_the_paint_that_masks_a_step(tmp_path):
    def keys(amount):
        steps = (
            step("paint", rect(0, 0, 9, 9), layer="rock", amount=amount),
            step("flat", mask={"layer": "rock"}),
        )
        grid = edited(tmp_path, hills(10, 300), *steps, layers=LAYERS).layers[0].grid
        return grid.digest(Window(0, 10, 5, 20)), grid.digest(Window(0, 10, 200, 220))

    (near, far), (near_after, far_after) = keys(9), keys(99)
    assert near != near_after and far == far_after


def test_painting_and_sculpting_may_take_turns_up_to_a_limit(tmp_path):
    turn = [
        step("paint", layer="rock", amount=5, mask={"slope": [5, 90]}),
        step("lower", amount=1, mask={"layer": "rock"}),
    ]
    asset = edited(tmp_path, hills(12, 12), *turn * MAX_TURNS, layers=LAYERS)
    assert whole(pickle.loads(pickle.dumps(asset))).tobytes() == whole(asset).tobytes()
    assert "more than the limit of 32" in refusal(write_asset(tmp_path, FLAT, steps=turn * 33, layers=LAYERS))
    many = [step("paint", layer="rock", amount=1, mask={"layer": "grass"})] * 400
    asset = edited(tmp_path, FLAT, *many, layers=LAYERS)
    assert asset.paint.digest(0, Window(0, 9, 0, 9)) and (all_weights(asset)[1] == 128).all()


@pytest.mark.parametrize("kind", ["asset", "geographic"])
def test_windows_agree_under_every_mask(tmp_path, kind):
    world = World(kind, tmp_path)
    masks = [
        {"curvature": [0, 90], "curvature_feather": 5, "curvature_radius": 3 * world.metres},
        {"flow": [9 * world.metres**2, 1e9], "flow_feather": 5},
        {"sediment": [0.05, 99], "sediment_feather": 0.05},
        {"noise": {"wavelength": 9 * world.metres}},
    ]
    steps = [world.step("erode", target=world.targets()[0]), world.step("corridor")]
    asset = world.open(*steps, *(step("raise", amount=1, mask=mask) for mask in masks))
    assert_windows_agree(asset, np.random.default_rng(0), 6)
    assert np.isfinite(asset.beds.heights(*map(np.array, world.position(20.2, 17.1)), 0))


def test_an_editor_gives_what_the_recipe_gives(tmp_path):
    steps = [
        step("erode"),
        step("paint", layer="rock", mask={"sediment": [0.1, 99]}),
        step("raise", amount=9, enabled=False),
        step("raise", brush([[20, 20]], 15), amount=1, mask={"layer": "rock", "noise": {"wavelength": 9}}),
        step("paint", layer="sand", mask={"flow": [20, 1e9]}, name="gullies"),
    ]
    editor = Editor(path := write_asset(tmp_path, hills(40, 40), layers=LAYERS))
    assert [bool(editor.apply(each).chunks) for each in steps] == [True, True, False, True, True]
    (tmp_path / "strokes.toml").write_text(editor.recipe())
    again = Editor(path, recipe=tmp_path / "strokes.toml")
    np.testing.assert_array_equal(again.heights(), editor.heights())
    np.testing.assert_array_equal(again.weights(), editor.weights())


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({}, "mask: expected one or more of `height`, `slope`, `curvature`"),
        ({"sediment": [0, 1]}, "needs an erode step before this one"),
        ({"layer": "rok"}, 'unknown layer "rok"; did you mean `rock`?'),
        ({"flow": [9, 1]}, "mask.flow: expected [lowest, highest]"),
        ({"slope": [0, 9], "flow_feather": 2}, "mask.flow_feather: it belongs with `flow`, which is missing"),
        ({"noise": {"wavelenght": 3}}, "mask.noise.wavelenght: unknown key; did you mean `wavelength`?"),
        ({"curvature": [0, 1], "curvature_radius": 5000}, "`mask.curvature_radius` is over the limit"),
    ],
)
def test_a_bad_mask_is_explained(tmp_path, mask, message):
    assert message in refusal(write_asset(tmp_path, FLAT, steps=[step("flat", mask=mask)], layers=LAYERS))
