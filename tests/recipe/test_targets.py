import numpy as np
import pyproj
import pytest

from tests.recipe.support import (
    FLAT,
    after,
    brush,
    opened,
    polygon,
    rect,
    refusal,
    step,
    warnings_of,
    whole,
    write_asset,
    write_dem,
    write_features,
    write_image,
)

RAMP = np.tile(np.arange(21.0), (21, 1))


def weights(folder, target=None, heights=FLAT, **more):
    return after(folder, heights, step("raise", target, amount=1, **more)) - heights


@pytest.mark.parametrize(
    "target",
    [rect(2, 3, 5, 7), rect(5, 7, 2, 3), {"mode": "rect", "x0": 1.5, "y0": 7.9, "x1": 5, "y1": 3}],
)
def test_a_rectangle_is_inclusive_in_any_order(tmp_path, target):
    expected = FLAT.copy()
    expected[3:8, 2:6] = 1
    assert np.array_equal(weights(tmp_path, target), expected)


def test_a_border_is_included_where_the_spacing_is_no_binary_fraction(tmp_path):
    raised = after(tmp_path, FLAT, step("raise", rect(0.3, 0.3, 0.7, 0.6), amount=1), spacing=0.1)
    assert raised.sum() == raised[3:7, 3:8].sum() == 20


@pytest.mark.parametrize("shape", [rect(4, 0, 16, 20), polygon([[4, 0], [16, 0], [16, 20], [4, 20]])])
def test_a_feather_lies_inside(tmp_path, shape):
    assert weights(tmp_path, shape | {"feather": 4})[10, 3:10].tolist() == [0, 0, 5 / 32, 0.5, 27 / 32, 1, 1]


@pytest.mark.parametrize(
    ("curve", "formula"),
    [
        ("smooth", lambda t: 1 - 3 * t**2 + 2 * t**3),
        ("linear", lambda t: 1 - t),
        ("spherical", lambda t: np.sqrt(1 - t**2)),
        ("tip", lambda t: 1 - np.sqrt(1 - (1 - t) ** 2)),
    ],
)
def test_a_brush_falls_along_its_curve(tmp_path, curve, formula):
    distance = np.hypot(*(np.mgrid[:21, :21] - 10.0))
    found = weights(tmp_path, brush([[10, 10]], 8, falloff=0.75, curve=curve, strength=0.5))
    np.testing.assert_allclose(found, 0.5 * formula(np.clip((distance - 2) / 6, 0, 1)), atol=1e-12)
    assert not found[distance >= 8].any()


def test_a_stroke_does_not_add_up_where_it_doubles_back(tmp_path):
    found = weights(tmp_path, brush([[4, 10], [16, 10], [16, 10], [4, 10]], 4))
    assert found[6:15, 9].tolist() == [0, 0.5, 1, 1, 1, 1, 1, 0.5, 0]
    assert np.array_equal(found[:, 9], found[:, 16])


def test_a_hard_brush_has_no_weight_at_its_radius(tmp_path):
    assert weights(tmp_path, brush([10, 10], 2, falloff=0))[10, 7:14].tolist() == [0, 0, 1, 1, 1, 0, 0]


def test_polygons_may_have_holes_and_cross_themselves(tmp_path):
    rings = [[[1, 1], [9, 1], [9, 9], [1, 9], [1, 1]], [[3, 3], [7, 3], [7, 7], [3, 7], [3, 3]]]
    bow = [[[12, 0], [20, 8], [20, 0], [12, 8], [12, 0]]]
    file = write_features(tmp_path / "a.geojson", ("Polygon", rings), ("Polygon", bow))
    found = weights(tmp_path, {"mode": "polygon", "file": file})
    assert "".join(f"{w:.0f}" for w in found[5]) == "011100011100111101111"


def test_masks_multiply(tmp_path):
    assert weights(tmp_path, None, RAMP, mask={"height": [3, 5]})[0, :8].tolist() == [0, 0, 0, 1, 1, 1, 0, 0]
    soft = {"height": [3, 5], "height_feather": 2, "invert": True}
    assert weights(tmp_path, None, RAMP, mask=soft)[0, :8].tolist() == [1, 1, 0.5, 0, 0, 0, 0.5, 1]
    assert weights(tmp_path, rect(0, 0, 4, 9), RAMP, mask={"height": [3, 5], "slope": [45, 90]}).sum() == 20
    assert not weights(tmp_path, None, RAMP, mask={"slope": [0, 44]}).any()


