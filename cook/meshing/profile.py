"""Places on a tile's border, and the heights that the border must pass near.

A place is one number: the start of its side, plus its u or v. It is a multiple of `RESOLUTION`, so that
differences are exact, and the east side of one tile works out just as the west side of the next.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import kernel
from cook.meshing.control_points import EXACT, ControlPoints
from cook.meshing.input import MeshInput
from cook.surface.ground import BED, GroundPoints
from cook.tiling import QUANT_MAX
from cook.tin.polylines import STRIDE
from cook.tin.samples import RESOLUTION

# Fractions of the bound. The rest is for quantising heights, which each side does in its own way. Where it
# can, an edge leaves more, or it would show as a crease and cost its tiles more vertices than it saves.
COARSE_FRACTION = 7 / 8
FINEST_FRACTION = 0.7
PROBE_FRACTION = 0.6

EDGE_ZONE = 1.0007  # Quantisation units. Not exactly 1, where rounding would decide for many grids.

# Both ends of the west, south, east and north sides.
CORNERS = (STRIDE * np.arange(4.0)[:, None] + (0, QUANT_MAX)).ravel()


class Profile(NamedTuple):
    place: Floats
    height: Floats
    tolerance: Floats
    freedom: Floats  # How far a vertex there may leave the height, before the effort's share is taken.

    def where(self, keep: Array) -> "Profile":
        return Profile._make([column[keep] for column in self])

    @staticmethod
    def joined(parts: "list[Profile]") -> "Profile":
        parts = [part for part in parts if part.place.size] or [NO_PROFILE]
        return parts[0] if len(parts) == 1 else Profile._make(map(np.concatenate, zip(*parts, strict=True)))


NO_PROFILE = Profile(*np.empty((4, 0)))


def to_places(side: Ints | int, along: Array) -> Floats:
    return side * STRIDE + np.rint(along / RESOLUTION) * RESOLUTION


def side_of(places: Floats) -> Ints:
    return places.astype(np.int64) // STRIDE


def to_uv(places: Floats) -> tuple[Floats, Floats]:
    u, v = np.empty(places.size), np.empty(places.size)
    _to_uv(places, u, v)
    return u, v


@kernel
def _to_uv(places: Floats, u: Floats, v: Floats) -> None:
    for k in range(places.size):
        side = int(places[k]) // STRIDE
        along, across = places[k] - side * STRIDE, float(QUANT_MAX * (side >> 1))
        u[k], v[k] = (along, across) if side & 1 else (across, along)


def on_border(u: Array, v: Array, reach: tuple[float, float] = (0, 0)) -> tuple[Floats, Ints]:
    """The places and indices of the points within `reach` of a side, along u or v. A corner is on two."""
    across, along = np.array([u, v, u - QUANT_MAX, v - QUANT_MAX]), np.array([v, u, v, u])
    is_near = np.abs(across) <= np.array(2 * reach)[:, None]
    side, index = (is_near & (along >= 0) & (along <= QUANT_MAX)).nonzero()
    return to_places(side, along[side, index]), index


def of_ground(
    places: Floats, ground: GroundPoints, tolerance: Floats | float, bound: Floats | float
) -> Profile:
    """Only on the samples' own surface may a vertex leave the ground."""
    tolerances = np.where(ground.surface == BED, EXACT * PROBE_FRACTION * bound, tolerance + ground.slack)
    return Profile(places, ground.height, tolerances, np.where(ground.surface >= 0, tolerance, 0.0))


def of_samples(tile: MeshInput, samples: ControlPoints) -> Profile:
    """The samples within a unit of the border. No inner vertex can lie between them and it."""
    if not samples.u.size:
        return NO_PROFILE
    places, near = on_border(
        samples.u, samples.v, (EDGE_ZONE / tile.fractions[0], EDGE_ZONE / tile.fractions[1])
    )
    sides = side_of(places)
    bound, is_finest = tile.edges.bound[sides], tile.edges.finest[sides]
    samples = samples.where(near).under(bound)
    tolerance = samples.target * np.where(is_finest, FINEST_FRACTION, COARSE_FRACTION)
    return thinned(tile, Profile(places, samples.height, tolerance, tolerance * (tolerance > EXACT * bound)))


def thinned(tile: MeshInput, samples: Profile) -> Profile:
    """On a coarse level, only the highest and lowest sample in each unit, as there may be millions."""
    if (is_finest := tile.edges.finest[side_of(samples.place)]).all():
        return samples
    units = np.floor(samples.place)
    order = np.lexsort((samples.place, samples.height, units))
    change = np.diff(units[order]) != 0
    return samples.where(order[np.append(True, change) | np.append(change, True) | is_finest[order]])
