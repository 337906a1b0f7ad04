import json

import pytest

from formats import geojson
from formats.errors import FormatError

SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]


def shape(kind, coordinates):
    return {"type": kind, "coordinates": coordinates}


def read(*geometries, **members):
    features = [{"type": "Feature", "properties": {"name": "Rue"}, "geometry": one} for one in geometries]
    return geojson.decode(json.dumps({"type": "FeatureCollection", "features": features, **members}).encode())


def test_collections_are_flattened_and_heights_kept():
    members = [
        shape("MultiLineString", [[[0, 1], [2, 3]], [], [[0, 1, 5], [2, 3, 6]]]),
        shape("MultiPolygon", [[SQUARE, [[1, 1], [2, 1], [2, 2]]]]),
        shape("Point", [7, 8]),
    ]
    feature, empty = read({"type": "GeometryCollection", "geometries": members}, None)
    assert [line.tolist() for line in feature.lines] == [[[0, 1], [2, 3]], [[0, 1, 5], [2, 3, 6]]]
    assert [ring.tolist() for ring in feature.polygons[0]] == [SQUARE, [[1, 1], [2, 1], [2, 2], [1, 1]]]
    assert feature.points[0].tolist() == [[7, 8]]
    assert (empty.label, empty.properties, empty.lines) == ('feature 2 ("Rue")', {"name": "Rue"}, [])


def test_a_bare_geometry_is_one_feature():
    (feature,) = geojson.decode(json.dumps(shape("Polygon", [SQUARE])).encode())
    assert (feature.label, feature.polygons[0][0].tolist()) == ("feature 1", SQUARE)


def test_measures_and_null_heights_are_dropped():
    lines = shape("MultiLineString", [[[0, 1, 2, 9], [3, 4, 5, 9]], [[0, 1, None], [3, 4]]])
    assert [line.tolist() for line in read(lines)[0].lines] == [[[0, 1, 2], [3, 4, 5]], [[0, 1], [3, 4]]]


def test_the_files_own_crs_is_reported():
    assert read(None, crs={"type": "name", "properties": {"name": "EPSG:2056"}})[0].crs == "EPSG:2056"


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (shape("Circle", []), "type: expected a GeoJSON type"),
        (shape("LineString", None), "coordinates: expected a list"),
        (shape("LineString", [[0, 0]]), "coordinates: expected at least 2 positions"),
        (shape("LineString", [[0, 0], ["1", 2]]), r"coordinates\[1\]: expected two or three numbers"),
        (shape("LineString", [[0, 0], [1e300, 2]]), r"coordinates\[1\]: expected two or three numbers"),
        (shape("LineString", [[0, 0], [1, 2, 3]]), r"coordinates\[1\]: some positions have a height"),
        (shape("Polygon", SQUARE), r"coordinates\[0\]: expected at least 3 positions"),
        (shape("Polygon", [[[0, 0], [1, 1], [0, 0]]]), r"coordinates\[0\]: a ring needs three corners"),
    ],
)
def test_every_bad_feature_is_named(geometry, message):
    with pytest.raises(FormatError, match=rf'(?s)feature 1 \("Rue"\): {message}.*feature 3'):
        read(geometry, None, geometry)


def test_vertices_are_limited(monkeypatch):
    monkeypatch.setattr(geojson, "MAX_VERTICES", 9)
    with pytest.raises(FormatError, match="limit of 9 vertices"):
        read(shape("LineString", SQUARE), shape("LineString", SQUARE))


@pytest.mark.parametrize("indent", [None, 1])
def test_too_many_vertices_are_refused_before_they_are_parsed(indent, monkeypatch):
    rings = [[[-x, y] for x, y in SQUARE], SQUARE]
    text = json.dumps({**shape("MultiPolygon", [rings, []]), "bbox": [-4, 0, 4, 4]}, indent=indent).encode()
    monkeypatch.setattr(geojson, "MAX_VERTICES", 10)
    assert len(geojson.decode(text)[0].polygons) == 1
    monkeypatch.setattr(geojson, "MAX_VERTICES", 9)
    with pytest.raises(FormatError, match="limit of 9 vertices"):
        geojson.decode(text[:-1])
