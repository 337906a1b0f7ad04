import pickle

import numpy as np
import pytest
from PIL import Image

from cook.api.edit import Editor
from cook.errors import InputError
from cook.sources.grid import Window
from tests.paint.support import (
    BASE,
    LAYERS,
    all_weights,
    hills,
    paint,
    painted,
    random_step,
    rect,
    write_asset,
)

FLAT = np.zeros((9, 9))


def test_the_first_base_layer_starts_full(tmp_path):
    layers = [{"name": "snow", "overlay": True}, {"name": "a"}, {"name": "b"}]
    assert all_weights(painted(tmp_path, FLAT, layers=layers))[:, 4, 4].tolist() == [0, 255, 0]
    assert painted(tmp_path, FLAT, layers=[]).paint is None


def test_paint_adds_amount_times_weight_with_halves_to_even(tmp_path):
    brush = {"mode": "brush", "points": [[4, 4]], "radius": 4, "falloff": 1, "curve": "linear"}
    weights = all_weights(painted(tmp_path, FLAT, paint("rock", amount=1), paint("rock", brush, amount=10)))
    assert weights[1, 4].tolist() == [1, 3, 6, 9, 11, 9, 6, 3, 1]  # 2.5 adds 2, and 7.5 adds 8.
    assert (weights[0] == 255 - weights[1]).all()


def test_flatten_moves_toward_its_coverage(tmp_path):
    half = {"mode": "brush", "points": [[4, 4]], "radius": 99, "strength": 0.5}
    step = {"tool": "paint-flatten", "layer": "rock", "coverage": 0.2}
    assert all_weights(painted(tmp_path, FLAT, paint("rock"), step))[1, 0, 0] == 51
    assert all_weights(painted(tmp_path, FLAT, paint("rock"), step | {"target": half}))[1, 0, 0] == 153


def test_smooth_reads_a_snapshot_and_no_holes(tmp_path):
    heights = FLAT.copy()
    heights[4, 6] = np.nan
    spots = [paint("rock", rect(x, x, x, x), amount=72) for x in (0, 4)]
    rock = all_weights(painted(tmp_path, heights, *spots, {"tool": "paint-smooth", "layer": "rock"}))[1]
    assert rock[4].tolist() == [0, 0, 0, 8, 8, 9, 0, 0, 0]
    assert rock[:2, :2].tolist() == [[18, 12], [12, 8]]


def test_noise_stays_within_its_amount(tmp_path):
    step = {"tool": "paint-noise", "layer": "rock", "amount": 40, "wavelength": 6}
    rock = all_weights(painted(tmp_path, np.zeros((40, 40)), paint("rock", amount=100), step))[1]
    assert 60 <= rock.min() < 90 and 110 < rock.max() <= 140


def test_an_image_is_stretched_corner_to_corner(tmp_path):
    Image.fromarray(np.tile(np.arange(256, dtype=np.uint8), (2, 1)).T).save(tmp_path / "ramp.png")
    step = {"tool": "paint-import", "layer": "sand", "file": "../ramp.png"}
    sand = all_weights(painted(tmp_path, np.zeros((52, 3)), step))[3]
    assert sand[:, 1].tolist() == list(range(0, 256, 5))


def test_a_layer_exported_and_imported_changes_nothing(tmp_path):
    random = np.random.default_rng(8)
    steps = [random_step(random, 30) for _ in range(12)]
    before = all_weights(painted(tmp_path, hills(30, 41), *steps, spacing=0.7))
    for name, layer in zip(("grass", "rock", "snow"), before, strict=False):
        Image.fromarray(layer).save(tmp_path / f"{name}.png")
        steps.append({"tool": "paint-import", "layer": name, "file": f"../{name}.png"})
    assert len(np.unique(before)) > 50
    np.testing.assert_array_equal(all_weights(painted(tmp_path, hills(30, 41), *steps, spacing=0.7)), before)


def test_masks_see_the_heights_as_the_step_finds_them(tmp_path):
    lift = {"tool": "raise", "amount": 10, "target": rect(5, 0, 8, 8)}
    high, steep = {"height": [5, 99]}, {"slope": [45, 90]}
    steps = [paint("mud", mask=high), lift, paint("snow", mask=high), paint("rock", mask=steep)]
    _, rock, snow, _, mud = all_weights(painted(tmp_path, FLAT, *steps))[:, 4] // 255
    assert (rock.tolist(), snow.tolist(), mud.any()) == ([0] * 4 + [1, 1, 0, 0, 0], [0] * 5 + [1] * 4, False)


def test_paint_follows_corridors(tmp_path):
    road, rail = ({"tool": "corridor", "points": [[-5, z], [45, z]], "width": 3} for z in (5, 15))
    steps = [road, rail, paint("mud", along="all-corridors", beside=2)]
    steps.append(paint("rock", rect(0, 0, 10, 20), along="last-corridor"))
    weights = all_weights(painted(tmp_path, np.zeros((21, 41)), *steps))
    assert np.flatnonzero(weights[4, :, 20]).tolist() == [*range(2, 9), *range(12, 19)]
    assert np.argwhere(weights[1])[[0, -1]].tolist() == [[14, 0], [16, 10]]


