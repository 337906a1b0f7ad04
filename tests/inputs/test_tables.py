"""Tables of points and ASCII grids, as people and spreadsheets save them."""

import gzip
import random

import numpy as np
import pyproj
import pytest

from formats import ascii_grid, exr, xyz
from formats.errors import FormatError
from tests.inputs.forms import write, zipped
from tests.inputs.support import UTM, WGS84, ascii_of, hills, read, refusal

GROUND = hills(6, 7) * 10 + 0.25
POINTS = [(500_000 + 10 * c, 5_000_000 - 10 * r, z) for (r, c), z in np.ndenumerate(GROUND)]


def table(row="{x},{y},{z}", head="x,y,z\n", points=POINTS):
    return head + "".join(row.format(x=x, y=y, z=z, i=i) + "\n" for i, (x, y, z) in enumerate(points))


TABLES = {
    "no header": table("{x} {y} {z}", ""),
    "aligned": table("  {x:12.2f}\t {y:12.2f} {z:9.2f} ", "# made by a tool\n"),
    "intensity": table("{x} {y} {z} {i}", ""),
    "shuffled": table(points=random.Random(0).sample(POINTS, len(POINTS))),
    "repeated": table() + table(),
    "numbered": table("{i} {x} {y} {z}", "id x y elevation\n"),
    "pandas": table("{i},{z},{y},{x}", ",Band1,y,x\n"),
    "arcgis": table('{i},"a, b",{y},{x},{z}', "OBJECTID,note,POINT_Y,POINT_X,grid_code\n").replace(
        "grid_code", "Z"
    ),
    "commented header": table("{y} {x} {z}", "# Northing (m) Easting (m) Height (m)\n"),
    "surveyors": table("{y},{x},{z}", "X (northing),Y (easting),H\n"),
    "other names": table("{x};{y};{z}", "Abscisse;Ordonnée;Cote\n").encode("cp1252"),
    "decimal commas": table("{x};{y};{z}", "sep=;\nx;y;z\n").replace(".", ","),
    "grouped": table('"{x:,}","{y:,}","{z:,}"'),
    "grouped with dots": table("{x:,};{y:,};{z:,}", "x;y;z\n").translate(str.maketrans(",.", ".,")),
    "title and total": table("{x},{y},{z},,", "Survey of 2021,,,,\n,,,,\nx,y,z,,\n") + ",,,,\nTotal,,99,,\n",
    "excel unicode": table("{x}\t{y}\t{z}\r", "x\ty\tz\r\n").encode("utf-16"),
    "line break": table('{x},{y},{z},"a\nb"', "x,y,z,note\n"),
    "wide digits": table().replace("5", "５"),
    "spaces and commas": table("{x},0 {y},0 {z} 100,5", "Sheet 12 of 30 in 2021\n").replace(".", ","),
    "commas and spaces": table("{x}, {y}, {z}", "# x, y, z\n# 1, 2, 3\n"),
    "mark": table().encode("utf-8-sig"),
    "old mac": table().replace("\n", "\r"),
    "noise": table(points=[(x + 1e-9 * (y % 3), y, z) for x, y, z in POINTS]),
    "both pairs": table("{i}.5,{z},{x},{y},{z}", "lon,lat,easting,northing,height\n"),
}


@pytest.mark.parametrize("form", TABLES)
def test_any_table_gives_the_same_grid(form, tmp_path):
    found = read(write(tmp_path / "t.csv", TABLES[form]), crs=UTM)
    np.testing.assert_array_equal(found.heights, GROUND)
    assert found.first_position == pytest.approx((500_000, 5_000_000), abs=1e-6) and not found.warnings


def test_a_table_is_read_under_any_name_and_from_an_archive(tmp_path):
    plain, prj = write(tmp_path / "t.xyz", table()), write(tmp_path / "t.prj", pyproj.CRS(UTM).to_wkt())
    packed = write(tmp_path / "t.csv.gz", gzip.compress(plain.read_bytes()))
    for path in (plain, packed, write(tmp_path / "t.txt", table()), zipped(tmp_path / "a.zip", plain, prj)):
        found = read(path)
        assert found.mosaic.crs == UTM and (found.heights == GROUND).all()


@pytest.mark.parametrize("gap", ["{},{},NA", "{},{},", "{},{}", "{},{},#N/A", "{},{},-", "{},{},nan", ""])
@pytest.mark.parametrize("index", [0, 17])
def test_a_word_or_a_missing_point_is_no_data(gap, index):
    lines = table().splitlines()
    lines[1 + index] = gap.format(*POINTS[index])
    wanted = GROUND.copy()
    wanted.flat[index] = np.nan
    np.testing.assert_array_equal(xyz.decode("\n".join(lines).encode()).heights, wanted)


def test_a_table_may_start_with_many_points_that_have_no_height():
    rows = [f"{c} {-r} {'NA' if r < 28 else c}\n" for r in range(30) for c in range(10)]
    assert np.isnan(xyz.decode("".join(rows).encode()).heights).sum() == 280


