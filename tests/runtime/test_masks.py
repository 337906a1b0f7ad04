"""Masks, as images and as answers."""

import numpy as np
import pytest
from PIL import Image

from cook import export, query
from cook.errors import InputError
from tests.paint.support import write_asset

Z, X = np.mgrid[:33, :33]
LAKE = {"tool": "lake", "points": [[20, 20], [28, 20], [28, 28], [20, 28]]}


def at(asset, name, *points):
    return [answer.masks[name] for answer in query(asset, points, masks=[name]).points]


def test_the_shape_of_a_valley(tmp_path):
    asset = write_asset(tmp_path, np.abs(X - 16) + 0.01 * Z)
    assert at(asset, "slope", (5, 5), (99, 0)) == [pytest.approx(45, abs=0.01), None]
    plane, floor = at(asset, "curvature", (5, 5), (16, 16))
    assert plane == pytest.approx(0, abs=1e-9) and floor < -45
    side, upstream, downstream = at(asset, "flow", (3, 16), (16, 24), (16, 4))
    assert side < 6 and 200 < upstream < 400 and 800 < downstream < 1089


def test_water_and_the_distance_from_it(tmp_path):
    asset = write_asset(tmp_path, np.zeros((33, 33)), steps=[LAKE])
    assert at(asset, "water", (24, 24), (10, 24)) == [1, 0]
    assert at(asset, "distance", (24, 24), (10, 24.3), (17, 16)) == pytest.approx([0, 10, 5])


def test_sediment_is_what_a_steps_mask_sees(tmp_path):
    paint = {"tool": "paint", "layer": "silt", "mask": {"sediment": [0.5, 1000]}}
    steps = [{"tool": "noise", "amplitude": 60, "wavelength": 200}, {"tool": "erode"}, paint]
    asset = write_asset(
        tmp_path, np.zeros((33, 33)), 16, layers=[{"name": "grass"}, {"name": "silt"}], steps=steps
    )
    facts = export(asset, tmp_path / "depth.png", mask="sediment")
    export(asset, tmp_path / "silt.png", layer="silt")
    depth = np.array(Image.open(tmp_path / "depth.png")) / 65535 * facts["range"][1]
    silt = np.array(Image.open(tmp_path / "silt.png")) > 0
    assert silt.any() and depth[silt].min() > 0.499 and depth[~silt].max() < 0.501


def test_the_commands(cli, tmp_path):
    asset = write_asset(tmp_path, X * 1.0)
    assert "slope from 0 to 90" in cli("export", asset, "-o", tmp_path / "a.png", "--mask", "slope").out
    assert np.abs(np.array(Image.open(tmp_path / "a.png")) - 32767.5).max() < 1
    assert cli("export", asset, "-o", tmp_path / "a.exr", "--mask", "slope").status == 0
    assert "slope 45" in cli("query", asset, "--at", "3,3", "--mask", "slope").out
    (tmp_path / "a.csv").write_text("x,z\n3,3\n")
    table = cli("query", asset, "--points", tmp_path / "a.csv", "--mask", "slope").out.split()
    assert [row.rpartition(",")[2] for row in table] == ["slope", "45.0"]


@pytest.mark.parametrize(
    ("name", "cause"), [("slop", "expected flow"), ("sediment", "erode"), ("distance", "no corridor")]
)
def test_a_mask_that_cannot_be_measured_says_why(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        export(write_asset(tmp_path, X * 1.0), tmp_path / "a.png", mask=name)