def test_a_slope_is_in_metres_and_one_sided_beside_a_hole(tmp_path):
    heights = RAMP.copy()
    heights[5, 5] = np.nan
    raised = after(tmp_path, heights, step("raise", amount=1, mask={"slope": [26, 27]}), spacing=2)
    assert np.array_equal(raised, heights + 1, equal_nan=True)


def test_an_image_mask_has_north_at_the_top(tmp_path):
    mask = {"image": write_image(tmp_path / "m.png", [[255, 255], [0, 0]])}
    assert weights(tmp_path, rect(0, 4, 20, 8), mask=mask)[3:10, 0].tolist() == [0, 1, 0.75, 0.5, 0.25, 0, 0]
    dem = write_dem(tmp_path, FLAT, "EPSG:32632", 5e5, 5e6, 1, steps=[step("raise", amount=1, mask=mask)])
    assert whole(opened(dem))[::10, 0].tolist() == [1, 0.5, 0]


def test_lengths_are_metres_on_a_geographic_raster(tmp_path):
    cone = step("raise", brush([[7.01, 59.99]], 500, falloff=1, curve="linear"), amount=500)
    found = whole(opened(write_dem(tmp_path, FLAT, "EPSG:4326", 7, 60, 0.001, steps=[cone])))
    row, column = np.mgrid[:21, :21] / 1000
    metres = pyproj.Geod(ellps="WGS84").inv(7 + column, 60 - row, FLAT + 7.01, FLAT + 59.99)[2]
    np.testing.assert_allclose(found, np.maximum(500 - metres, 0), atol=0.05)


def test_geojson_is_in_degrees_unless_told_otherwise(tmp_path):
    ring = np.array([[2.5, -2.5], [6.5, -2.5], [6.5, -4.5], [2.5, -4.5]]) * 10 + (5e5, 5e6)
    degrees = np.column_stack(pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(*ring.T))

    def dem(places, **more):
        target = {
            "mode": "polygon",
            "file": write_features(tmp_path / "a.json", ("Polygon", [places.tolist()])),
        }
        return write_dem(
            tmp_path, FLAT, "EPSG:32632", 5e5, 5e6, 10, steps=[step("flat", target | more, height=1)]
        )

    for places, more in ((degrees, {}), (ring, {"crs": "EPSG:32632"}), (ring, {"crs": 32632})):
        found = whole(opened(dem(places, **more)))
        assert found.sum() == found[3:5, 3:7].sum() == 8
    assert "a.json: feature 1: [500025.0, 4999975.0] is no longitude and latitude" in refusal(dem(ring))


def test_a_target_may_cross_the_antimeridian(tmp_path):
    for x0, x1 in ((179.95, 180.05), (-180.05, -179.95)):
        lift = step("raise", rect(x0, -1, x1, 1), amount=1)
        found = whole(opened(write_dem(tmp_path, FLAT, "EPSG:4326", 179.9, 0.1, 0.01, steps=[lift])))
        assert np.flatnonzero(found[0]).tolist() == list(range(5, 16))


@pytest.mark.parametrize(
    "entry",
    [
        {"steps": [step("raise", rect(30, 0, 40, 9), amount=1)]},
        {"steps": [step("flatten", brush([[-9, -9]], 10))]},
        {"steps": [step("hole", polygon([[30, 0], [40, 0], [40, 9]]))]},
        {"steps": [step("corridor", points=[[500, 0], [600, 0]], width=2)]},
        {"steps": [step("corridor", points=[[40, 0], [60, 0]], width=2)]},
        {"breaklines": [{"points": [[30, 0], [40, 0]]}]},
        {"refine": [{"target": rect(30, 0, 40, 9), "max_error": 0.1}]},
    ],
)
def test_what_misses_the_terrain_warns(tmp_path, entry):
    (warning,) = warnings_of(write_asset(tmp_path, FLAT, **entry))
    assert "recipe.toml: line 1: " in warning
    assert warning.endswith("misses the terrain, whose samples lie from (0, 0) to (20, 20)")


def test_a_target_between_samples_warns_unless_it_is_a_hole(tmp_path):
    steps = [step("hole", brush([[45, 45]], 20)), step("raise", brush([[45, 45]], 20), amount=1)]
    (warning,) = warnings_of(write_asset(tmp_path, FLAT, 90, steps=steps))
    assert warning.endswith(
        "step 2 (raise): misses the terrain: its target holds no sample (they are 90 m apart)"
    )


def test_a_breakline_with_no_length_warns(tmp_path):
    (warning,) = warnings_of(write_asset(tmp_path, FLAT, breaklines=[{"points": [[5, 5], [5 + 1e-12, 5]]}]))
    assert warning.endswith("[[breaklines]] 1: has no length or area, so it does nothing")
