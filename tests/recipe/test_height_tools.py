import numpy as np
import pytest
from scipy.ndimage import correlate1d

from cook.editing.tools.perlin import permutation
from cook.sources.grid import Window
from tests.inputs.support import at, save
from tests.recipe.support import (
    FLAT,
    after,
    brush,
    edited,
    hills,
    opened,
    polygon,
    record,
    rect,
    refusal,
    step,
    whole,
    write_asset,
    write_dem,
    write_image,
)

RAMP = np.tile(np.arange(21.0), (21, 1))
PERLIN = {(1, 0): -1.129936, (7, 0): -2.233429, (2, 1): -1.856999, (16, 16): -2.946347, (25, 0): -1.789712}


def assert_perlin(heights):
    assert {(i, j): round(heights[j, i], 6) for i, j in PERLIN} == PERLIN


def test_perlin_gives_the_reference_heights(tmp_path):
    assert permutation(1337)[:4].tolist() == [168, 27, 248, 220]
    assert_perlin(after(tmp_path, np.full((33, 33), 50.0), step("perlin")))


def test_perlin_counts_samples_from_the_minimum_corner(tmp_path):
    assert_perlin(after(tmp_path, np.zeros((40, 40)), step("perlin", rect(78, 70, 9, 6)), spacing=2)[3:, 5:])
    assert_perlin(after(tmp_path, record([(-1, -1)], samples=(33, 33)), step("perlin")))
    dem = write_dem(tmp_path, np.zeros((33, 33)), "EPSG:4326", 7, 46, 1 / 1200, steps=[step("perlin")])
    assert_perlin(whole(opened(dem))[::-1])


def test_flat_raise_and_lower(tmp_path):
    steps = [step("flat", height=0.1), step("raise", rect(0, 0, 1, 0), amount=2), step("lower", amount=0.5)]
    assert after(tmp_path, RAMP, *steps)[0, :3].tolist() == [0.1 + 2 - 0.5, 0.1 + 2 - 0.5, 0.1 - 0.5]
    assert after(tmp_path, RAMP, step("flat", brush([[8, 0]], 99, strength=0.25)))[0, 8] == 6


def test_flatten_takes_the_height_at_the_centre_as_the_step_finds_it(tmp_path):
    found = after(tmp_path, RAMP, step("raise", amount=100), step("flatten", rect(2, 2, 7, 7)))
    assert found[4, :9].tolist() == [100, 101, *[104.5] * 6, 108]
    assert after(tmp_path, RAMP, step("flatten", height=2, strength=0.5))[0, :3].tolist() == [1, 1.5, 2]


def test_flatten_over_a_hole_asks_for_a_height(tmp_path):
    heights = FLAT.copy()
    heights[10, 10] = np.nan
    message = refusal(write_asset(tmp_path, heights, steps=[step("flatten")]))
    assert message.endswith(
        "step 1 (flatten): there is no ground at the target's centre (10, 10); give `height`"
    )


def test_terraces(tmp_path):
    assert after(tmp_path, RAMP - 4, step("terrace", interval=4))[0, :8].tolist() == [
        -4,
        -4,
        0,
        0,
        0,
        0,
        4,
        4,
    ]
    assert after(tmp_path, RAMP, step("terrace", interval=4, offset=1, ramp=0.5))[0, 1:6].tolist() == [
        1,
        1,
        3,
        5,
        5,
    ]


def test_smoothing_keeps_volume_and_symmetry_within_its_radius(tmp_path):
    spike = FLAT.copy()
    spike[10, 10] = 100
    found = after(tmp_path, spike, step("smooth", radius=6), spacing=2)
    assert found.sum() == pytest.approx(100) == found[7:14, 7:14].sum() and found[10, 7] > 0
    np.testing.assert_allclose(found, found[::-1].T, atol=1e-12)


@pytest.mark.parametrize("holes", [False, True])
def test_smoothing_is_scipys_gaussian_filter(tmp_path, holes):
    heights = np.random.default_rng(0).uniform(-50, 900, (150, 270))
    heights[20:23, 30] = np.nan if holes else 0
    found = edited(tmp_path, heights, step("smooth", radius=5))
    sums = np.stack([np.nan_to_num(heights), ~np.isnan(heights)])
    for axis in (1, 2):
        sums = correlate1d(sums, np.exp(-2 * (np.arange(-5, 6) / 5) ** 2), axis, mode="constant")
    wanted = np.where(np.isnan(heights), np.nan, sums[0] / sums[1])
    np.testing.assert_array_equal(whole(found), wanted)
    np.testing.assert_array_equal(
        found.layers[0].grid.compute(Window(40, 90, 40, 200)), wanted[40:90, 40:200]
    )


