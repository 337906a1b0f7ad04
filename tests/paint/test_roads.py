"""Paint along a bed that is narrower than a cell."""

import numpy as np
import pytest
from pyproj import Transformer

import cook
from cook.runtime import HeightSurface, Tileset
from cook.runtime.splats import read_weights
from tests.paint.support import all_weights, opened, paint, write_asset
from tests.recipe.support import write_dem

LAYERS = [{"name": "grass"}, {"name": "road"}]


def road(folder, points, **tiles):
    steps = [{"tool": "corridor", "points": points, "width": 3}, paint("road", along="last-corridor")]
    return write_asset(folder, np.zeros((17, 17)), 4, layers=LAYERS, steps=steps, tiles=tiles)


@pytest.mark.parametrize(
    ("z", "expected"), [(30, [0, 96, 96, 0]), (32, [0, 0, 191, 0]), (33, [0, 0, 159, 32])]
)
def test_samples_are_painted_by_coverage(tmp_path, z, expected):
    weights = all_weights(opened(road(tmp_path, [[-9, z], [99, z]])))
    np.testing.assert_allclose(weights[1, 6:10, 5], expected, atol=3)


@pytest.mark.parametrize("size", [None, 129])
def test_a_query_on_the_bed_gives_the_road(tmp_path, size):
    source = road(tmp_path, [[-8, 10], [72, 50]], **({"splat_size": size} if size else {}))
    cook.build(source, out := tmp_path / "out", jobs=1).raise_errors()
    x = np.linspace(1, 63, 200)
    for surface in map(HeightSurface.open, (source, out)):
        assert {surface.material(a, 14 + a / 2 + b) for a in x for b in (-1.2, 0, 1.2)} == {"road"}
        assert {surface.material(a, 14 + a / 2 + b) for a in x for b in (-3.5, 3.5)} == {"grass"}
    if size:
        tileset = Tileset(out)
        weights = read_weights(tileset, next(iter(tileset.tiles(0))))[..., 1]
        assert weights.shape == (size, size)
        assert weights.mean() / 255 * 64**2 == pytest.approx(3 * np.hypot(64, 32), rel=0.03)
        assert weights.max() == 255 and len(np.unique(weights)) > 3


@pytest.mark.parametrize("kind", ["quantized-mesh", "3d-tiles"])
def test_a_road_far_narrower_than_a_dems_cells_is_found_unless_painted_over(tmp_path, kind):
    snow = {"mode": "rect", "x0": 500_600, "x1": 501_000, "y0": 4_999_000, "y1": 5_000_000}
    steps = [
        {"tool": "corridor", "points": [[500_000, 4_999_600], [501_000, 4_999_600]], "width": 4},
        paint("road", along="last-corridor"),
        paint("snow", target=snow),
    ]
    layers = [*LAYERS, {"name": "snow"}]
    source = write_dem(
        tmp_path, np.zeros((17, 17)), "EPSG:32632", 500_000, 5_000_000, 60, layers=layers, steps=steps
    )
    cook.build(source, out := tmp_path / "out", jobs=1, settings=[f"tiles.format={kind}"]).raise_errors()
    to_globe = Transformer.from_crs(32632, 4326, always_xy=True).transform
    points = to_globe([500_300, 500_300, 500_300, 500_800], 4_999_600 + np.array([-1.8, 1.8, 2.3, 0]))
    assert HeightSurface.open(out).material(*points).tolist() == ["road", "road", "grass", "snow"]
