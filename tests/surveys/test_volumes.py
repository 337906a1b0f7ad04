"""Cut and fill, on shapes whose volume is known."""

import json
import math

import numpy as np
import pytest

import cook as api
from cook.cli import main
from cook.errors import InputError
from tests.inputs.cooking import cook, source
from tests.inputs.support import at, save
from tests.surveys.files import LOCAL, SITE, ring, save_features, save_terraces, square

FRUSTUM = 5 / 3 * (80**2 + 80 * 60 + 60**2)


@pytest.fixture
def plain(tmp_path):
    return save(tmp_path / "plain.tif", np.full((31, 31), 100.0), at(SITE[0] - 100, SITE[1] + 200, 10))


@pytest.fixture
def mound(tmp_path):
    return save_terraces(tmp_path / "mound.xml", (40, 100), (30, 105))


def test_a_mound_is_fill_and_its_removal_cut(plain, mound):
    assert api.volumes(plain, mound).total[1:] == pytest.approx(
        (0, FRUSTUM, FRUSTUM, 6400), rel=0.002, abs=0.1
    )
    assert api.volumes(mound, plain).total[1:] == pytest.approx(
        (FRUSTUM, 0, -FRUSTUM, 6400), rel=0.002, abs=0.1
    )


@pytest.mark.parametrize("tiles", [LOCAL, {}], ids=["local", "globe"])
def test_either_may_be_a_tileset(tiles, plain, tmp_path):
    cone = [
        ("LineString", np.column_stack([ring(40, (50, 50)), np.full(61, 100)]), {}),
        ("Point", (50, 50, 112), {}),
    ]
    path = save_features(tmp_path / "cone.geojson", *cone)
    before, after = (
        cook(tmp_path / one.stem, source(one, max_error=0.02), tiles=tiles).folder for one in (plain, path)
    )
    base = 30 * 40**2 * math.sin(math.pi / 30)
    for pair in ((before, after), (plain, after), (before, path)):
        assert api.volumes(*pair).total[3:] == pytest.approx((4 * base, base), rel=0.01)


def test_a_small_pit_in_a_large_dem_is_measured(tmp_path):
    heights = np.zeros((700, 700), np.float32)
    before = save(tmp_path / "before.tif", heights)
    heights[300, 411] = -3
    assert api.volumes(before, save(tmp_path / "after.tif", heights)).total.cut == pytest.approx(
        300, rel=0.01
    )


def test_each_polygon_has_a_row(plain, mound, tmp_path, capsys):
    lots = [
        ("Polygon", [square(half, 0, middle)], {"name": name})
        for name, half, middle in (("top", 10, 50), ("far", 5, 150))
    ]
    arguments = [
        "diff",
        str(plain),
        str(mound),
        "--volumes",
        "--within",
        str(save_features(tmp_path / "a.geojson", *lots)),
    ]
    with pytest.raises(SystemExit, match="0"):
        main([*arguments, "--json"])
    found = json.loads(capsys.readouterr().out)
    assert [row["name"] for row in found["polygons"]] == ["top", "far"]
    assert [found["fill"], *(row["fill"] for row in found["polygons"])] == pytest.approx(
        [2000, 2000, 0], rel=0.002
    )
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    assert capsys.readouterr().out.split("\n")[2].split() == ["far", "0.0", "0.0", "0.0", "0.0"]


def test_grounds_that_cannot_be_compared_are_refused(plain, mound, tmp_path):
    with pytest.raises(InputError, match="no ground in common"):
        api.volumes(save(tmp_path / "far.tif", np.ones((9, 9)), at(510_000, 5_000_000, 10)), mound)
    flat, round_ = (
        cook(tmp_path / name, source(plain), tiles=tiles).folder for name, tiles in (("a", LOCAL), ("b", {}))
    )
    with pytest.raises(InputError, match=r"on a map and .* on the globe"):
        api.volumes(flat, round_)
