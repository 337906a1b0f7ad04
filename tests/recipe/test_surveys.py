"""Heights and files as surveyors have them: datums, units, and the formats of GIS programs."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from cook.workspace import Workspace
from tests.inputs.support import at, save
from tests.recipe.support import (
    opened,
    refusal,
    step,
    warnings_of,
    whole,
    write_dem,
    write_features,
    write_recipe,
)

EAST, NORTH = 500_000, 5_000_000
LINE = [[EAST, NORTH - 100, 120], [EAST + 200, NORTH - 100, 120]]
SQUARE = [[EAST + x, NORTH - y] for x, y in ((50, 50), (150, 50), (150, 150), (50, 150))]


def on_geoid(folder, *steps, **recipe):
    """Ground 100 m above a sea level that is at 53 m."""
    save(folder / "geoid.tif", np.full((3, 3), 53.0), at(8, 46, 1), "EPSG:4326")
    save(folder / "dem.tif", np.full((21, 21), 100.0), at(EAST, NORTH, 10))
    source = [{"files": ["dem.tif"], "geoid": "geoid.tif"}]
    return write_recipe(folder / "a.toml", source=source, steps=list(steps), **recipe)


@pytest.mark.parametrize(
    "edit",
    [
        step("flat", height=120),
        step("flatten", height=120),
        step("terrace", interval=500, offset=120),
        step("corridor", points=LINE, width=8),
        step("river", points=LINE, width=8, depth=0),
        step("lake", points=SQUARE, level=120),
    ],
    ids=lambda edit: edit["tool"],
)
def test_heights_are_measured_from_the_datum(tmp_path, edit):
    for datum, height in (("sea-level", 173), ("ellipsoid", 120)):
        recipe = on_geoid(tmp_path, edit, datum=datum)
        assert whole(opened(recipe))[10, 10] == pytest.approx(height) and not warnings_of(recipe)
    assert whole(opened(on_geoid(tmp_path, edit)))[10, 10] == pytest.approx(173)


def test_masks_follow_the_datum_and_relative_steps_need_none(tmp_path):
    masked = step("raise", amount=1, mask={"height": [99, 101]})
    assert whole(opened(on_geoid(tmp_path, masked)))[10, 10] == 154
    draped = step("corridor", points=LINE, width=8, drape=True)
    assert not warnings_of(on_geoid(tmp_path, step("raise", amount=1), draped, step("lake", points=SQUARE)))


@pytest.mark.parametrize(
    ("keys", "height"),
    [({"crs": "EPSG:6529+6360"}, 1831.85), ({"crs": 6529}, 1831.85), ({"crs": "EPSG:6529+5703"}, 6010),
     ({"crs": 6529, "units": "m"}, 6010), ({}, 6010), ({"units": "ft"}, 1831.848)],
)  # fmt: skip
def test_heights_follow_the_unit_of_their_crs(tmp_path, keys, height):
    line = step("corridor", points=[[1650000, 1479700, 6010], [1650600, 1479700, 6010]], width=6, **keys)
    recipe = write_dem(tmp_path, np.zeros((21, 21)), "EPSG:6529", 1650000, 1480000, 30, steps=[line])
    assert whole(opened(recipe))[10, 10] == pytest.approx(height, abs=0.002)


def write_vectors(path, layer=None, crs="EPSG:32632"):
    """A main road 8 m wide at 120 m, and a path at 90 m."""
    lines = shapely.to_wkb(shapely.linestrings([LINE, np.add(LINE, (0, 50, -30))]))
    fields = [np.array(["main", "path"], object), np.array([8, np.nan])]
    pytest.importorskip("pyogrio.raw").write(
        path, lines, fields, ["Kind", "width"], geometry_type="LineString Z", crs=crs, layer=layer
    )
    return str(path)


def with_roads(folder, file, **keys):
    line = step("corridor", file=file, width="width", default_width=2, bank_width=0, **keys)
    return write_dem(folder, np.full((21, 21), 100.0), "EPSG:32632", EAST, NORTH, 10, steps=[line])


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".fgb", ".geojson"])
def test_every_format_gives_its_crs_properties_and_files(tmp_path, suffix):
    file = write_vectors(tmp_path / f"my [roads]{suffix}")
    written = {str(path) for path in tmp_path.iterdir()}
    asset = opened(with_roads(tmp_path, file), workspace := Workspace())
    assert whole(asset)[[5, 10], 10].tolist() == [90, 120] and asset.beds.area.area == pytest.approx(2000)
    assert written <= workspace.inputs.files.keys()
    assert whole(opened(with_roads(tmp_path, file, where="kind = 'main' AND width > 7")))[
        [5, 10], 10
    ].tolist() == [100, 120]
    assert "no such column: knd" in refusal(with_roads(tmp_path, file, where="knd = 'main'"))
    assert "none of its 2 features passes" in refusal(with_roads(tmp_path, file, where="width > 9"))


def test_a_layer_is_chosen_by_name(tmp_path):
    for layer in ("old", "new"):
        file = write_vectors(tmp_path / "a.gpkg", layer)
    assert 'has several layers; set `file_layer` to one of "old", "new"' in refusal(
        with_roads(tmp_path, file)
    )
    assert whole(opened(with_roads(tmp_path, file, file_layer="new")))[10, 10] == 120


def test_a_shapefile_needs_no_index_and_gains_none(tmp_path):
    file = write_vectors(tmp_path / "a.shp")
    (tmp_path / "a.shx").unlink()
    assert whole(opened(with_roads(tmp_path, file)))[10, 10] == 120 and not (tmp_path / "a.shx").exists()
    (tmp_path / "a.shp").write_bytes((tmp_path / "a.shp").read_bytes()[:-30])
    assert "damaged" in refusal(with_roads(tmp_path, file))


def test_a_file_that_names_other_data_is_refused(tmp_path):
    other = write_features(tmp_path / "other.geojson", ("LineString", [[9, 45], [9.1, 45]]))
    layer = f'<OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>'
    (vrt := tmp_path / "a.gpkg").write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    assert "does not start as a .gpkg file" in refusal(with_roads(tmp_path, str(vrt)))
    with closing(sqlite3.connect(file := write_vectors(tmp_path / "b.gpkg"))) as database:
        database.execute("PRAGMA writable_schema = ON")
        sql = f"CREATE VIRTUAL TABLE far USING VirtualOGR('{other}')"
        database.execute("INSERT INTO sqlite_master VALUES ('table', 'far', 'far', 0, ?)", [sql])
        database.commit()
    assert 'table "far" refers to other data' in refusal(with_roads(tmp_path, file))
