"""Reads each kind of survey file, as it is stored: its points, lines or faces, its CRS and its units."""

import importlib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError, reading
from cook.sources.archives import Member
from cook.sources.crs import describe
from cook.sources.scaling import unit_named
from cook.sources.settings import NOISE_CLASSES, SourceGroup, setting
from cook.sources.surveys.faces import Faces
from cook.sources.surveys.kinds import CLOUDS, LANDXML
from cook.sources.surveys.linework import Shape
from cook.sources.vectors import read_features, select_features
from cook.workspace import Workspace
from formats import landxml, xyz
from formats.errors import FormatError
from formats.geojson import Feature
from formats.text import MAX_BYTES, show

GROUND_CLASSES = (2, 9)  # Ground and water.

_CHUNK = 1 << 21  # Points that are decoded at once.
_HEIGHT_NAMES = ("elev", "elevation", "height", "z", "contour", "level", "alt", "altitude", "ele", "hoehe")
_USER_DEFINED = 32767  # This and the next are of GeoTIFF's keys.
_PROJECTED, _VERTICAL, _VERTICAL_UNIT = 3072, 4096, 4099
_GEOTIFF_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_DXF_FEET = {2: 0.3048, 21: 1200 / 3937}  # Its other units are often a template's, and not the drawing's.


@dataclass
class SurveyFile:
    """It has `chunks`, `faces` or `shapes`."""

    name: str
    crs: str | None = None
    unit: float | None = None  # Metres in a unit of x and y, if it says so apart from its CRS.
    height_unit: float | None = None  # Likewise; negative for depths.
    chunks: Callable[[], Iterator[Floats]] | None = None  # See `Cloud`.
    faces: Faces | None = None
    shapes: list[Shape] = field(default_factory=list)
    in_degrees: bool = False  # Whether its format or its header says so, with no CRS.
    applied: tuple[str, ...] = ()  # The settings that are for its kind alone.


def read_survey_file(member: Member, group: SourceGroup, workspace: Workspace) -> SurveyFile:
    workspace.inputs.hash(member.path)
    if member.suffix in CLOUDS:
        return _open_las(member, group)
    if member.suffix in LANDXML:
        return _read_landxml(member, group)
    if member.names or member.path.suffix.lower() == ".gz":
        raise InputError(f"{member.name}: is not read in an archive; unpack it")
    if member.suffix == ".dxf":
        return _read_dxf(member.path, group, workspace)
    features = read_features(member.path, workspace.inputs, group.file_layer, group.where)
    file = SurveyFile(member.name, applied=("file_layer", "where", "height_property"))
    file.shapes = _shapes(member.name, features, group, workspace)
    file.crs = features[0].crs
    if not file.crs and member.suffix not in (".shp", ".gpkg", ".fgb"):
        points = np.vstack([shape.points[:, :2] for shape in file.shapes])  # By the standards, in degrees.
        file.in_degrees = (
            looks_like_degrees(points) if group.crs else bool((np.abs(points) <= (360, 90)).all())
        )
    return file


def looks_like_degrees(points: Floats) -> bool:
    """Whether rows of x and y could be degrees, and are too close together to be metres."""
    return bool((np.abs(points) <= (360, 90)).all() and np.ptp(points, axis=0).max() < 1)


