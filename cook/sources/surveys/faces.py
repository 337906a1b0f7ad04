"""A surface that comes as triangles."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.grid import GeoTransform
from cook.sources.surveys.outline import Overlap, outer_sides, polygons_within
from cook.sources.surveys.tin import Tin, on_lattice, sides_of, wall_tops


class Faces(NamedTuple):
    corners: Floats  # [face, corner, (x, y, metres of height)]
    label: Callable[[int], str]  # Names a face, within its file.


def twice_areas(x: Floats, y: Floats) -> Floats:
    """Of triangles whose corners are rows of three; negative if they are clockwise."""
    return (x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) - (y[:, 1] - y[:, 0]) * (x[:, 2] - x[:, 0])


def from_faces(name: str, faces: Faces, transform: GeoTransform) -> tuple[Tin, Any]:
    """The surface and its outline. An upright face is a wall, and a repeated face counts once."""
    x, y, heights = faces.corners.reshape(-1, 3).T
    vertices, corners = np.unique(
        np.column_stack([*transform.index(x, y), heights]), axis=0, return_inverse=True
    )
    triangles, numbers = np.unique(np.sort(corners.reshape(-1, 3), axis=1), axis=0, return_index=True)
    areas = twice_areas(*(each[triangles].astype(float) for each in on_lattice(vertices)))
    triangles[areas < 0] = triangles[areas < 0, ::-1]
    triangles, numbers = triangles[areas != 0].astype(np.int32), numbers[areas != 0]
    try:
        outline = polygons_within(outer_sides(vertices, triangles))
    except Overlap as overlap:
        [point] = overlap.args
        over = numbers[shapely.intersects_xy(shapely.polygons(vertices[triangles, :2]), *point)]
        x, y = transform.position(*point)
        raise InputError(
            f"{name}: {' and '.join(map(faces.label, sorted(over)[:2]))} overlap at {x:.10g},{y:.10g}; "
            "the ground has one height in each place, so give each surface a [[source]] of its own"
        ) from None
    is_used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    lines = np.unique(np.sort(sides_of(triangles).reshape(-1, 2), axis=1), axis=0)
    return Tin(vertices, is_used & ~wall_tops(vertices), triangles, lines), outline
