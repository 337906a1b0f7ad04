"""Insertion on a grid holds every sample in the tile, however the grid lies there."""

import numpy as np
import pytest

from cook.meshing import strategy
from cook.meshing.control_points import ControlPoints
from cook.meshing.effort import EFFORTS
from cook.meshing.fitting import Fitting
from cook.tiling import QUANT_MAX
from cook.tin.grid import make_grid
from cook.tin.mesh import LOCKED, NONE
from tests.pipeline.support import cook, findings, heights, write_asset
from tests.tin.test_mesher import check_delaunay

COLUMN, ROW = np.linspace(0, 1, 97)[None], np.linspace(0, 1, 65)[:, None]
LAYOUTS = {
    "on the borders": (COLUMN, 1 - ROW),
    "past the borders": (1.2 * COLUMN - 0.1, 1.2 * ROW - 0.1),
    "in one corner": (0.3 * COLUMN - 0.05, 0.2 * ROW + 0.85),
    "three columns": (0.4 + 4 * COLUMN[:, :3], ROW),
    "turned": (0.2 + 0.7 * COLUMN - 0.3 * ROW, 0.3 * COLUMN + 0.7 * ROW),
    "mirrored": (ROW + 0 * COLUMN, COLUMN + 0 * ROW),
    "projected": (COLUMN + 0.03 * ROW**2, ROW - 0.02 * np.sin(2 * COLUMN) ** 2),
}


def ground(layout, roughness):
    """A grid with voids, and those of its samples that are in the tile. It is level at the border."""
    random, (u, v) = np.random.default_rng(2), (QUANT_MAX * each for each in LAYOUTS[layout])
    depth = QUANT_MAX / 2 - np.maximum(abs(u - QUANT_MAX / 2), abs(v - QUANT_MAX / 2))
    z = (40 * np.sin(u / 3000) * np.cos(v / 2000) + random.normal(0, roughness, depth.shape)) * (depth > 50)
    z[random.random(z.shape) < 0.02] = np.nan
    counts = (depth >= 0) & ~np.isnan(z)
    return make_grid(u, v, z), ControlPoints.of(*(a[counts] for a in np.broadcast_arrays(u, v, z)), 1.0)


def empty_tile(grid):
    corners = [(u, v, 0.0, LOCKED) for u in (0, QUANT_MAX) for v in (0, QUANT_MAX)]
    return Fitting(np.array(corners), np.empty((0, 2), int), [np.array([grid.low, grid.high])], 1.0)


def check_fit(fitting, grid, owners, points):
    """A scan gives up only on a triangle whose worst sample has a vertex already, as in a thin one."""
    errors, owners = fitting.errors(points), owners[~np.isnan(grid.values.heights)]
    vertices = set(zip(*(each.tolist() for each in fitting.mesher.vertices[:2]), strict=True))
    assert NONE not in owners and errors.max() > 0.5
    for triangle in set(owners[errors > 1]):
        worst = np.argmax(errors * (owners == triangle))
        assert (round(points.u[worst]), round(points.v[worst])) in vertices
    return errors


@pytest.mark.parametrize("roughness", [0, 3])  # The second outgrows the mesher's arrays.
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_sample_fits_and_is_measured(layout, roughness):
    grid, points = ground(layout, roughness)
    assert (grid.size, grid.low, grid.high) == (points.u.size, points.height.min(), points.height.max())
    owners = (fitting := empty_tile(grid)).scan(grid)

    check_delaunay(fitting.mesher)
    errors = check_fit(fitting, grid, owners, points)
    assert np.mean(errors > 1) < 0.002
    for hints in (owners, np.full_like(owners, NONE), np.zeros_like(owners)):
        found = fitting.mesher.measure_grid(grid, hints, fitting.low, fitting.step)
        assert found == pytest.approx((errors.max(), np.square(errors).sum()))


def test_a_scan_may_follow_decimation_and_takes_no_more_vertices_than_binning():
    grid, points = ground("turned", 0.5)
    binned, scanned = empty_tile(grid), empty_tile(grid)
    binned.add(points)
    scanned.scan(grid)
    assert scanned.vertex_count == pytest.approx(binned.vertex_count, rel=0.03)

    binned.set_points(points.where(np.arange(0, points.u.size, 9)))
    binned.simplify(EFFORTS["balanced"])
    assert np.mean(binned.errors(points) > 1) > 0.1
    check_fit(binned, grid, binned.scan(grid), points)


@pytest.mark.parametrize(
    ("u", "v"),
    [
        (COLUMN + 0.2 * ROW**2, ROW + 0 * COLUMN),
        (COLUMN, ROW[20:21]),
        (COLUMN + 2, ROW),
        (np.where(COLUMN - ROW > 0.9, np.inf, COLUMN), ROW + 0 * COLUMN),
    ],
    ids=["curved", "one row", "outside", "partly unmapped"],
)
def test_other_samples_make_no_grid(u, v):
    assert make_grid(QUANT_MAX * u, QUANT_MAX * v, np.zeros(np.broadcast(u, v).shape)) is None


def test_fast_makes_control_points_only_where_the_scan_is_not_enough(tmp_path, monkeypatch):
    def tiles_with_points(name, grid, spacing, bound):
        made.clear()
        asset = write_asset(tmp_path / f"{name}.terrain", grid, "[tiles]\ntile_cells = 23\n", spacing)
        cook(asset, tmp_path / name, effort="fast", max_error=bound, jobs=1)
        assert findings(tmp_path / name, asset) == []
        return len(made)

    made, real = set(), strategy._fit_to_points
    monkeypatch.setattr(
        strategy, "_fit_to_points", lambda plan, *rest: made.add(plan.tile.id) or real(plan, *rest)
    )
    assert tiles_with_points("hills", heights("hills", 70, 70), (1, 1), 0.2) == 0
    # Rounding a vertex's position on these cliffs moves the mesh by more than the bound.
    assert tiles_with_points("cliffs", 30 * heights("noise", 70, 70), (1, 1), 0.06) > 0
