import json
import random
import shutil

import numpy as np
import pytest

from cook.runtime import HeightSurface
from tests.authoring.support import ISLAND, QUARRY, document_of
from tests.paint.support import write_asset
from tests.system import with_slashes


def test_a_source_and_its_tileset_give_the_same_answer(cli, island):
    for path in (ISLAND, island):
        on, off = json.loads(cli("query", path, "--at", "160,142", "--at", "-1,0", "--json").out)["points"]
        assert on["height"] == pytest.approx(document_of(ISLAND).heights[71, 80], abs=0.2)
        assert on["material"] == "path" and on["normal"] == pytest.approx([-0.4, 0.9, 0.16], abs=0.15)
        assert (off["x"], off["height"], off["normal"], off["material"]) == (-1, None, None, None)


def test_rays_hit_the_floor_and_fall_through_the_shaft(cli, quarry):
    for path in (QUARRY, quarry):
        result = cli("query", path, "--ray", "-7,4,13,3,-4,0", "--ray", "-11,9,7,0,-1,0", "--json")
        hit, miss = json.loads(result.out)["rays"]
        assert [hit[key] for key in ("x", "height", "z", "distance")] == pytest.approx(
            [-4, 0, 13, 5], abs=0.01
        )
        assert miss.pop("decks") == [] and set(miss.values()) == {None}


def test_a_table_is_answered_row_for_row(cli, quarry, tmp_path):
    (table := tmp_path / "places.csv").write_text("name;z;x\nshaft;7;-11\nfloor;12,5;-3\n")
    assert cli("query", quarry, "--points", table).out.splitlines() == [
        "x,z,height,nx,ny,nz,material,physics_material",
        "-11.0,7.0,,,,,,",
        "-3.0,12.5,0.0,0.0,1.0,0.0,limestone,",
    ]


def test_a_long_table_is_answered_in_order_or_not_at_all(cli, island, tmp_path):
    points = np.random.default_rng(0).uniform(-10, 260, (140_000, 2)).round(2)
    np.savetxt(table := tmp_path / "points.csv", points, "%.2f", ",")
    rows = [line.split(",") for line in cli("query", island, "--points", table).out.splitlines()[1:]]
    figures = np.array([[cell or "nan" for cell in row[:6]] for row in rows], float)
    surface = HeightSurface.open(island)
    expected = np.column_stack([points, surface.height(*points.T), surface.normal(*points.T)])
    np.testing.assert_allclose(figures, expected, rtol=0, atol=5.1e-7)
    assert [row[6] or None for row in rows] == surface.material(*points.T).tolist()

    table.write_text(table.read_text() + "1,oops\n")
    result = cli("query", island, "--points", table)
    assert (result.status, result.out) == (2, "") and "points.csv: line 140001" in result.err


def test_a_name_is_not_a_formula_in_the_table(cli, tmp_path):
    asset = write_asset(tmp_path, np.zeros((2, 2)), layers=[{"name": "=1+1"}])
    (table := tmp_path / "points.csv").write_text("x,z\n0.5,0.5\n")
    assert cli("query", asset, "--points", table).out.splitlines()[1].endswith(",'=1+1,")


def test_the_globe_takes_longitude_and_latitude(cli, anchored):
    assert cli("query", anchored[1], "--at", "7.66,45.98").out.startswith("lon 7.66, lat 45.98: height 4")
    assert "120 is no latitude" in cli("query", anchored[1], "--at", "45,120").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to ask"),
        ("--at 1", "X,Z"),
        ("--ray 0,0,0,0,0,0", "not zero"),
        ("--points no.csv", "no.csv"),
    ],
)
def test_a_bad_question_is_refused(cli, quarry, options, message):
    result = cli("query", quarry, *options.split())
    assert result.status == 2 and message in result.err


def test_damage_to_any_file_never_gives_a_wrong_height(cli, island, tmp_path):
    copy, dice = shutil.copytree(island, tmp_path / "copy"), random.Random(0)
    question = ("query", copy, "--at", "100,140")
    right = cli(*question).out
    for name in ("3/3/3.qm", "3/3/3.splat0.png", "manifest.parquet"):
        data = (island / name).read_bytes()
        for _ in range(12):
            at = dice.randrange(len(data))
            (copy / name).write_bytes(data[:at] + dice.choice([b"", bytes([data[at] ^ 16]) + data[at + 1 :]]))
            result = cli(*question)
            assert result.out == right or (result.status == 2 and str(copy) in result.err)
        (copy / name).write_bytes(data)
    (copy / "3/3/3.qm").unlink()
    assert "3/3/3.qm: the tile is missing" in with_slashes(cli(*question).err)
