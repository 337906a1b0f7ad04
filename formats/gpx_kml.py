"""GPX tracks and KML placemarks, as the members of a GeoJSON FeatureCollection. No link is followed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from formats.errors import FormatError
from formats.geojson import check_vertex_count
from formats.text import show

Entry = dict[str, Any]

_GPX_LAYERS = {"trk": "tracks", "rte": "routes", "wpt": "waypoints"}
_POINT_TAGS = (b"<trkpt", b"<rtept", b"<wpt", b"<gx:coord>")


def decode(data: bytes) -> dict[str, list[Entry]] | None:
    """The features of each layer, which in KML is a folder. None if it is XML of another kind."""
    check_vertex_count(sum(map(data.count, _POINT_TAGS)))  # Their elements could take gigabytes.
    root, layers = _parse(data), defaultdict(list)
    if root.tag == "gpx":
        for element in root:
            if element.tag in _GPX_LAYERS:
                layers[_GPX_LAYERS[element.tag]].append(_gpx_feature(element))
    elif root.tag in ("kml", "Document"):
        folders = {child: parent for parent in root.iter() for child in parent.iterfind("Placemark")}
        for placemark in root.iter("Placemark"):
            layers[folders[placemark].findtext("name", "").strip()].append(_kml_feature(placemark))
    else:
        return None
    return layers


def _parse(data: bytes) -> Element:
    """Namespaces are ignored: each version has its own, and many writers leave a prefix undeclared."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.rpartition(":")[2], attributes)
    parser.EndElementHandler, parser.CharacterDataHandler = builder.end, builder.data
    try:
        parser.Parse(data.lstrip(), True)
    except expat.ExpatError as error:
        raise FormatError(f"is not well-formed XML: {error}") from None
    except (ValueError, LookupError) as error:
        raise FormatError(f"its encoding is not read ({error}); save it as UTF-8") from None
    return builder.close()


def _gpx_feature(element: Element) -> Entry:
    """Elevations are dropped: a receiver's are off by tens of metres."""

    def position(point: Element) -> list[float]:
        return _numbers([point.get("lon", ""), point.get("lat", "")])

    if element.tag == "wpt":
        geometry = {"type": "Point", "coordinates": position(element)}
    else:
        parts = [segment.findall("trkpt") for segment in element.iterfind("trkseg")] + [
            element.findall("rtept")
        ]
        lines = [[position(point) for point in part] for part in parts if len(part) > 1]
        geometry = {"type": "MultiLineString", "coordinates": lines}
    properties = {child.tag: child.text for child in element if child.tag in ("name", "desc", "cmt", "type")}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def _kml_feature(placemark: Element) -> Entry:
    properties = {child.tag: child.text for child in placemark if child.tag in ("name", "description")}
    properties |= {data.get("name", ""): data.findtext("value") for data in placemark.iter("Data")}
    properties |= {data.get("name", ""): data.text for data in placemark.iter("SimpleData")}
    geometry = {"type": "GeometryCollection", "geometries": list(_kml_geometries(placemark))}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def _kml_geometries(placemark: Element) -> Iterator[Entry]:
    for shape in placemark.iter():
        if shape.tag not in ("Point", "LineString", "Polygon", "Track"):
            continue
        # In any other mode, an altitude is ignored or counts from the ground.
        size = 3 if shape.findtext("altitudeMode", "").strip() == "absolute" else 2
        if shape.tag == "Track":
            points = [_numbers((coord.text or "").split())[:size] for coord in shape.iterfind("coord")]
            yield {"type": "LineString", "coordinates": points if len(points) > 1 else []}
        elif shape.tag == "Polygon":
            rings = shape.findall("outerBoundaryIs/LinearRing") + shape.findall("innerBoundaryIs/LinearRing")
            yield {"type": "Polygon", "coordinates": [_kml_positions(ring, size) for ring in rings]}
        else:
            kind = "MultiPoint" if shape.tag == "Point" else "LineString"
            yield {"type": kind, "coordinates": _kml_positions(shape, size)}
    for ring in placemark.findall("LinearRing") + placemark.findall(".//MultiGeometry/LinearRing"):
        yield {"type": "LineString", "coordinates": _kml_positions(ring, 2)}


def _kml_positions(shape: Element, size: int) -> list[list[float]]:
    text = ",".join(part.strip() for part in shape.findtext("coordinates", "").split(","))
    return [_numbers(position.split(","))[:size] for position in text.split()]


def _numbers(words: list[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        raise FormatError(f"expected the numbers of a position, found {show(words)}") from None
