"""The keys that shape noise, stamps and rectangles; names and switches on steps; level sources."""

import numpy as np
import pytest

from cook.editing.noise import Fractal
from cook.sources import sampling
from cook.sources.grid import Window
from tests.paint.support import all_weights
from tests.recipe.support import (
    FLAT,
    after,
    edited,
    opened,
    record,
    rect,
    refusal,
    step,
    warnings_of,
    whole,
    write_asset,
    write_dem,
    write_recipe,
)

LINE = np.arange(512.0)


def noise(**keys):
    return Fractal(**{"wavelength": 32} | keys).fractal(LINE, LINE[:, None])


def test_gain_and_lacunarity_weigh_and_space_the_octaves():
    first = noise(octaves=1)
    assert np.array_equal(noise(gain=0), first)
    second, stronger = (noise(octaves=2, gain=gain) * (1 + gain) - first for gain in (0.5, 1))
    np.testing.assert_allclose(stronger, 2 * second, atol=1e-12)
    shorter = noise(octaves=2, lacunarity=4) * 1.5 - first
    np.testing.assert_allclose(shorter[:256, :256], second[::2, ::2], atol=1e-12)
    assert np.abs(noise(octaves=9, gain=1, ridge=1, warp=20, turn=35)).max() <= 1


def test_turning_removes_the_weave_and_warping_is_gradual():
    def weave(**keys):
        """The power of ridged noise along the axes of its spectrum, against that in all directions."""
        heights, taper = noise(ridge=1, octaves=2, wavelength=16, **keys), np.hanning(512)
        across = np.abs(np.fft.fftfreq(512))
        radius, on_axis = np.hypot(across, across[:, None]), np.minimum(across, across[:, None]) < 0.003
        power = np.abs(np.fft.fft2((heights - heights.mean()) * taper * taper[:, None])) ** 2 * radius**3
        ring = (radius > 0.05) & (radius < 0.4)
        return power[ring & on_axis].mean() / power[ring].mean()

    assert weave() > 5 and weave(turn=35) < 2
    assert 0 < np.abs(noise(warp=0.1) - noise()).max() < 0.03


def test_a_cubic_stamp_gives_a_parabola_exactly_and_has_the_same_footprint(tmp_path):
    z, x = np.mgrid[:6, :6]
    (tmp_path / "bowl").mkdir()
    bowl = write_asset(tmp_path / "bowl", np.where((x == 5) & (z == 5), np.nan, x * x + 2.0 * z + 1))
    linear, cubic = (
        after(tmp_path, FLAT, step("stamp", file=str(bowl), interpolation=kind))
        for kind in ("linear", "cubic")
    )
    z, x = np.mgrid[:21, :21] / 4
    np.testing.assert_allclose(cubic[:13, 4:17], (x * x + 2 * z + 1)[:13, 4:17])
    assert np.abs(linear - cubic).max() == pytest.approx(0.25, abs=0.01)
    assert np.array_equal(linear == 0, cubic == 0) and np.array_equal(linear[::4, ::4], cubic[::4, ::4])


@pytest.mark.parametrize("cubic", [False, True])
def test_a_large_stamp_is_read_in_parts_with_the_same_bits(cubic):
    def read(window):
        sizes.append(np.prod(window.shape))
        return grid[window.within(extent)]

    random, sizes, extent = np.random.default_rng(0), [], Window(0, 1500, 0, 1600)
    grid, points = random.random(extent.shape), random.uniform(-30, 1630, (300, 2))
    together = sampling.interpolate(read, extent, *points.T, cubic=cubic)
    assert max(sizes) < grid.size / 2
    alone = [sampling.interpolate(read, extent, *point[:, None], cubic=cubic)[0] for point in points]
    np.testing.assert_array_equal(together, alone)


def test_a_rectangle_turns_anticlockwise_on_any_terrain(tmp_path):
    upright, turned = (
        after(tmp_path, FLAT, step("raise", rect(2, 8, 18, 12, feather=2, rotation=angle), amount=1))
        for angle in (0, 90)
    )
    np.testing.assert_allclose(turned, upright.T, atol=1e-12)
    game = after(tmp_path, FLAT, step("raise", rect(2, 9, 18, 11, rotation=45), amount=1))
    assert game[5, 15] == game[15, 5] == 1 and game[5, 5] == game[10, 17] == 0
    cell = 1e-5  # At 60° north, a degree of longitude is half as long as one of latitude.
    target = rect(2 * cell, 60 - 9.4 * cell, 18 * cell, 60 - 10.6 * cell, rotation=90)
    globe = whole(
        opened(write_dem(tmp_path, FLAT, "EPSG:4326", 0, 60, cell, steps=[step("raise", target, amount=1)]))
    )
    assert globe[7:14, 9:12].all() and globe.sum() == globe[6:15, 9:12].sum()
    line = step("flat", rect(2, 9, 18, 9, rotation=45))
    assert "no area takes no `rotation`" in refusal(write_asset(tmp_path, FLAT, steps=[line]))


def test_a_step_that_is_not_enabled_does_nothing_and_says_nothing(tmp_path):
    road = step("corridor", points=[[0, 2, 3], [4, 2, 3]], width=2)
    steps = [
        step("raise", rect(50, 50, 60, 60), amount=1),
        step("hole", rect(1, 1, 2, 2)),
        step("paint", layer="b"),
        road,
    ]
    steps = [each | {"enabled": False} for each in steps] + [step("paint", layer="b", along="last-corridor")]
    asset = edited(tmp_path, record([(0, 0)]), *steps, layers=[{"name": "a"}, {"name": "b"}])
    assert np.array_equal(whole(asset), np.zeros((5, 5))) and not all_weights(asset)[1].any()
    assert asset.holes is None and asset.beds is None
    assert warnings_of(tmp_path / "A.terrain") == []


def test_paint_along_water_covers_rivers_and_lakes_and_no_road(tmp_path):
    steps = [
        step("river", points=[[0, 2], [20, 2]], width=3),
        step("lake", points=[[2, 8], [9, 8], [9, 14], [2, 14]]),
        step("corridor", points=[[0, 18], [20, 18]], width=3),
        step("paint", layer="b", along="water"),
    ]
    layers = [{"name": "a"}, {"name": "b"}]
    assert all_weights(edited(tmp_path, FLAT, *steps, layers=layers))[1, [2, 6, 11, 18], 5].tolist() == [
        255,
        0,
        255,
        0,
    ]
    assert "needs a river or lake step" in refusal(
        write_asset(tmp_path, FLAT, steps=steps[2:], layers=layers)
    )


def test_messages_call_a_step_by_its_name(tmp_path):
    steps = [step("raise", name="north \nhill"), step("flat", name=3)]
    message = refusal(write_asset(tmp_path, FLAT, steps=steps))
    assert 'step 1 (raise "north \\nhill"): `amount` is missing' in message
    assert "step 2 (flat): name: expected text in quotes" in message


def test_a_source_may_be_level_ground(tmp_path):
    def recipe(**source):
        return write_recipe(tmp_path / "a.toml", source=[source])

    asset = opened(recipe(samples=[9, 5], size=[16, 20], height_offset=3))
    assert np.array_equal(whole(asset), np.full((5, 9), 3)) and asset.layers[0].grid.spacing == (2, 5)
    assert "`band` in [[source]] does not apply" in warnings_of(recipe(samples=3, band=1))[0]
    assert "give `files` or `samples`, not both" in refusal(recipe(samples=3, files="a.toml"))
    assert "`files` is missing" in refusal(recipe(spacing=3))
    assert "expected at most 16385" in refusal(recipe(samples=10**6))