def test_the_header_gives_the_axes_the_unit_and_the_sign(tmp_path):
    points = [(round(10 + c / 1200, 6), round(46 - r / 1200, 6), z) for (r, c), z in np.ndenumerate(GROUND)]
    found = read(write(tmp_path / "t.csv", table("{y},{x},{z}", "lat,lon,Depth (ft)\n", points)))
    assert found.mosaic.crs == WGS84 and found.first_position == pytest.approx((10, 46))
    np.testing.assert_allclose(found.heights, -GROUND * 0.3048)


def test_an_unnamed_column_of_heights_must_be_chosen(tmp_path):
    path = write(tmp_path / "t.csv", table("{x},{y},{i},{z}", "x,y,before,after\n"))
    assert "`variable`" in refusal(path, crs=UTM)
    np.testing.assert_array_equal(read(path, crs=UTM, variable="after").heights, GROUND)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("{i} {x} {y} {z}", ""), "add a header"),
        (table() + "500000,5000000,1\n", "has two heights"),
        (table() + "500000,5000010,12a\n", 'found "12a"'),
        (table() + "500000,5000010,604,5\n", "over 3 cells"),
        (table() + "500000,5000010,about 604\n", 'found "about 604"'),
        (table() + "500000,,604\n", "only one coordinate"),
        (table().replace("500000", "NA", 1), "only one coordinate"),
        ("name,age\nAda,36\n", "is no table of points"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_table_is_refused(text, cause, tmp_path):
    assert cause in refusal(write(tmp_path / "t.csv", text), crs=UTM)


ESRI = ascii_of(GROUND, "xllcorner 499995\nyllcorner 4999945")
GRASS = "north: 5000005\nsouth: 4999945\neast: 500065\nwest: 499995\nrows: 6\ncols: 7\n"


def body(values):
    return ascii_of(values).split("\n", 5)[5]


@pytest.mark.parametrize(
    "content",
    [
        ESRI.encode("utf-8-sig"),
        ESRI.replace("\n", "\r\n").encode("utf-16"),
        "\n  " + ESRI.replace(".", ","),
        ascii_of(GROUND, "xllcenter 500000\nyllcenter 4999950").encode("utf-8-sig"),
        GRASS + body(GROUND),
        GRASS + "type: int\nmultiplier: 0.25\n" + body(GROUND * 4),
    ],
    ids=["mark", "utf-16", "indented", "centre", "grass", "multiplier"],
)
def test_any_ascii_grid_gives_the_same_heights(content, tmp_path):
    write(tmp_path / "t.prj", pyproj.CRS(UTM).to_wkt("WKT1_ESRI"))
    found = read(write(tmp_path / "t.asc", content))
    np.testing.assert_array_equal(found.heights, GROUND)
    assert (found.first_position, found.mosaic.crs, found.warnings) == ((500_000, 5_000_000), UTM, "")


@pytest.mark.parametrize(("line", "word"), [("", "*"), ("null: NA\n", "NA"), ("null: -1\n", "-1")])
def test_grass_has_its_own_null_and_angles(line, word, tmp_path):
    head = "north: 45:30S\nsouth: 45:33S\neast: 7W\nwest: 7:03:00W\nrows: 3\ncols: 3\n"
    found = read(write(tmp_path / "t.asc", f"{head}{line}5 5 5\n5 {word} 5\n5 5 5\n"), crs=WGS84)
    assert (found.heights == 5).all()
    assert found.first_position == pytest.approx((-7 - 2.5 / 60, -45 - 30.5 / 60))


def test_a_height_scale_that_stood_in_for_the_multiplier_is_not_applied_twice(tmp_path):
    path = write(tmp_path / "t.asc", GRASS + "multiplier: 0.25\n" + body(GROUND * 4))
    np.testing.assert_array_equal(read(path, crs=UTM, height_scale=0.25).heights, GROUND)


@pytest.mark.parametrize(
    ("decode", "data"),
    [
        (xyz.decode, table().encode()),
        (xyz.decode, TABLES["commented header"].encode()),
        (ascii_grid.decode, ESRI.encode()),
        (ascii_grid.decode, (GRASS + body(GROUND)).encode()),
        (exr.decode, exr.encode(GROUND, "")),
    ],
    ids=["csv", "xyz", "esri", "grass", "exr"],
)
def test_damage_gives_a_result_or_our_error(decode, data):
    dice, refused = random.Random(1), 0
    for _ in range(80):
        at = dice.randrange(dice.choice([90, len(data)]))
        new = dice.choice([dice.randbytes(1), b"e999", b"-", b'"', b",", b" ", b"\n", b"", b"0", b"nan"])
        try:
            decode(data[:at] + new + data[at + dice.choice([0, 1, 2, len(data)]) :])
        except (FormatError, xyz.Scattered):
            refused += 1
    assert refused > 10
