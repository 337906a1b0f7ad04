"""`erode`: what it does to the ground, and when it runs."""

import math
import pickle

import numpy as np
import pytest

from cook.editing import prepared
from cook.editing.erosion.drainage import Drainage
from cook.editing.erosion.simulation import incise, slide
from cook.sources.cache import DECODED
from cook.store import Store
from cook.workspace import Workspace
from tests.inputs.support import at, save
from tests.pipeline.support import contents, cook, findings, newly_prepared
from tests.recipe.support import (
    after,
    brush,
    hills,
    opened,
    record,
    rect,
    refusal,
    step,
    warnings_of,
    whole,
    write_asset,
    write_recipe,
)
from tests.recipe.terrain_figures import figures

ERODE = step("erode")


def level(folder, samples, spacing, *steps):
    return write_recipe(folder / "a.toml", source=[{"samples": samples, "spacing": spacing}], steps=[*steps])


@pytest.mark.parametrize(
    ("spacing", "noise"),
    [
        (8, {"wavelength": 1024}),
        (4, {"wavelength": 256, "ridge": 1, "octaves": 6, "seed": 1}),
        (30, {"wavelength": 2000, "turn": 35, "warp": 600, "octaves": 7, "seed": 2}),
        (1, {"seed": 3}),
    ],
)
def test_the_defaults_make_any_noise_drain_by_concave_rivers(tmp_path, spacing, noise):
    noise = step("noise", amplitude=250, **noise)
    before, now = (whole(opened(level(tmp_path, 257, spacing, noise, *more))) for more in ([], [ERODE]))
    drained, exponent = figures(now, spacing)
    assert figures(before, spacing).drained < 0.5
    assert drained >= 0.99 and exponent <= -0.2
    assert np.ptp(now) >= 0.7 * np.ptp(before)
    assert before.min() - 1e-3 <= now.min() and now.max() <= before.max() + 1e-3


def test_a_step_of_incision_solves_the_stream_power_law():
    """On a ramp one sample wide, each sample has one receiver, and the implicit step is a recurrence."""
    drainage = Drainage((1, 6), (10, 10))
    heights = drainage.with_ring(np.arange(6.0)[None] * 3)
    drainage.fill(heights, 0.001)
    counts = drainage.catchments()
    assert drainage.without_ring(counts).tolist() == [[6, 5, 4, 3, 2, 1]]
    incise(drainage.filled, drainage.neighbours, drainage.order, 4 * np.sqrt(counts), (0.0, 1.0), heights)
    expected = [0]
    for k in range(1, 6):
        courant = 4 * math.sqrt(6 - k) / 10
        expected.append((3 * k + courant * expected[-1]) / (1 + courant))
    np.testing.assert_allclose(drainage.without_ring(heights)[0], expected)


def test_scree_keeps_its_volume_and_comes_to_rest_at_the_talus():
    drainage, tower = Drainage((21, 21), (1, 2)), np.zeros((21, 21))
    tower[10, 10] = 200
    heights = drainage.with_ring(tower)
    for _ in range(2000):
        slide(heights.copy(), drainage.neighbours, 0.5, heights)
    cone = drainage.without_ring(heights)
    assert cone.sum() == pytest.approx(200)
    assert [np.abs(np.diff(cone, axis=axis)).max() for axis in (0, 1)] == pytest.approx([1, 0.5], abs=1e-3)


def test_each_key_does_what_it_says(tmp_path):
    def eroded(**keys):
        noise = step("noise", amplitude=200, wavelength=400, octaves=5)
        return whole(opened(level(tmp_path, 97, 8, noise, step("erode", **keys))))

    def slopes(heights):
        return np.degrees(np.arctan(np.hypot(*np.gradient(heights, 8))))

    before, usual = eroded(enabled=False), eroded()
    cut = [np.maximum(before - each, 0).mean() for each in (eroded(years=0), eroded(years=3e4), usual)]
    assert cut[0] < 0.5 and cut[0] < cut[1] < cut[2] / 2
    assert np.median(slopes(eroded(talus=25))) < 31 < 36 < np.median(slopes(usual))
    assert eroded(floodplain=5).mean() > usual.mean() + 2
    assert np.abs(eroded(seed=1) - usual).max() > 1
    narrow, wide = (np.diff(eroded(valley_width=metres), 2).std() for metres in (32, 256))
    assert narrow > 1.3 * wide
    island, sea = eroded(sea_level=0), before <= 0
    assert (island[sea] == before[sea]).all() and island[~sea].min() > -1e-4
    assert (before - island).max() > 10


