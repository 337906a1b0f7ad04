"""Checks of a tile in 3D: bounding sphere, horizon occlusion point, normals, and sag below the globe."""

import math

import numpy as np

from cook.arrays import Floats
from cook.tiling import QUANT_MAX, Globe, Rect, Tiling
from cook.tiling.base import WGS84
from cook.verify.findings import Violation, Violations, count
from formats.quantized_mesh import Header, Tile, unpack_normals

_FAR_OUT = 1e3  # Radii. A horizon point this far out culls nothing but the far side of the Earth.
_DEEPEST = 0.998  # Radii: below the deepest trench.


def height_step(header: Header) -> float:
    return (header.max_height - header.min_height) / QUANT_MAX


def check_header(header: Header) -> Violations:
    """Check what does not depend on the tile's position."""
    if not np.isfinite(np.hstack(header)).all():
        yield Violation("header", "the header holds a number that is not finite")
    elif header.min_height > header.max_height:
        message = f"minimum height {header.min_height:g} m is above maximum {header.max_height:g} m"
        yield Violation("header", message, header.min_height - header.max_height)


def check_in_space(tile: Tile, tiling: Tiling, rect: Rect, *, exact: bool) -> Violations:
    """Check the header and normals. Unless `exact`, volumes may have been fitted before quantisation."""
    x, y = rect.from_uv(tile.u.astype(np.float64), tile.v.astype(np.float64))
    points = tiling.to_space(x, y, tile.heights())
    across = np.linspace(0, QUANT_MAX, 3)
    frame = tiling.to_space(*rect.from_uv(np.tile(across, 3), np.repeat(across, 3)), np.zeros(9))
    size = math.hypot(*np.ptp(frame, axis=0)) + abs(height_step(tile.header)) * QUANT_MAX
    slack = 1e-6 + size * (1e-9 if exact else 4 / QUANT_MAX)
    yield from _check_sphere(tile.header, points, size, slack)
    if isinstance(tiling, Globe):
        yield from _check_horizon(np.array(tile.header.horizon_point), points / WGS84.radii, slack)
    if tile.normals is not None:
        up = points / WGS84.equatorial_radius if isinstance(tiling, Globe) else np.array([0, 0, 1.0])
        if down := int(np.count_nonzero(_dot(unpack_normals(tile.normals), up) < -0.05)):
            yield Violation("normals", f"{count(down, 'normal')} pointing into the ground", down)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i", a, b)


def _check_sphere(header: Header, points: Floats, size: float, slack: float) -> Violations:
    offsets = points - header.sphere_centre
    outside = math.sqrt(_dot(offsets, offsets).max()) - header.sphere_radius
    if outside > slack:
        yield Violation("header", f"a vertex lies {outside:.4g} m outside the bounding sphere", outside)
    elif header.sphere_radius > 2 * size:
        message = f"a bounding sphere of radius {header.sphere_radius:.4g} m for a tile {size:.4g} m across"
        yield Violation("header", message, header.sphere_radius)
    if (away := math.dist(header.centre, points[0])) > 2 * size:
        yield Violation("header", f"the centre lies {away:.4g} m from a tile {size:.4g} m across", away)


def _check_horizon(point: Floats, scaled: Floats, slack: float) -> Violations:
    """Check that the point is visible whenever a vertex is. Vertices below the ellipsoid count as on it."""
    length = math.hypot(*point)
    if length == 0:
        yield Violation("horizon", "the horizon point is the Earth's centre", 0)
        return
    radii = np.sqrt(_dot(scaled, scaled))
    aside = np.cross(scaled, point / length)
    off_axis = np.arctan2(np.sqrt(_dot(aside, aside)), _dot(scaled, point / length))
    dip = np.arccos(1 / np.maximum(radii - slack / WGS84.equatorial_radius, 1))
    reach = float((off_axis + dip).max()) - slack / WGS84.equatorial_radius
    if reach >= math.acos(1 / _FAR_OUT):  # No point will do for a hemisphere: go far out along its axis.
        if length < _FAR_OUT or off_axis.max() > math.pi / 2 + 0.01:
            message = f"the horizon point, {length:.9g} radii out, is not far out above the tile"
            yield Violation("horizon", message, length)
    elif length < (needed := 1 / math.cos(reach)) * (1 - 1e-12):
        message = f"the horizon point is {length:.9g} radii out and hides ground; it needs {needed:.9g}"
        yield Violation("horizon", message, length)
    elif length > _FAR_OUT * needed:
        message = (
            f"the horizon point is {length:.4g} radii out, where {needed:.9g} would do; is it in metres?"
        )
        yield Violation("horizon", message, length)


def check_horizon_alone(header: Header) -> Violations:
    """Check the length of a globe tile's horizon point, which needs no position."""
    length = math.hypot(*header.horizon_point)
    if header.sphere_radius > WGS84.polar_radius / 2:  # It may be a hemisphere, for which no point is right.
        return
    if length < _DEEPEST:
        yield Violation("horizon", f"the horizon point is {length:.4g} radii out, inside the Earth", length)
    elif length > _FAR_OUT:
        yield Violation("horizon", f"the horizon point is {length:.4g} radii out; is it in metres?", length)


def check_sag(tile: Tile, rect: Rect, bound: float) -> Violations:
    """Check how far flat triangles sag below the globe: most at the centre of their smallest circle."""
    if math.radians(math.hypot(rect.width, rect.height)) ** 2 * WGS84.equatorial_radius / 8 < bound:
        return
    x, y = rect.from_uv(tile.u.astype(np.float64), tile.v.astype(np.float64))
    corners = (Globe().to_space(x, y, np.zeros(len(x))) / WGS84.radii)[tile.triangles]
    sides = corners - np.roll(corners, 1, axis=1)
    a, b, c = np.sort(_dot(sides, sides), axis=1).T  # Squared lengths; c is the longest.
    squared_radius = c / 4
    acute = a + b > c * (1 + 1e-9)
    a, b, c = a[acute], b[acute], c[acute]
    squared_radius[acute] = a * b * c / (4 * a * b - (a + b - c) ** 2)
    widest = min(float(squared_radius.max()), 1)
    if (sag := WGS84.polar_radius * widest / (1 + math.sqrt(1 - widest))) > bound:
        yield Violation("sag", f"a triangle sags by {sag:.4g} m; the bound is {bound:.4g} m", sag)
