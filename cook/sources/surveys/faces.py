"""A surface that comes as triangles."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Floats
from cook.errors import InputError
from cook.sources.grid import GeoTransform
from cook.sources.surveys.outline import Overlap, outer_sides, polygons_within
from cook.sources.surveys.tin import NO_TIN, SAME_HEIGHT, WALL, SurveyTin, on_lattice, on_walls, sides_of

_STEEP = 1.0  # A face that may rise more in a metre is treated as a wall.
_INSET = 2 * WALL  # Cells from a wall at which its allowance has ended.


class Faces(NamedTuple):
    corners: Floats  # [face, corner, (x, y, metres of height)]
    label: Callable[[int], str]  # Names a face, within its file.


def twice_areas(x: Floats, y: Floats) -> Floats:
    """Of triangles whose corners are rows of three; negative if they are clockwise."""
    return (x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) - (y[:, 1] - y[:, 0]) * (x[:, 2] - x[:, 0])


def from_faces(name: str, faces: Faces, transform: GeoTransform, cell: float) -> tuple[SurveyTin, Any]:
    """The surface and its outline. A `cell` is in metres. A repeated face counts once."""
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
    return _with_lines(vertices, triangles, cell), outline


def _with_lines(vertices: Floats, triangles: Array, cell: float) -> SurveyTin:
    """Every side is a line to hold. So is one just beside a wall, where its allowance ends."""
    corners, sides = vertices[triangles], np.sort(sides_of(triangles), axis=2)
    following, opposite = np.roll(corners, -1, axis=1), np.roll(corners, 1, axis=1)
    areas = twice_areas(corners[..., 0], corners[..., 1])
    widths = areas[:, None] / np.hypot(*(following - corners).T[:2]).T  # In cells, from each side.
    rises = np.ptp(corners[..., 2], axis=1)
    is_steep = rises > np.maximum(SAME_HEIGHT, _STEEP * cell * widths.min(axis=1))

    is_sample = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    is_sample[triangles[is_steep & (widths.min(axis=1) < WALL)]] = False
    codes, line = np.unique(sides[..., 0].astype(np.int64) << 32 | sides[..., 1], return_inverse=True)
    lines = np.column_stack([codes >> 32, codes & 0xFFFFFFFF])
    surface = SurveyTin(vertices, is_sample & ~on_walls(vertices), triangles, lines)

    gentle_faces = np.bincount(line.reshape(-1, 3)[~is_steep].ravel(), minlength=len(lines))
    beside_wall = (gentle_faces[line.reshape(-1, 3)] < 2) & (widths > 2 * _INSET)
    share = _INSET / widths[beside_wall, None]
    ends = [end[beside_wall] + share * (opposite - end)[beside_wall] for end in (corners, following)]
    insets = np.stack(ends, axis=1).reshape(-1, 3)
    pairs = np.arange(len(insets)).reshape(-1, 2)
    return surface.joined(SurveyTin(insets, np.zeros(len(insets), bool), NO_TIN.triangles, pairs))