@pytest.mark.parametrize("seed", range(8))
def test_the_sum_is_255_and_any_window_equals_the_whole(tmp_path, seed):
    random = np.random.default_rng(seed)
    steps = [random_step(random, 40) for _ in range(14)]
    steps.insert(7, {"tool": "smooth", "radius": 2})
    asset = pickle.loads(pickle.dumps(painted(tmp_path, hills(40, 47), *steps)))
    whole = all_weights(asset)
    assert (whole[BASE].sum(axis=0) == 255).all() and (whole[0] < 255).any()
    for _ in range(6):
        top, left = random.integers(0, 35, 2).tolist()
        window = Window(
            top, min(40, top + int(random.integers(1, 20))), left, left + int(random.integers(1, 12))
        )
        part = asset.paint.compute(0, window)
        np.testing.assert_array_equal(part, whole[:, *window.within(Window(0, 40, 0, 47))])


def test_pages_join_up(tmp_path):
    noise = {"tool": "paint-noise", "layer": "rock", "wavelength": 5}
    asset = painted(tmp_path, np.zeros((9, 300)), noise, {"tool": "paint-smooth", "layer": "rock"})
    window = Window(-2, 12, 240, 310)
    np.testing.assert_array_equal(asset.paint.weights(0, window), asset.paint.compute(0, window))


def test_a_digest_changes_only_where_the_weights_may(tmp_path):
    def digests(*steps):
        asset = painted(tmp_path, np.zeros((20, 600)), *steps)
        return [asset.paint.digest(0, Window(0, 20, left, left + 20)) for left in (0, 560)]

    def changed(one, other):
        return [a != b for a, b in zip(digests(*one), digests(*other), strict=True)]

    near, snow = rect(0, 0, 9, 9), paint("snow", mask={"height": [1, 9]})
    smooth = {"tool": "paint-smooth", "layer": "rock"}
    assert changed([], [paint("rock", near)]) == [True, False]
    assert changed([paint("rock", near)], [paint("sand", near)]) == [True, False]
    assert changed([snow], [{"tool": "raise", "amount": 2, "target": near}, snow]) == [True, False]
    assert changed([smooth], [paint("rock", rect(20, 0, 25, 9)), smooth]) == [True, False]


def test_layers_come_from_vxlayer_files(tmp_path):
    (tmp_path / "Rock.vxlayer").write_text("albedo: rock.png\nphysicsMaterial: stone\n")
    layers = [{"name": "grass"}, {"file": "../Rock.vxlayer", "overlay": True}]
    defaults = {"tilingMetres": 4, "blend": "Weight"}
    assert painted(tmp_path, FLAT, layers=layers).paint.layers == [
        {"name": "grass", "overlay": False, **defaults},
        {"name": "Rock", "overlay": True, "albedo": "rock.png", "physicsMaterial": "stone", **defaults},
    ]


@pytest.mark.parametrize(
    ("layers", "steps", "message"),
    [
        ([], [paint("a")], r"step 1 \(paint\): there are no layers"),
        ([{"name": "rock"}], [paint("rok"), paint("x")], "(?s)2 errors.*did you mean `rock`.*step 2"),
        ([{"name": "a"}, {"name": "a"}], [], r'\[\[layers\]\] 2: another layer is called "a"'),
        ([{"name": "a", "overlay": True}], [], "every layer is an overlay"),
        ([{"overlay": True}], [], "`name` or `file` is missing"),
        ([{"file": "../bad.vxlayer"}], [], "bad.vxlayer: line 1: Height blend"),
        ([{"name": f"n{i}"} for i in range(256)], [], "at most 255"),
        ([{"name": "a", "weights": "none"}], [], "expected a folder of weights"),
        ([{"name": "a"}], [paint("a", amount=256)], "amount: expected at most 255"),
        ([{"name": "a"}], [paint("a", along="last-corridor")], "needs a corridor step"),
        ([{"name": "a"}], [paint("a", beside=1)], "beside: it widens"),
    ],
)
def test_errors_are_named(tmp_path, layers, steps, message):
    (tmp_path / "bad.vxlayer").write_text("blend: Height\n")
    with pytest.raises(InputError, match=message):
        painted(tmp_path, FLAT, *steps, layers=layers)


@pytest.mark.parametrize("seed", range(3))
def test_undo_restores_every_byte(tmp_path, seed):
    random = np.random.default_rng(seed)
    editor = Editor(write_asset(tmp_path, hills(40, 70), layers=LAYERS))
    history = []
    for _ in range(10):
        history.append(editor.weights())
        editor.apply(random_step(random, 50))
        assert (editor.weights()[BASE].sum(axis=0) == 255).all()
    assert len({weights.tobytes() for weights in history}) > 3
    for weights in reversed(history):
        editor.undo()
        np.testing.assert_array_equal(editor.weights(), weights)
        np.testing.assert_array_equal(editor.weights((1, 0)), weights[:, :33, 32:65])
