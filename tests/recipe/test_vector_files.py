"""Lines and polygons as apps and OSM's converters write them."""

import json
import zipfile

import numpy as np
import pytest

from cook.editing.properties import number_for
from cook.errors import InputError
from cook.inputs import Inputs
from cook.sources.vectors import read_features
from cook.workspace import Workspace
from formats.geojson import Feature
from tests.recipe.support import opened, step, whole, write_dem, write_features

LINE = [[7.5, 43.5], [7.6, 43.4]]
GPX = """<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lon="1" lat="2"/>
<trk><name>Ascent</name><trkseg><trkpt lon="7.5" lat="43.5"><ele>9</ele></trkpt><trkpt lon="7.6" lat="43.4"/>
</trkseg><trkseg/></trk><rte><rtept lon="7.5" lat="43.5"/><rtept lon="7.6" lat="43.4"/></rte></gpx>"""
KML = """<kml xmlns="http://www.opengis.net/kml/2.2" xsi:schemaLocation="undeclared, as gx is"><Document>
<Folder><name>Roads</name><Placemark><ExtendedData><Data name="width"><value>4</value></Data></ExtendedData>
<LineString><coordinates> 7.5,43.5,0
7.6, 43.4, 0 </coordinates></LineString></Placemark></Folder>
<Placemark><gx:Track><altitudeMode>absolute</altitudeMode><gx:coord>7.5 43.5 8</gx:coord>
<gx:coord>7.6 43.4 9</gx:coord></gx:Track></Placemark>
<Placemark><MultiGeometry><Polygon><outerBoundaryIs><LinearRing><coordinates>0,0 1,0 1,1 0,0</coordinates>
</LinearRing></outerBoundaryIs></Polygon></MultiGeometry></Placemark></Document></kml>"""


def features(path, layer=None, where=None):
    return read_features(path, Inputs(), layer, where)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gpx(encoding, tmp_path):
    (path := tmp_path / "t.gpx").write_text(GPX, encoding)
    assert [[line.tolist() for line in each.lines] for each in features(path)] == [[], [LINE], [LINE]]
    assert len(features(path, "routes")) == len(features(path, where="name = 'Ascent'")) == 1


@pytest.mark.parametrize("name", ["t.kml", "t.kmz"])
def test_kml(name, tmp_path):
    (tmp_path / "t.kml").write_text(KML, "utf-8")
    with zipfile.ZipFile(tmp_path / "t.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    road, track, area = features(tmp_path / name)
    assert road.lines[0].tolist() == LINE and track.lines[0][:, 2].tolist() == [8, 9] and area.polygons
    assert [each.properties for each in features(tmp_path / name, "Roads")] == [{"width": "4"}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.dxf", "  0\nSECTION\n", "not in a format.*ogr2ogr"),
        ("t.osm", "<osm/>", "not in a format.*ogr2ogr"),
        ("t.gpx", GPX[:150], "not well-formed XML.*line 2"),
        ("t.gpx", '<?xml version="1.0" encoding="Shift_JIS"?><gpx/>', "encoding.*save it as UTF-8"),
        ("t.kml", "<kml><NetworkLink/></kml>", "links to other files are not followed"),
    ],
)
def test_a_refusal_gives_the_true_cause(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        features(tmp_path / name)


TAGS = {"bridge": "yes", "width": "16'3\"", "highway": "path"}


@pytest.mark.parametrize(
    "packed",
    [{"tags": TAGS}, {"tags": json.dumps(TAGS)}, {"other_tags": '"bridge"=>"yes","width"=>"16\'3\\""'}],
)
def test_packed_osm_tags_are_properties(packed, tmp_path):
    own = {"highway": "primary", "width": None}
    write_features(path := tmp_path / "t.json", ("LineString", LINE, own | packed), ("LineString", LINE))
    [bridge] = features(path, where="bridge = 'yes' AND highway = 'primary'")
    assert number_for(bridge, "width", 0, 99) == pytest.approx(4.953)


@pytest.mark.parametrize(("text", "feet"), [("16'", 16), ("16' 6\"", 16.5), ("16 ft", 16), ("2′6″", 2.5)])
def test_feet_and_inches(text, feet):
    assert number_for(Feature("", {"width": text}), "width", 0, 99) == pytest.approx(0.3048 * feet)


def shaped(folder, ground, tool, kind, heights, **keys):
    """The heights and the warnings that one feature gives on level ground."""
    places = [[7.0005, 45.9995], [7.002, 45.9995], [7.002, 45.998], [7.0005, 45.998]]
    points = [[*place, height] for place, height in zip(places, heights, strict=True)]
    file = write_features(folder / "f.json", (kind, [points] if kind == "Polygon" else points))
    steps = [step(tool, file=file, **keys)]
    recipe = write_dem(folder, np.full((31, 31), float(ground)), "EPSG:4326", 7, 46, 0.0001, steps=steps)
    return whole(opened(recipe, workspace := Workspace())), workspace.warnings


@pytest.mark.parametrize(
    "heights", [(60, 60, 0, 0), (0, 0, 60, 60), (60, 0, 60, 60), (0, 0, 0, 60), (0,) * 4]
)
@pytest.mark.parametrize(
    ("tool", "kind", "keys"),
    [
        ("corridor", "LineString", {"width": 20}),
        ("river", "LineString", {"width": 20, "depth": 0}),
        ("lake", "Polygon", {}),
    ],
)
def test_heights_of_0_far_from_the_ground_are_draped(heights, tool, kind, keys, tmp_path):
    ground, [warning] = shaped(tmp_path, 60, tool, kind, heights, **keys)
    assert abs(ground - 60).max() < 0.01 and "feature 1: has heights of 0" in warning


def test_other_heights_are_kept_and_so_is_0_near_sea_level(tmp_path):
    ground, _ = shaped(tmp_path, 60, "corridor", "LineString", (63, 63, 0, 0), width=20)
    assert ground[5, 10] == pytest.approx(63) and ground[20, 10] == pytest.approx(60)
    ground, warnings = shaped(tmp_path, 3, "corridor", "LineString", (3, 3, 0, 0), width=20)
    assert ground[20, 10] == pytest.approx(0) and not warnings
    assert shaped(tmp_path, -40, "lake", "Polygon", (0,) * 4)[0][10, 10] == 0


def test_too_many_track_points_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("formats.geojson.MAX_VERTICES", 4)
    (path := tmp_path / "t.gpx").write_text(GPX.removesuffix("</gpx>"), "utf-8")
    with pytest.raises(InputError, match="limit of 4 vertices"):
        features(path)
