"""Choose the CRS of a local tiling, in which a metre must be a metre on the ground."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cook.arrays import Floats
from cook.sources.crs import convert, parse, projector, system_of, unpinned
from cook.sources.grid import Grid

_TRUE = 0.01  # The share by which a projection may stretch or shrink lengths, and count as true to scale.
_FLAT = 0.1  # Ground in degrees that no projection holds within this share is too large to lie flat.


def true_to_scale(crs: str, grids: Sequence[Grid]) -> str:
    """The first CRS that is true to scale over the grids, or else the truest. The first tried is `crs`."""
    crs = unpinned(crs)
    longitude, latitude = _probes(crs, grids)
    if not longitude.size:
        return crs
    errors = {crs: _FLAT if system_of(crs).geographic else _scale_error(crs, longitude, latitude)}
    for other in _candidates(crs, longitude, latitude):
        if min(errors.values()) <= _TRUE:
            break
        errors[other] = _scale_error(other, longitude, latitude)
    return min(errors, key=errors.__getitem__)


def _probes(crs: str, grids: Sequence[Grid]) -> Floats:
    """Rows of longitude and latitude, in degrees: the corners, sides and middle of each grid."""
    points = []
    for grid in grids:
        top, bottom, left, right = grid.extent
        column, row = np.meshgrid(np.linspace(left, right - 1, 3), np.linspace(top, bottom - 1, 3))
        x, y = grid.transform.position(column.ravel(), row.ravel())
        points.append(convert(x, y, unpinned(grid.transform.crs or crs), crs))
    both, turn = np.hstack(points), system_of(crs).turn
    degrees = both * 360 / turn if turn else np.array(projector(crs)(*both, inverse=True))
    return degrees[:, np.isfinite(degrees).all(axis=0)]


def _candidates(crs: str, longitude: Floats, latitude: Floats) -> Iterator[str]:
    """The UTM zone of the points' middle, and then a projection that is centred on it."""
    longitude = min((longitude + 180) % 360 - 180, longitude % 360, key=np.ptp)
    x, y = (float(each.min() + each.max()) / 2 for each in (longitude, latitude))
    x = (x + 180) % 360 - 180
    if system_of(crs).on_earth:
        if -80 <= y <= 84:  # UTM ends there.
            yield f"EPSG:{(32601 if y >= 0 else 32701) + int(x + 180) // 6}"
        figure = "+datum=WGS84"
    else:
        ellipsoid = parse(crs).ellipsoid
        figure = f"+a={ellipsoid.semi_major_metre:.10g} +b={ellipsoid.semi_minor_metre:.10g}"
    yield f"+proj=stere +lon_0={round(x)} +lat_0={round(y)} {figure}"


def _scale_error(crs: str, longitude: Floats, latitude: Floats) -> float:
    """The largest share by which `crs` changes a length, in any direction, at any of the points."""
    factors = projector(crs).get_factors(longitude, np.clip(latitude, -89.99, 89.99))
    error = np.abs(np.array([factors.tissot_semimajor, factors.tissot_semiminor]) - 1).max()
    return float(error) if error < math.inf else math.inf
