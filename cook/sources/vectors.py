"""Reads files of lines and polygons: GeoJSON, GPX, KML and KMZ, and through pyogrio three binary formats.

pyogrio has a GDAL of its own, which cannot be limited to local drivers. So it is given only a private copy of
a file whose first bytes prove a GeoPackage, a shapefile or FlatGeobuf, and never a user's path or SQL.
"""

import glob
import json
import re
import shutil
import sqlite3
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from cook.errors import InputError, reading
from cook.inputs import Inputs
from cook.sources.archives import packed
from cook.sources.offline import any_case
from formats import geojson, gpx_kml
from formats.errors import FormatError
from formats.geojson import Feature
from formats.text import MAX_BYTES, check_size, parse_json, show

_SIGNATURES = {b"SQLite format 3\0": ".gpkg", b"\0\0\x27\x0a": ".shp", b"fgb\x03fgb": ".fgb"}
_SIDE_FILES = {".shp": (".shx", ".dbf", ".prj", ".cpg"), ".gpkg": (".gpkg-wal",), ".fgb": ()}
_GDAL_OPTIONS = {
    "SHAPE_RESTORE_SHX": "YES",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://none",
    "GDAL_HTTPS_PROXY": "offline://none",
}
_NOT_READ = "is not in a format of lines and polygons that is read here; convert it: ogr2ogr lines.gpkg FILE"
_OSM_TAGS = ("other_tags", "all_tags", "tags")
_HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"\s*=>\s*"((?:[^"\\]|\\.)*)"')
_GDAL_LOCK = threading.Lock()  # Its options belong to the whole process.


def read_features(path: Path, inputs: Inputs, layer: str | None, where: str | None) -> list[Feature]:
    """Return the features of a file, or of one layer in it, that pass the SQL condition `where`."""
    with reading(path):
        check_size(path.stat().st_size)
        with path.open("rb") as file:
            head = file.read(1024)
        if head.startswith(b"\0\0\x27\x0a") and 2 * int.from_bytes(head[24:28]) > path.stat().st_size:
            raise FormatError(
                "is shorter than its header says; it is damaged or cut short"
            )  # GDAL would not say.
        if suffix := next((suffix for start, suffix in _SIGNATURES.items() if head.startswith(start)), None):
            with _private_copy(path, suffix, inputs) as copy:
                features = _read_with_gdal(copy, layer)
        elif head.startswith(b"PK\x03\x04"):
            inputs.hash(path)
            features = _read_xml(_unpack_kmz(path), layer)
        elif path.suffix.lower() in (".shx", ".dbf", ".prj"):
            raise FormatError(f"is a side file of a shapefile; name {path.stem}.shp")
        elif path.suffix.lower() in _SIDE_FILES:
            raise FormatError(f"does not start as a {path.suffix} file does; save it again as one")
        elif _first_sign(head) == b"<":
            features = _read_xml(inputs.read(path), layer)
        elif _first_sign(head) not in (b"{", b"") and not path.suffix.lower().endswith("json"):
            raise FormatError(_NOT_READ)
        elif layer is not None:
            raise FormatError("is GeoJSON, which has no layers; remove `file_layer`")
        else:
            features = geojson.decode(inputs.read(path))
        for feature in features:
            _spread_osm_tags(feature.properties)
        return select_features(features, where) if where else features


def _first_sign(head: bytes) -> bytes:
    """The first character of a text in UTF-8 or UTF-16, after any byte order mark and white space."""
    return head.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")[:1]


def _unpack_kmz(path: Path) -> bytes:
    every = packed(path) if path.suffix.lower() == ".kmz" else []
    if not (documents := [member for member in every if member.suffix == ".kml"]):
        raise FormatError("is a zip archive; unpack it, and name the file of lines or polygons in it")
    main = min(documents, key=lambda member: (member.inside.count("/"), member.inside.lower() != "doc.kml"))
    with main.open() as file:
        data = file.read(MAX_BYTES + 1)
        check_size(len(data))
    return data


def _read_xml(data: bytes, layer: str | None) -> list[Feature]:
    """All the layers of a GPX or KML file, unless one is chosen."""
    if (layers := gpx_kml.decode(data)) is None:
        raise FormatError(_NOT_READ)
    if not layers:
        raise FormatError("holds no track or placemark of its own, and links to other files are not followed")
    if layer is not None and layer not in layers:
        raise FormatError(
            f"has no layer {show(layer)}; set `file_layer` to one of {', '.join(map(show, layers))}"
        )
    entries = [entry for name, some in layers.items() if layer in (None, name) for entry in some]
    return geojson.features_of(entries, None)


def _spread_osm_tags(properties: dict[str, Any]) -> None:
    """Add the tags that OSM's converters pack into one property: an object, its JSON, or hstore text."""
    for tags in [value for key, value in properties.items() if key.lower() in _OSM_TAGS]:
        if isinstance(tags, str) and tags.startswith("{"):
            with suppress(FormatError):  # It may be the user's own text.
                tags = parse_json(tags.encode(errors="replace"))
        elif isinstance(tags, str):
            tags = {key: re.sub(r"\\(.)", r"\1", value) for key, value in _HSTORE_PAIR.findall(tags)}
        if isinstance(tags, dict):
            properties |= {key: value for key, value in tags.items() if properties.get(key) in (None, "")}


@contextmanager
def _private_copy(path: Path, suffix: str, inputs: Inputs) -> Iterator[Path]:
    """Copy a file and its side files, which become build inputs, to a temporary folder."""
    parts = {suffix: path}
    for side in _SIDE_FILES[suffix]:
        for found in inputs.glob(path.parent, glob.escape(path.stem) + any_case(side)):
            parts[side] = found
    with tempfile.TemporaryDirectory(prefix="cook-") as folder:
        for part_suffix, part in parts.items():
            inputs.hash(part)
            shutil.copyfile(part, Path(folder, path.stem).with_name("features" + part_suffix))
        yield Path(folder, "features" + suffix)


def _read_with_gdal(copy: Path, layer: str | None) -> list[Feature]:
    if copy.suffix == ".gpkg":
        _check_geopackage(copy)
    with _offline_pyogrio(copy) as pyogrio:
        names = [name for name, geometry in pyogrio.list_layers(copy) if geometry]
        if copy.suffix != ".gpkg":  # It has one layer, whatever that is called.
            layer = None
        elif not names:
            raise FormatError("has no layer of lines or polygons")
        elif (layer := layer or (names[0] if len(names) == 1 else None)) not in names:
            cause = f"has no layer {show(layer)}" if layer else "has several layers"
            raise FormatError(f"{cause}; set `file_layer` to one of {', '.join(map(show, names))}")
        meta, _, shapes, columns = pyogrio.raw.read(copy, layer=layer, datetime_as_string=True)
    values = [[_plain(value) for value in column.tolist()] for column in columns]
    rows = zip(*values, strict=True) if values else [()] * len(shapes)
    geometries = shapely.from_wkb(shapes, on_invalid="fix")
    if shapely.get_num_coordinates(geometries).sum() > geojson.MAX_VERTICES:
        raise FormatError(
            f"has more than the limit of {geojson.MAX_VERTICES:,} vertices; split or simplify it"
        )
    entries = [
        {
            "type": "Feature",
            "properties": dict(zip(meta["fields"], row, strict=True)),
            "geometry": text and json.loads(text),
        }
        for row, text in zip(rows, shapely.to_geojson(geometries), strict=True)
    ]
    return geojson.features_of(entries, meta["crs"])


@contextmanager
def _offline_pyogrio(copy: Path) -> Iterator[Any]:
    try:
        import pyogrio.raw
    except ImportError:
        raise FormatError(
            f"reading {copy.suffix} files needs the extra `vectors`; "
            "convert the file to GeoJSON, or run: pip install pyogrio"
        ) from None
    with _GDAL_LOCK, warnings.catch_warnings(action="ignore"):
        before = {key: pyogrio.get_gdal_config_option(key) for key in _GDAL_OPTIONS}
        pyogrio.set_gdal_config_options(_GDAL_OPTIONS)
        try:
            yield pyogrio
        except (RuntimeError, UnicodeError) as error:  # pyogrio's own errors are RuntimeErrors.
            cause = str(error).replace(str(copy), "it")
            raise FormatError(f"cannot be read, and may be damaged or cut short: {cause}") from None
        finally:
            pyogrio.set_gdal_config_options(before)


def _check_geopackage(copy: Path) -> None:
    """Refuse other SQLite files, and virtual tables other than a spatial index: they can name other data."""
    try:
        with closing(sqlite3.connect(copy)) as database:
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'gpkg_contents'").fetchone():
                raise FormatError(f"is SQLite but not a GeoPackage, so it {_NOT_READ}")
            virtual = database.execute(
                "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
            )
            for name, sql in virtual.fetchall():
                if "virtual" in sql.lower().replace(
                    "virtual", "", 1
                ):  # VirtualOGR, VirtualShape and the like.
                    raise FormatError(
                        f"its table {show(name)} refers to other data, and nothing is ever fetched"
                    )
    except sqlite3.Error as error:
        raise FormatError(f"is a damaged database: {error}") from None


def _plain(value: Any) -> Any:
    """Return a field's value as JSON would give it. pyogrio gives NaN for a null number."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return None if value != value or isinstance(value, bytes) else value


def select_features(features: list[Feature], where: str) -> list[Feature]:
    """Evaluate `where` on the features' properties with SQLite, so that it is the same in every format."""
    rows = [{key.lower(): value for key, value in feature.properties.items()} for feature in features]
    keys = sorted(
        {key for row in rows for key in row if (key.isprintable() and key.isascii()) or key.isalnum()}
    )
    keys = [key for key in keys if key in where.lower()]
    columns = ", ".join(['"#"', *('"' + key.replace('"', '""') + '" NUMERIC' for key in keys)])
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE features ({columns})")
            database.executemany(
                f"INSERT INTO features VALUES (?{', ?' * len(keys)})",
                ([number, *(_sql_value(row.get(key)) for key in keys)] for number, row in enumerate(rows)),
            )
            database.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_RECURSIVE))
            chosen = [number for (number,) in database.execute(f'SELECT "#" FROM features WHERE ({where})')]
    except sqlite3.Error as error:
        raise InputError(f"where: {error}; expected SQL such as highway = 'primary' AND lanes > 1") from None
    if not chosen:
        raise FormatError(f"none of its {len(features):,} features passes `where`")
    return [features[number] for number in chosen]


def _sql_value(value: object) -> object:
    too_long = isinstance(value, int) and value.bit_length() > 63
    return json.dumps(value) if too_long or isinstance(value, dict | list) else value
