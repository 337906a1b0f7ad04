"""The surfaces of a LandXML file, or of one in a dialect such as InfraModel."""

from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError
from formats.text import check_size, decode_any_text, show

Floats = NDArray[np.float64]

_US_FOOT = 1200 / 3937
_METRES = {
    "millimeter": 0.001, "centimeter": 0.01, "meter": 1.0, "kilometer": 1000.0,
    "inch": 0.0254, "foot": 0.3048, "feet": 0.3048, "ussurveyfoot": _US_FOOT, "mile": 1609.344,
}  # fmt: skip


class Surface(NamedTuple):
    """Positions are rows of easting, northing and height, in the file's units."""

    name: str
    faces: Floats  # [face, corner, 3]: the visible ones.
    numbers: list[int]  # Of each of those in the file, counted from 1.
    lines: list[Floats]  # If it has no faces: its breaklines and contours...
    points: Floats  # ...and its points.
    unit: float  # Metres in a unit of easting and northing.
    height_unit: float
    crs: list[str]  # The ways in which the file names it, the surest first.


def decode(data: bytes, name: str | None) -> Surface:
    """The surface called `name`, which may be None if there is only one."""
    check_size(len(data))
    try:
        root = ElementTree.fromstring(decode_any_text(data).lstrip())
    except ElementTree.ParseError as error:
        raise FormatError(f"is not well-formed XML, and may be cut short: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    surface = _choose(root.findall("Surfaces/Surface"), name)
    given = surface.findall("Definition/Pnts/P")
    points = _positions([point.text or "" for point in given], "a point")
    faces, numbers = _faces(surface, [point.get("id", "").strip() for point in given])
    lines: list[Floats] = []
    if not numbers:
        lines = [line for line in _lines(surface) if len(line)]
        points = np.vstack([points, *map(_list, surface.iterfind("SourceData/DataPoints/PntList3D"))])
    system = root.find("CoordinateSystem")
    return Surface(
        surface.get("name", ""), points[faces], numbers, lines, points, *_units(root), _crs_names(system)
    )


def _choose(surfaces: list[Element], name: str | None) -> Element:
    if not surfaces:
        raise FormatError("has no <Surface>; export it again with its surfaces")
    chosen = [surface for surface in surfaces if name in (None, surface.get("name"))]
    if len(chosen) == 1:
        return chosen[0]
    if name and chosen:
        raise FormatError(f"has {len(chosen)} surfaces called {show(name)}; rename all but one")
    names = ", ".join(f'"{surface.get("name", "")}"' for surface in surfaces)
    cause = f"has no surface {show(name)}" if name else "has several surfaces"
    raise FormatError(f"{cause}; set `surface` in [[source]] (--set source.surface=NAME) to one of {names}")


def _faces(surface: Element, ids: list[str]) -> tuple[NDArray[np.int64], list[int]]:
    """The visible triangles, as indices of points, and their numbers. A grid's faces have four corners."""
    index = {name: k for k, name in enumerate(ids)}
    if len(index) < len(ids):
        repeated = next(name for k, name in enumerate(ids) if index[name] != k)
        raise FormatError(f"has two points with the id {show(repeated)}")
    triangles, numbers, faces = [], [], surface.findall("Definition/Faces/F")
    for number, face in enumerate(faces, 1):
        if face.get("i", "").strip() in ("1", "true"):
            continue
        try:
            corners = [index[name] for name in (face.text or "").split()]
        except KeyError as error:
            raise FormatError(f"face {number} has the corner {error}, and no point has that id") from None
        if len(corners) not in (3, 4):
            raise FormatError(f"face {number} has {len(corners)} corners; expected 3 or 4")
        for k in range(2, len(corners)):
            triangles.append((corners[0], corners[k - 1], corners[k]))
            numbers.append(number)
    if faces and not numbers:
        raise FormatError("all its faces are invisible")
    return np.array(triangles, np.int64).reshape(-1, 3), numbers


def _lines(surface: Element) -> list[Floats]:
    lines = [_list(each) for each in surface.iterfind("SourceData/Breaklines/Breakline/PntList3D")]
    for contour in surface.iterfind("SourceData/Contours/Contour"):
        words = contour.findtext("PntList2D", "").split()
        rows = [" ".join([*words[k : k + 2], contour.get("elev", "")]) for k in range(0, len(words), 2)]
        lines.append(_positions(rows, "a contour"))
    return lines


def _list(element: Element) -> Floats:
    words = (element.text or "").split()
    return _positions([" ".join(words[k : k + 3]) for k in range(0, len(words), 3)], "a <PntList3D>")


def _positions(texts: list[str], what: str) -> Floats:
    rows = []
    for text in texts:
        try:
            north, east, height = map(float, text.split())
        except ValueError:
            raise FormatError(
                f"expected a northing, an easting and a height in {what}, found {show(text)}"
            ) from None
        rows.append((east, north, height))
    return np.array(rows).reshape(-1, 3)


def _units(root: Element) -> tuple[float, float]:
    """Heights are in the linear unit unless the file says otherwise."""
    units = root.find("Units/*")
    if units is None or not (linear := units.get("linearUnit")):
        raise FormatError('states no units; add <Units><Metric linearUnit="meter"/></Units>, or its own')
    height = units.get("elevationUnit", linear)
    for name in (linear, height):
        if name.lower() not in _METRES:
            raise FormatError(f"has the unit {show(name)}; expected meter, foot or USSurveyFoot")
    unit = _METRES[linear.lower()]
    is_any_foot = height == "feet" and unit == _US_FOOT  # The schema has no word for heights in survey feet.
    return unit, unit if is_any_foot else _METRES[height.lower()]


def _crs_names(system: Element | None) -> list[str]:
    if system is None:
        return []
    code = system.get("epsgCode", "").strip().upper().removeprefix("EPSG:")
    names = [f"EPSG:{code}" if code.strip("0") else "", system.get("ogcWktCode", "")]
    return list(filter(None, names))
