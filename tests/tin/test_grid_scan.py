"""Scan conversion finds the error that locating each sample does, however the grid lies in the tile."""

import numpy as np
import pytest

from cook.meshing.control_points import ControlPoints
from cook.meshing.fitting import Fitting
from cook.tiling import QUANT_MAX, Rect
from cook.tin.mesh import LOCKED
from cook.tin.scan import SampleGrid

TILE = Rect(0.0, 0.0, 1.0, 1.0)
COLUMN, ROW = np.linspace(0, 1, 97), np.linspace(0, 1, 65)[:, None]
LAYOUTS = {
    "on the borders": (COLUMN, 1 - ROW),
    "past the borders": (1.2 * COLUMN - 0.1, 1.2 * ROW - 0.1),
    "within one unit": (0.3 + COLUMN * 2e-5, 0.6 + ROW * 2e-5),
    "turned": (0.2 + 0.7 * COLUMN - 0.3 * ROW, 0.3 * COLUMN + 0.7 * ROW),
    "mirrored": (ROW + 0 * COLUMN, COLUMN + 0 * ROW),
    "curved": (COLUMN + 0.2 * ROW**2, ROW - 0.3 * np.sin(2 * COLUMN) ** 2),
    "round a pole": (
        np.arctan2(ROW - 0.5, COLUMN - 0.5) / 6.2832 + 0.5,
        1 - np.hypot(ROW - 0.5, COLUMN - 0.5),
    ),
    "partly unmapped": (np.where(COLUMN + ROW > 1.5, np.inf, COLUMN), ROW + 0 * COLUMN),
    "one row": (COLUMN, ROW[20:21]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_sample_in_the_tile_is_measured(layout):
    random, (x, y) = np.random.default_rng(1), LAYOUTS[layout]
    corners = [(u, v, 0.0, LOCKED) for u in (0, QUANT_MAX) for v in (0, QUANT_MAX)]
    fitting = Fitting(np.array(corners), np.empty((0, 2), int), [np.array([0.0, 100.0])], 1.0)
    u, v = random.integers(1, 32, (2, 300)) * 1024.0  # Many share a row or a column.
    fitting.add(ControlPoints.of(u, v, 50 + 50 * np.sin(u / 900) * np.cos(v / 700), 1.0))
    heights = random.uniform(200, 300, np.broadcast(x, y).shape)
    grid = SampleGrid.of(*TILE.to_uv(x, y), heights)
    grades, worst = np.zeros(heights.size, np.uint8), np.zeros(len(fitting.mesher.corners))
    thresholds = 0.0, 200.0

    fitting.mesher.scan_grid(
        np.arange(worst.size), grid, fitting.low, fitting.step, thresholds, grades, worst
    )

    u, v = (each.ravel() for each in np.broadcast_arrays(*TILE.to_uv(x, y)))
    inside = (np.minimum(u, v) >= 0) & (np.maximum(u, v) <= QUANT_MAX)
    expected = fitting.errors(ControlPoints.of(u[inside], v[inside], heights.ravel()[inside], 0.0))
    assert inside.sum() > 90 and fitting.vertex_count > 200
    assert set(grades[inside]) == {1, 2}
    assert (grades[inside] == 1 + (expected > 200)).all()
    assert worst.max() >= expected.max() - 1e-4
    assert not inside.all() or worst.max() == pytest.approx(expected.max(), abs=1e-4)