def test_smoothing_leaves_level_ground_level_beside_holes(tmp_path):
    heights = np.where(np.isnan(hills(21, 21)), np.nan, 70.3)
    assert after(tmp_path, heights, step("smooth", radius=4)).tobytes() == heights.tobytes()


def test_noise_is_added_within_its_amplitude_and_fixed_to_the_ground(tmp_path):
    def noise(target=None, **more):
        keys = {"amplitude": 5, "wavelength": 16} | more
        return after(tmp_path, np.full((65, 65), 100.0), step("noise", target, **keys)) - 100

    found = noise()
    assert 1.5 < np.abs(found).max() <= 5 and abs(found.mean()) < 0.5
    assert np.array_equal(noise(rect(20, 20, 40, 40))[20:41, 20:41], found[20:41, 20:41])
    assert abs(np.corrcoef(noise(seed=1).ravel(), found.ravel())[0, 1]) < 0.4
    assert np.array_equal(noise(ridge=True), noise(ridge=1)) and np.abs(noise(ridge=1)).max() <= 5
    smooth, rough = (np.abs(np.diff(noise(octaves=n), 2)).mean() for n in (1, 4))
    assert rough > 2 * smooth


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("add", [4, 9, 14]), ("min", [0, 4, 4]), ("max", [4, 5, 10]), ("replace", [0, 5, 10])],
)
def test_a_stamp_is_stretched_over_its_target(tmp_path, mode, expected):
    file = write_image(tmp_path / "s.png", [[0, 255], [0, 255]])
    stamp = step("stamp", rect(4, 4, 8, 8), file=file, mode=mode, height_range=[0, 10])
    assert after(tmp_path, FLAT + 4, stamp)[6, 2:11:2].tolist() == [4, *expected, 4]


def test_a_stamp_turns_anticlockwise_and_may_be_an_asset(tmp_path):
    east = np.zeros((3, 3))
    east[1, 2] = 1
    write_asset(tmp_path / "S.terrain", east, 2, steps=[step("raise", amount=1)])
    stamp = step("stamp", file="../S.terrain", at=[10, 10], rotation=90, height_scale=10)
    found = after(tmp_path, FLAT, stamp)
    np.testing.assert_allclose(found[7:14, 10], [0, 20, 15, 10, 10, 10, 0], atol=1e-9)


def test_a_georeferenced_stamp_stays_where_it_is(tmp_path):
    save(tmp_path / "site.tif", np.full((5, 9), 7.0), at(500_040, 4_999_980, 5))
    stamp = step("stamp", file="site.tif", mode="replace")
    found = whole(opened(write_dem(tmp_path, FLAT, "EPSG:32632", 5e5, 5e6, 10, steps=[stamp])))
    assert found.sum() == found[2:5, 4:9].sum() == 7 * 15


def test_a_hole_has_its_target_s_outline_and_moves_no_height(tmp_path):
    corners = [[2.5, 2.5], [8.5, 2.5], [2.5, 6.5]]
    asset = edited(tmp_path, RAMP, step("hole", polygon(corners)), step("hole", brush([[15, 15]], 3)))
    triangle, disc = sorted(asset.holes.geoms, key=lambda part: part.area)
    assert triangle.area == 12 and disc.area == pytest.approx(9 * np.pi, rel=0.002)
    assert np.array_equal(whole(asset), RAMP)


def test_a_masked_hole_is_cut_between_samples(tmp_path):
    hole = step("hole", rect(0, 4, 20, 6), mask={"height": [3, 5]})
    assert edited(tmp_path, RAMP, hole).holes.bounds == (2.5, 4, 5.5, 6)


def test_each_of_many_piled_steps_flattens_to_the_ground_before_it(tmp_path):
    """Each `flatten` reads the ground that all the steps before it left, across the borders of pages."""
    places = np.random.default_rng(0).uniform(100, 150, (120, 2)).round().tolist()
    steps = [step(("smooth", "flatten")[k % 2], brush([place], 12)) for k, place in enumerate(places)]
    grid = edited(tmp_path, hills(300, 300), *steps).layers[0].grid
    for index in range(1, len(steps), 10):
        column, row = map(int, places[index])
        centre = Window(row, row + 1, column, column + 1)
        assert grid.before(index + 1).compute(centre) == grid.before(index).compute(centre)
