"""Tells the files of surveys from rasters. It imports nothing heavy."""

import re
import sqlite3
from contextlib import closing, suppress

from cook.sources.archives import Member

CLOUDS = (".las", ".laz")
LANDXML = (".xml", ".landxml")
VECTORS = (".shp", ".geojson", ".fgb", ".kml", ".kmz", ".dxf")
TABLES = (".xyz", ".csv", ".tsv", ".txt")

_HEAD = 1 << 13


def is_survey(member: Member) -> bool:
    """Whether it is a point cloud, LandXML or a file of vectors. A table may be a grid, so it is not."""
    if member.suffix in (*CLOUDS, *VECTORS):
        return True
    if member.suffix not in (*LANDXML, ".json", ".gpkg"):
        return False
    with member.open() as file:
        head = file.read(_HEAD).replace(b"\0", b"")
    if member.suffix == ".gpkg":
        return not member.names and _has_only_features(member)
    return bool(re.search(rb'<(\w+:)?LandXML[\s>]|"type"\s*:\s*"Feature(Collection)?"', head))


def _has_only_features(member: Member) -> bool:
    address = f"{member.path.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        kinds = {kind for (kind,) in database.execute("SELECT data_type FROM gpkg_contents")}
        return kinds - {"attributes"} == {"features"}
    return False