def _extra(module: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise FormatError(
            f"reading {what} needs the extra `points`; run: pip install ezdxf laspy lazrs"
        ) from None


@contextmanager
def _las_reader(member: Member) -> Iterator[Any]:
    with member.open() as file:
        laspy, lazrs = _extra("laspy", "point clouds"), _extra("lazrs", "point clouds")
        fields = (
            laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()
        )
        try:
            yield laspy.open(
                file, closefd=False, laz_backend=laspy.LazBackend.Lazrs, decompression_selection=fields
            )
        except FormatError:
            raise
        except (laspy.LaspyException, lazrs.LazrsError, ValueError) as error:
            raise FormatError(f"is not a whole LAS or LAZ file, and may be cut short: {error}") from None


def _open_las(member: Member, group: SourceGroup) -> SurveyFile:
    with _las_reader(member) as reader:
        header = reader.header
    keys = {key.id: key.value_offset for vlr in header.vlrs.get("GeoKeyDirectoryVlr") for key in vlr.geo_keys}
    records = [*header.vlrs, *(header.evlrs or ())]
    crs = next((vlr.string for vlr in records if type(vlr).__name__ == "WktCoordinateSystemVlr"), None)
    if not (crs and describe(crs)):
        stated = None if keys.get(_PROJECTED) == _USER_DEFINED else _las_crs(header)
        crs = stated and stated.to_wkt()
        if stated and describe(compound := f"EPSG:{stated.to_epsg()}+{keys.get(_VERTICAL)}"):
            crs = compound
    chunks = partial(_las_chunks, member, group.classes or GROUND_CLASSES)
    height_unit = _GEOTIFF_UNITS.get(keys.get(_VERTICAL_UNIT, 0))
    return SurveyFile(member.name, crs, None, height_unit, chunks, applied=("classes",))


def _las_crs(header: Any) -> Any:
    with suppress(RuntimeError):  # pyproj does not know it.
        return header.parse_crs(prefer_wkt=False)
    return None


def _las_chunks(member: Member, classes: tuple[int, ...]) -> Iterator[Floats]:
    is_wanted, counts, read = np.isin(np.arange(256), classes), np.zeros(256, np.int64), 0
    with _las_reader(member) as reader:
        for points in reader.chunk_iterator(_CHUNK):
            kinds, is_kept = np.asarray(points.classification), np.asarray(points.withheld) == 0
            counts += np.bincount(kinds[is_kept], minlength=256)
            read += len(points)
            chosen = is_wanted[kinds] & is_kept
            yield np.array([np.asarray(axis)[chosen] for axis in (points.x, points.y, points.z)]).T
        if read < reader.header.point_count:
            raise FormatError(f"is cut short: it has {read:,} of its {reader.header.point_count:,} points")
        counts[list(NOISE_CLASSES)] = 0
        if not counts[is_wanted].any():
            wanted = (
                "ground or water (class 2 or 9)" if classes == GROUND_CLASSES else f"class {list(classes)}"
            )
            found = np.flatnonzero(counts).tolist()
            advice = f"classify it, choose with {setting('classes', str(found))}, or " if found else ""
            raise FormatError(f"has no point of {wanted}; {advice}leave it out with `exclude`")


def open_table(member: Member, group: SourceGroup) -> SurveyFile:
    with member.open() as file:
        columns = xyz.describe(file.read(xyz.HEAD_BYTES), group.variable)
    unit = unit_named(columns.unit or "")
    return SurveyFile(
        member.name,
        in_degrees=columns.in_degrees and not group.crs,
        height_unit=-(unit or 1) if columns.depths else unit,
        chunks=partial(_table_chunks, member, group.variable, group.nodata or ()),
        applied=("variable", "nodata"),
    )


def _table_chunks(member: Member, column: str | None, nodata: tuple[float, ...]) -> Iterator[Floats]:
    with member.open() as file:
        points = xyz.points(file.read(xyz.MAX_BYTES + 1), column)
    yield points[np.isfinite(points[:, 2]) & ~np.isin(points[:, 2], (*nodata, *xyz.NO_DATA))]


def _read_landxml(member: Member, group: SourceGroup) -> SurveyFile:
    with member.open() as stream:
        surface = landxml.decode(stream.read(MAX_BYTES + 1), group.surface)
    crs = next(filter(describe, surface.crs), None)
    file = SurveyFile(member.name, crs, surface.unit, surface.height_unit, applied=("surface",))
    if surface.numbers:
        file.faces = Faces(surface.faces, lambda face: f"face {surface.numbers[face]}")
    else:
        file.shapes = [Shape(f"{member.name}: line {k}", line) for k, line in enumerate(surface.lines, 1)]
        file.shapes += [Shape(member.name, point) for point in surface.points[:, None]]
    return file


def _read_dxf(path: Path, group: SourceGroup, workspace: Workspace) -> SurveyFile:
    with reading(path):
        ezdxf = _extra("ezdxf", "DXF")
        from formats import dxf

        try:
            drawing = dxf.read(path)
        except (ezdxf.DXFError, ValueError, StopIteration) as error:
            raise FormatError(f"is not a whole DXF file, and may be cut short: {error}") from None
        features, layers = drawing.features, sorted({one.properties["Layer"] for one in drawing.features})
        if group.file_layer is not None:
            if group.file_layer not in layers:
                raise FormatError(
                    f"has no layer {show(group.file_layer)}; its layers are {', '.join(layers)}"
                )
            features = [one for one in features if one.properties["Layer"] == group.file_layer]
        if group.where:
            features = select_features(features, group.where)
    unit = _DXF_FEET.get(drawing.units)
    file = SurveyFile(str(path), None, unit, unit, applied=("file_layer", "where"))
    if faces := [(one.label, rings[0][:3]) for one in features for rings in one.polygons]:
        file.faces = Faces(np.array([corners for _, corners in faces]), lambda face: faces[face][0])
        if others := sum(not one.polygons for one in features):
            workspace.note(
                f"{path}: its 3D faces are the ground, so {others:,} lines and points are not used"
            )
        return file
    # Frames, labels and the plan's other lines are drawn at a height of 0, on layers of their own.
    raised = {one.properties["Layer"] for one in features if any(part[:, 2].any() for part in _parts(one))}
    if (
        raised
        and (flat := sorted({one.properties["Layer"] for one in features} - raised))
        and not group.where
    ):
        workspace.note(f"{path}: the layers {', '.join(flat)} are all at a height of 0, and are left out")
        features = [one for one in features if one.properties["Layer"] in raised]
    file.shapes = _shapes(str(path), features, group.model_copy(update={"height_property": None}), workspace)
    return file


def _parts(feature: Feature) -> list[Floats]:
    return [*feature.lines, *(ring for rings in feature.polygons for ring in rings), *feature.points]


def _shapes(name: str, features: list[Feature], group: SourceGroup, workspace: Workspace) -> list[Shape]:
    """Heights come from `height_property`, else from the geometry, else from a property with a usual name."""
    parts = [(feature, part) for feature in features for part in _parts(feature)]
    if not parts:
        raise InputError(f"{name}: has no line, point or face")
    names = list(Counter(key for feature in features for key in feature.properties))
    is_3d = any(part[:, 2:].any() for _, part in parts)
    key = group.height_property
    if key is None and not all(part.shape[1] == 3 and is_3d for _, part in parts):
        usual = [one for one in names if one.lower() in _HEIGHT_NAMES]
        if key := usual[0] if len(usual) == 1 else None:
            workspace.note(f"{name}: heights are taken from the property {key}")
    if (key and key not in names) or not (key or is_3d):
        cause = f"has no property {show(key)}" if key else "its geometry has no heights"
        advice = f"; name one of {', '.join(names)} with {setting('height_property', show('NAME'))}"
        raise InputError(f"{name}: {cause}{advice if names else ', and it has no properties'}")
    shapes = []
    for feature, part in parts:
        label = f"{name}: {feature.label}"
        has_own = is_3d and part.shape[1] == 3
        if not has_own or (group.height_property and feature.properties.get(key or "") is not None):
            part = np.column_stack([part[:, :2], np.full(len(part), _height(feature, key, label))])
        shapes.append(Shape(label, part))
    return shapes


def _height(feature: Feature, key: str | None, label: str) -> float:
    value = feature.properties.get(key or "")
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(height := float(value)) and not isinstance(value, bool):  # type: ignore[arg-type]
            return height
    cause = f"expected a number as its {key}, found {show(value)}" if key else "has no heights"
    raise InputError(f"{label}: {cause}; correct it, or leave it out with `where`")
