"""The editor, and steps on chunked records."""

import numpy as np
import pytest

from cook.api.edit import Editor
from cook.errors import InputError
from tests.paint.support import BASE, LAYERS, all_weights, random_step
from tests.recipe.support import (
    brush,
    edited,
    hills,
    opened,
    polygon,
    record,
    rect,
    step,
    whole,
    write_asset,
    write_dem,
    write_image,
)

BLOCK = [(x, z) for x in (-1, 0, 1) for z in (-1, 0, 1)]


def state(editor):
    return {
        chunk: (editor.heights(chunk).tobytes(), editor.weights(chunk).tobytes()) for chunk in editor.chunks
    }


@pytest.mark.parametrize(
    ("keys", "chunks"),
    [
        (step("raise", rect(1, 1, 3, 3), amount=1), [(0, 0)]),
        (step("raise", rect(-3, 1, 0, 3), amount=1), [(-1, 0), (0, 0)]),
        (step("raise", brush([[4, 4]], 0.5), amount=1), [(0, 0), (0, 1), (1, 0), (1, 1)]),
        (step("raise", amount=1), BLOCK),
        (step("raise", amount=0), []),
        (step("hole", polygon([[1.2, 1.2], [1.8, 1.2], [1.5, 1.8]])), [(0, 0)]),
        (step("corridor", points=[[-3, 1.5, 0], [3, 1.5, 0]], width=0.2), [(-1, 0), (0, 0)]),
    ],
)
def test_a_step_reports_the_chunks_it_touched_and_leaves_the_others(tmp_path, keys, chunks):
    editor = Editor(write_asset(tmp_path, record(BLOCK)))
    before, stroke = state(editor), editor.apply(keys)
    assert (stroke.chunks, stroke.created, stroke.warnings) == (chunks, [], [])
    assert all(now == before[chunk] for chunk, now in state(editor).items() if chunk not in chunks)


def test_a_bounded_height_step_creates_chunks_at_the_default_height(tmp_path):
    editor = Editor(write_asset(tmp_path, record([(0, 0)], 1.0, default=5)))
    assert editor.apply(tool="raise", amount=10).chunks == [(0, 0)]
    assert editor.apply(tool="hole", target=rect(9, 9, 11, 11)).created == []
    stroke = editor.apply(tool="raise", amount=1, target=rect(-2, 1, -1, 2))
    assert stroke.chunks == stroke.created == [(-1, 0)]
    assert editor.heights((-1, 0))[1].tolist() == [5, 5, 6, 6, 11]
    assert editor.undo() is stroke and editor.chunks == [(0, 0)]
    with pytest.raises(InputError, match=r"no chunk \[-1, 0\]"):
        editor.heights((-1, 0))


def test_a_record_may_start_with_no_chunks(tmp_path):
    asset = edited(tmp_path, record([]), step("flat", rect(100, -8, 108, -4), height=3), step("perlin"))
    assert sorted(asset.document.chunks) == [(25, -2), (26, -2)]
    assert np.array_equal(whole(asset), whole(edited(tmp_path, np.zeros((5, 9)), step("perlin"))))


def test_far_chunks_cost_nothing_between_them(tmp_path):
    editor = Editor(write_asset(tmp_path, record([(-(10**6), 0), (10**6, 10**6)])))
    assert editor.apply(tool="smooth").chunks == []
    assert editor.apply(tool="noise").chunks == editor.chunks


def test_a_vast_target_is_refused(tmp_path):
    editor = Editor(write_asset(tmp_path, record([(0, 0)], samples=(513, 513))))
    with pytest.raises(
        InputError, match=r"step \(flat\): target: the target would create more than the limit"
    ):
        editor.apply(tool="flat", target=rect(-1e8, -1e8, 1e8, 1e8))


def test_a_raster_is_seen_as_chunks_from_its_first_sample(tmp_path):
    editor = Editor(write_dem(tmp_path, np.zeros((40, 65)), "EPSG:32632", 5e5, 5e6, 10))
    assert editor.chunks == [(0, 0), (0, 1), (1, 0), (1, 1)]
    stroke = editor.apply(
        tool="raise", amount=2, target=brush(np.array([[500_400, 4_999_650]]), np.float32(15))
    )
    assert stroke.chunks == [(1, 1)] and editor.heights((1, 1)).shape == (8, 33)
    assert editor.heights()[35, 40] == editor.heights((1, 1))[3, 8] == 2


def test_a_faulty_step_changes_nothing_and_a_miss_warns(tmp_path):
    editor = Editor(write_asset(tmp_path, hills(9, 9), layers=LAYERS))
    before = state(editor)
    with pytest.raises(InputError, match=r"step \(raise\): amout: unknown key; did you mean `amount`"):
        editor.apply(tool="raise", amout=1)
    with pytest.raises(InputError, match=r"step \(paint\): unknown layer"):
        editor.apply(tool="paint", layer="tar")
    with pytest.raises(InputError, match="no stroke to undo"):
        editor.undo()
    assert state(editor) == before and editor.recipe() == ""
    for _ in range(2):
        (warning,) = editor.apply(tool="flat", target=rect(50, 50, 60, 60)).warnings
        assert warning.startswith("step (flat): misses the terrain")


@pytest.mark.parametrize("seed", range(4))
def test_undo_restores_every_byte_and_the_recipe_gives_the_same_terrain(tmp_path, seed):
    random = np.random.default_rng(seed)
    ground = record([(0, 0), (1, 1)], samples=(17, 17)) if seed % 2 else hills(40, 47)
    folder = write_asset(tmp_path, ground, layers=LAYERS)
    with (folder / "recipe.toml").open("a") as file:
        file.write('[[steps]]\ntool = "noise"\nwavelength = 9\namplitude = 9\n')
    mask = {"image": write_image(tmp_path / "mask.png", [[0, 255], [99, 9]])}
    editor, history = Editor(folder), []
    for number in range(14):
        history.append(state(editor))
        keys = random_step(random, 40)
        sculpt = [step("smooth"), step("raise", amount=3, mask=mask)][number % 2] | {"target": keys["target"]}
        stroke = editor.apply(keys if number % 3 else sculpt)
        assert [
            chunk for chunk, now in state(editor).items() if now != history[-1].get(chunk)
        ] == stroke.chunks
        if random.random() < 0.3:
            editor.undo()
            assert state(editor) == history.pop()
    assert (editor.weights()[BASE].sum(axis=0) == 255).all()

    with (folder / "recipe.toml").open("a") as file:
        file.write(editor.recipe(folder))
    assert whole(opened(folder)).tobytes() == editor.heights().tobytes()
    assert np.array_equal(all_weights(opened(folder)), editor.weights())
    assert state(Editor(folder)) == state(editor)
    while history:
        editor.undo()
        assert state(editor) == history.pop()
