"""The points, lines and 3D faces of a DXF drawing, through ezdxf. Text, hatches and blocks are not ground."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ezdxf.filemanagement
import ezdxf.path
import numpy as np
from ezdxf.render.mesh import MeshBuilder

from formats.errors import FormatError
from formats.geojson import MAX_VERTICES, Feature, Positions
from formats.text import check_size

_CURVES = ("LINE", "LWPOLYLINE", "POLYLINE", "SPLINE", "ARC", "CIRCLE", "ELLIPSE")
_SAG = 0.01  # Drawing units by which a chord may leave its curve.


class Drawing(NamedTuple):
    features: list[Feature]  # Each has the property `Layer`. Its polygons are triangles.
    units: int  # Its $INSUNITS.


def read(path: Path) -> Drawing:
    check_size(path.stat().st_size)
    document = ezdxf.filemanagement.readfile(path)
    features, vertices = [], 0
    for entity in document.modelspace():
        kind, layer = entity.dxftype(), entity.dxf.get("layer", "0")
        feature = Feature(f"{kind} {entity.dxf.handle} on layer {layer}", {"Layer": layer})
        if faces := list(_faces(entity)):
            feature.polygons = [[face[[0, k - 1, k, 0]]] for face in faces for k in range(2, len(face))]
        elif kind == "POINT":
            feature.points = [_positions([entity.dxf.location])]
        elif kind in _CURVES and len(line := _positions(ezdxf.path.make_path(entity).flattening(_SAG))) > 1:
            feature.lines = [line]
        else:
            continue
        features.append(feature)
        vertices += 3 * len(feature.polygons) + sum(map(len, feature.lines + feature.points))
        if vertices > MAX_VERTICES:
            raise FormatError(f"has more than the limit of {MAX_VERTICES:,} vertices; split or simplify it")
    return Drawing(features, document.units)


def _faces(entity: Any) -> Iterator[Positions]:
    kind = entity.dxftype()
    if kind == "3DFACE":
        yield _positions(entity.wcs_vertices())
    elif kind == "MESH":
        yield from map(_positions, MeshBuilder.from_mesh(entity).faces_as_vertices())
    elif kind == "POLYLINE" and (entity.is_poly_face_mesh or entity.is_polygon_mesh):
        yield from map(_positions, MeshBuilder.from_polyface(entity).faces_as_vertices())


def _positions(vectors: Any) -> Positions:
    return np.array([vector.xyz for vector in vectors]).reshape(-1, 3)
