"""GeoJSON, as far as terrain needs it: the lines and polygons of each feature."""

import contextlib
import re
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError
from formats.text import abridged, as_list, as_object, expected, is_number, parse_json, show

Positions = NDArray[np.float64]  # [n, 2], or [n, 3] where they have heights.

MAX_VERTICES = 10_000_000  # In one file.
MAX_COORDINATE = 1e12

_COORDINATES = re.compile(rb'"coordinates"\s*:([^"}]*)')
_NUMBERS_TO_ZEROS = bytes.maketrans(b"-123456789", b"0" * 10)


@dataclass(eq=False)
class Feature:
    """Multi-geometries and collections are flattened. A feature may have no geometry at all."""

    label: str  # For errors: `feature 3 ("Main Street")`, counting from 1.
    properties: dict[str, Any]
    lines: list[Positions] = field(default_factory=list)  # Two positions or more, which may repeat.
    polygons: list[list[Positions]] = field(default_factory=list)  # Closed rings, the outer one first.
    points: list[Positions] = field(default_factory=list)  # One position each.
    crs: str | None = None  # The file's own. Of GeoJSON files, only older ones name a CRS.


def decode(data: bytes) -> list[Feature]:
    """Read a FeatureCollection, a Feature or a bare geometry. An error lists the bad features."""
    if data.count(b"[") > MAX_VERTICES:  # Parsing so many would take gigabytes, so count them first.
        check_vertex_count(_count_positions(data))
    root = as_object(parse_json(data), "the file")
    entries = as_list(root.get("features"), "features") if root.get("type") == "FeatureCollection" else [root]
    return features_of(entries, _crs(root))


def features_of(entries: list[Any], crs: str | None) -> list[Feature]:
    """Read the parsed members of a FeatureCollection."""
    reader = _FeatureReader(crs)
    features, errors = [], []
    for number, entry in enumerate(entries, 1):
        try:
            features.append(reader.feature(entry, number))
        except FormatError as error:
            if reader.vertices > MAX_VERTICES:
                raise
            errors.append(str(error))
    if errors:
        raise FormatError("\n  ".join(abridged(errors, 10, "bad features")))
    return features


def check_vertex_count(count: int) -> None:
    if count > MAX_VERTICES:
        raise FormatError(f"has more than the limit of {MAX_VERTICES:,} vertices; split or simplify it")


def _count_positions(data: bytes) -> int:
    """The lists that start with a number in the `coordinates` of a UTF-8 text."""
    values = (match[1] for match in _COORDINATES.finditer(data))
    return sum(value.translate(_NUMBERS_TO_ZEROS, b" \t\r\n").count(b"[0") for value in values)


def _crs(root: dict[str, Any]) -> str | None:
    match root.get("crs"):
        case {"properties": {"name": str(name)}} | str(name):
            return name
    return None


class _FeatureReader:
    def __init__(self, crs: str | None) -> None:
        self.crs = crs
        self.vertices = 0

    def feature(self, entry: object, number: int) -> Feature:
        label = f"feature {number}"
        member = as_object(entry, label)
        properties = as_object(member.get("properties") or {}, f"{label}: properties")
        names = (properties.get("name"), member.get("id"), properties.get("id"))
        label += next((f" ({show(name)})" for name in names if name not in (None, "")), "")
        feature = Feature(label, properties, crs=self.crs)
        self._add(feature, member.get("geometry") if member.get("type") == "Feature" else member)
        return feature

    def _add(self, feature: Feature, value: object) -> None:
        if value is None:
            return
        geometry, where = as_object(value, f"{feature.label}: geometry"), f"{feature.label}: coordinates"
        kind = geometry.get("type")
        if kind == "GeometryCollection":
            for member in as_list(geometry.get("geometries"), f"{feature.label}: geometries"):
                self._add(feature, member)
            return
        if not isinstance(kind, str) or kind.removeprefix("Multi") not in ("Point", "LineString", "Polygon"):
            raise expected('a GeoJSON type such as "LineString" or "Polygon"', kind, f"{feature.label}: type")
        coordinates = as_list(geometry.get("coordinates"), where)
        parts = {f"{where}[{i}]": part for i, part in enumerate(coordinates)} if "Multi" in kind else None
        for part_name, part in ({where: coordinates} if parts is None else parts).items():
            if not as_list(part, part_name):
                continue  # The standard allows empty geometries.
            if kind.endswith("Point"):
                feature.points.append(self._positions([part], part_name, 1))
            elif kind.endswith("LineString"):
                feature.lines.append(self._positions(part, part_name, 2))
            else:
                feature.polygons.append(
                    [self._ring(ring, f"{part_name}[{i}]") for i, ring in enumerate(part)]
                )

    def _ring(self, value: object, where: str) -> Positions:
        ring = self._positions(as_list(value, where), where, 3)
        if (ring[0] != ring[-1]).any():
            return np.concatenate([ring, ring[:1]])
        if len(ring) < 4:
            raise FormatError(f"{where}: a ring needs three corners, found two")
        return ring

    def _positions(self, values: list[Any], where: str, least: int) -> Positions:
        self.vertices += len(values)
        check_vertex_count(self.vertices)
        if len(values) < least:
            raise FormatError(f"{where}: expected at least {least} positions, found {len(values)}")
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if set(map(type, chain.from_iterable(values))) <= {float, int}:
                positions = np.array(values, dtype=np.float64)
                if positions.shape[1:] in ((2,), (3,)) and np.abs(positions).max() <= MAX_COORDINATE:
                    return positions
        return _unusual_positions(values, where)


def _unusual_positions(values: list[Any], where: str) -> Positions:
    """Drop measures (a fourth number) and null heights, or say which position is wrong."""
    rows: list[list[float]] = []
    for index, value in enumerate(values):
        row = value[:3] if isinstance(value, list) else []
        row = row[:2] if row[2:] == [None] else row
        if len(row) < 2 or not all(is_number(n) and abs(n) <= MAX_COORDINATE for n in row):
            raise expected(f"two or three numbers within ±{MAX_COORDINATE:g}", value, f"{where}[{index}]")
        if rows and len(row) != len(rows[0]):
            raise FormatError(
                f"{where}[{index}]: some positions have a height and some none; give all or none"
            )
        rows.append(row)
    return np.array(rows, dtype=np.float64)