@pytest.mark.parametrize("shape", [(2, 2), (2, 40), (3, 70), (70, 71), (36, 80)])
def test_any_shape_with_holes_keeps_its_ground(tmp_path, shape):
    heights = hills(*shape)
    heights[np.random.default_rng(0).random(shape) < 0.03] = heights[20:30, 20:45] = np.nan
    now = after(tmp_path, heights, ERODE)
    assert np.array_equal(np.isfinite(now), np.isfinite(heights))
    assert np.nanmin(heights) - 1e-4 <= np.nanmin(now) and np.nanmax(now) <= np.nanmax(heights) + 1e-4


def test_level_ground_stays_level(tmp_path):
    assert (after(tmp_path, np.full((40, 40), 7.0), ERODE) == 7).all()


def test_it_runs_once_whatever_comes_later(tmp_path):
    def build(*steps, output="out", **options):
        asset = write_asset(tmp_path / "a.terrain", hills(65, 65), steps=[*steps], tiles={"tile_cells": 16})
        return cook(asset, tmp_path / output, effort="fast", **options)

    erode, mound = step("erode", rect(0, 0, 40, 40, feather=8)), step("raise", brush([[8, 8]], 2), amount=2)
    build(erode, jobs=2)
    assert newly_prepared(cache := tmp_path / "out/.cook/store") == 1
    for _ in range(2):  # The second build starts from what the first kept in the cache.
        DECODED.clear()
        assert build(erode, mound).cooked == 3
        assert build(erode | {"name": "valleys"}).cooked == 3
    build(step("raise", brush([[58, 58]], 3), amount=2), erode | {"mask": {"slope": [0, 30]}})
    assert newly_prepared(cache) == 0
    build(mound, erode, jobs=2)
    assert newly_prepared(cache) == 1
    DECODED.clear()
    build(mound, erode, output="clean", jobs=1)
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")
    assert findings(tmp_path / "out", tmp_path / "a.terrain") == []


def test_a_worker_reads_the_store_and_mends_a_damaged_page(tmp_path):
    path = level(tmp_path, [300, 20], 2, step("noise", amplitude=9), ERODE)
    asset = opened(path, Workspace(store=Store(tmp_path / "store")))
    sent, expected = pickle.dumps(asset), asset.layers[0].grid.compute(asset.layers[0].grid.extent)
    assert len(sent) < expected.nbytes / 2
    assert newly_prepared(tmp_path / "store") == 2
    for mended in (0, 2):
        DECODED.clear()
        grid = pickle.loads(sent).layers[0].grid
        assert grid.compute(grid.extent).tobytes() == expected.tobytes()
        assert newly_prepared(tmp_path / "store") == mended
        for page in (tmp_path / "store").rglob("prepared-*"):
            page.write_bytes(page.read_bytes()[:-3])


def test_chunks_that_a_later_step_creates_change_nothing(tmp_path):
    steps, square = [step("noise", amplitude=9, wavelength=20), ERODE], record([(0, 0)], samples=(41, 41))
    later = step("raise", rect(-30, -30, -20, -20), amount=1)
    assert np.array_equal(after(tmp_path, square, *steps, later)[40:, 40:], after(tmp_path, square, *steps))


def test_an_inset_moves_with_the_grid_around_it(tmp_path):
    heights = np.nan_to_num(hills(41, 41))
    save(tmp_path / "wide.tif", heights, at(500_000, 5_000_000, 4))
    save(tmp_path / "fine.tif", np.zeros((21, 21)), at(500_040, 4_999_960, 2))
    sources = [{"files": "wide.tif"}, {"files": "fine.tif"}]
    path = write_recipe(tmp_path / "a.toml", source=sources, steps=[ERODE], tiles={"tiling": "local"})
    fine, wide = (layer.grid.read(layer.grid.extent) for layer in opened(path).layers)
    np.testing.assert_allclose(fine[::2, ::2], (wide - heights)[10:21, 10:21], atol=1e-4)
    assert np.ptp(fine) > 1 and warnings_of(path) == []
    save(tmp_path / "fine.tif", np.zeros((21, 21)), at(500_150, 4_999_960, 2))
    assert "only the part on the largest is eroded" in warnings_of(path)[0]


def test_too_many_samples_are_refused_and_a_target_helps(tmp_path, monkeypatch):
    assert prepared.MAX_SAMPLES >= 8193**2
    monkeypatch.setattr(prepared, "MAX_SAMPLES", 400)
    assert (
        "step 1 (erode): erosion covers 30 × 30 samples, over the limit of 400; give a smaller `target`"
        in (refusal(level(tmp_path, 30, 1, ERODE)))
    )
    opened(level(tmp_path, 30, 1, step("erode", rect(0, 0, 19, 19))))
    assert "misses the terrain" in warnings_of(level(tmp_path, 30, 1, step("erode", rect(50, 0, 60, 9))))[0]
