"""A reprojected view agrees with PROJ, and each of its answers follows from the place alone."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyproj
import pytest

from cook.sources.grid import GeoTransform, Window
from cook.surface import pages
from cook.surface.projection import Reprojection, paged
from cook.surface.view import Part, View

FEET = 1200 / 3937
SIDE = 1500


class Case(NamedTuple):
    crs: str
    middle: tuple[float, float]  # Longitude and latitude.
    cell: float  # In the units of the CRS...
    metres: float  # ...and on the ground.
    angle: float = 0.0
    frame: str = "EPSG:4326"
    smooth: bool = True


CASES = {
    "lidar": Case("EPSG:32633", (15.8, 46.4), 1, 1),
    "drone": Case("EPSG:32760", (176.2, -38.1), 0.02, 0.02),
    "rotated": Case("EPSG:32611", (-118, 36), 30, 30, angle=0.4),
    "feet": Case("EPSG:2263", (-74, 40.7), 3, 3 * FEET),
    "datum shift": Case("EPSG:2056", (8, 46.8), 2, 2),
    "other degrees": Case("EPSG:4269", (-105, 39), 1 / 3600, 30),
    "mercator": Case("EPSG:3857", (10, 60), 20, 10),
    "local frame": Case("EPSG:4326", (9, 47), 1 / 3600, 30, frame="EPSG:32632"),
    "continent": Case("EPSG:5070", (-96, 38), 1000, 1000, smooth=False),
    "antimeridian": Case("EPSG:32760", (180, -17), 10, 10, smooth=False),
    "pole": Case("EPSG:3031", (0, -90), 100, 100, smooth=False),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


class Blank(NamedTuple):
    """As much of a grid as a view needs to map places."""

    transform: GeoTransform
    extent: Window
    spacing: tuple[float, float]


def proj(case):
    return pyproj.Transformer.from_crs(case.crs, case.frame, always_xy=True)


def view_of(case, more_columns=0):
    c, s = case.cell * np.cos(case.angle), case.cell * np.sin(case.angle)
    transform = GeoTransform((case.cell / 2, case.cell / 2), (c, s), (s, -c), case.crs)
    own = pyproj.Transformer.from_crs("EPSG:4326", case.crs, always_xy=True).transform(*case.middle)
    left, top = (round(index) - SIDE // 2 for index in transform.index(*own))
    extent = Window(top, top + SIDE, left, left + SIDE)
    extent = extent._replace(left=left + min(more_columns, 0), right=extent.right + max(more_columns, 0))
    grid = Blank(transform, extent, (case.metres, case.metres))
    return View(grid, Reprojection(case.crs, case.frame), case.frame == "EPSG:4326")


def scattered(view, count=3000):
    top, bottom, left, right = view.grid.extent
    random = np.random.default_rng(1)
    return random.uniform(left, right, count), random.uniform(top, bottom, count)


@pytest.fixture
def projected(monkeypatch):
    """The sizes of the requests that reach PROJ, from a cold cache."""
    sizes, transform = [], pyproj.Transformer.transform

    def counted(self, x, y, **options):
        sizes.append(np.size(x))
        return transform(self, x, y, **options)

    monkeypatch.setattr(pyproj.Transformer, "transform", counted)
    paged.cache_clear()
    return sizes


@every_case
def test_places_and_indices_agree_with_proj(case):
    view = view_of(case)
    column, row = scattered(view)
    transform, slack = view.grid.transform, 2 * max(1e-7 * case.metres, 5e-8)
    x, y = proj(case).transform(*transform.position(column, row))
    u, v = view.position(column, row)
    apart = pyproj.Geod(ellps="WGS84").inv(x, y, u, v)[2] if view.is_globe else np.hypot(x - u, y - v)
    assert apart.max() < slack
    exact = transform.index(*proj(case).transform(x, y, direction="INVERSE"))
    assert np.abs(np.subtract(view.index(x, y), exact)).max() * case.metres < slack


@every_case
def test_an_answer_follows_from_the_place_alone(case):
    view = view_of(case)
    indices = np.array(scattered(view, 600))
    places = np.array(view.position(*indices))
    for ask, asked in ((View.position, indices), (View.index, places)):
        expected = np.array(ask(view, *asked))
        paged.cache_clear()
        copy = pickle.loads(pickle.dumps(view))
        batches = np.array_split(np.random.default_rng(2).permutation(600), [1, 2, 5, 50, 300])
        with ThreadPoolExecutor(3) as pool:
            answers = [pool.submit(ask, copy, *asked[:, batch]) for batch in batches]
        for batch, answer in zip(batches, answers, strict=True):
            np.testing.assert_array_equal(answer.result(), expected[:, batch])
        np.testing.assert_array_equal(ask(view, *map(np.array, asked[:, 7])), expected[:, 7])


@every_case
def test_a_window_has_the_places_of_its_samples(case):
    view = view_of(case)
    window = view.grid.extent.grown(-SIDE // 2 + 40, -SIDE // 2 + 300)
    x, y = view.positions(Part(window, 0.0))
    row, column = np.random.default_rng(3).integers(window.shape, size=(500, 2)).T
    expected = view.position(column + float(window.left), row + float(window.top))
    np.testing.assert_array_equal((x[row, column], y[row, column]), expected)


@pytest.mark.parametrize("name", ["lidar", "other degrees", "antimeridian", "pole"])
def test_answers_do_not_depend_on_the_extent(name):
    """The middle of a mosaic may cross the antimeridian, and then its parts have another turn."""
    indices, answers = scattered(view_of(CASES[name]), 600), []
    x, y = proj(CASES[name]).transform(*view_of(CASES[name]).grid.transform.position(*indices))
    for more_columns in (0, -9000, 9000):
        view = view_of(CASES[name], more_columns)
        turns = 360 * np.round((view.position(*indices)[0] - x) / 360)
        found = np.empty((4, x.size))
        for turn in np.unique(turns):
            on = turns == turn
            found[:2, on] = view.position(indices[0][on], indices[1][on], turn)
            found[2:, on] = view.index(x[on], y[on], turn)
        answers.append(found)
    np.testing.assert_array_equal(answers[1:], [answers[0]] * 2)


def test_both_names_of_the_antimeridian_have_one_index():
    view, y = view_of(CASES["antimeridian"]), np.linspace(-17.01, -16.99, 50)
    np.testing.assert_array_equal(view.index(np.full(50, 180.0), y), view.index(np.full(50, -180.0), y))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.smooth])
def test_proj_maps_few_of_the_samples(name, projected):
    view = view_of(CASES[name])
    projected.clear()
    x, _ = view.index(*view.positions(Part(view.grid.extent.grown(-400, -400), 0.0)))
    assert 0 < sum(projected) < x.size / 100


def test_places_far_from_a_part_cost_no_pages(projected):
    view = view_of(CASES["lidar"])
    projected.clear()
    x, y = np.linspace(0, 180, 129), np.linspace(-90, 90, 129)[:, None]
    assert np.isnan(view.index_in(Part(view.grid.extent, 0.0), x, y)).all()
    assert sum(projected) < 100


@every_case
@pytest.mark.parametrize("aside", [0, 45])
def test_no_place_in_a_part_is_taken_to_be_far(case, aside):
    view = view_of(case)
    top, bottom, left, right = view.grid.extent.grown(-SIDE // 2 + 40, -SIDE // 2 + 200)
    part = Part(Window(top + aside, bottom + aside, left + 20, right + 20), 0.0)
    x, y = view.positions(part._replace(window=part.window.grown(1, 1)))
    np.testing.assert_array_equal(view.index_in(part, x, y), view.index(x, y))


def test_a_map_with_a_step_is_left_exact_there():
    def stepped(x, y):
        return x + (x > 100.3) * 1e-4, y + 0 * x

    x, y = np.linspace(0, 500, 4001), np.full(4001, 7.0)
    np.testing.assert_allclose(pages.Paged(stepped, 1.0, 1e-7)(x, y), stepped(x, y), rtol=0, atol=1e-9)


def test_places_with_no_image_are_not_finite_and_raise_no_warning():
    """The corners of a picture of the Earth from space are off it."""
    crs = "+proj=ortho +lon_0=20 +lat_0=10 +datum=WGS84"
    grid = Blank(GeoTransform((0, 0), (1e5, 0), (0, -1e5), crs), Window(-70, 70, -70, 70), (1e5, 1e5))
    with warnings.catch_warnings(action="error"):
        view = View(grid, Reprojection(crs, "EPSG:4326"), True)
        x, _ = view.position(np.array([0, 69, np.nan, np.inf]), np.array([0.0, 69, 0, 0]))
        column, _ = view.index(np.array([20, -160, np.nan, np.inf]), np.array([10.0, -10, 0, 0]))
    assert np.isfinite(x).tolist() == np.isfinite(column).tolist() == [True, False, False, False]
