"""Fitting a triangulation to control points, in metres. `cook.tin` does the work, in height steps."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from cook.arrays import Floats, Ints
from cook.meshing.control_points import ControlPoints
from cook.meshing.effort import Effort
from cook.tiling import QUANT_MAX
from cook.tin.decimate import DecimationPass
from cook.tin.mesh import REMOVED
from cook.tin.mesher import Mesher
from cook.tin.samples import LEAST_TOLERANCE

MAX_RMS = 0.499  # Of the bound.
_CROWDED, _PASSES_IF_CROWDED = 4, 3  # With so few samples a vertex, further passes gain little.

# Seeding reads one sample in `_SUBSET`, spread by the golden ratio, and fits them to a multiple of the bound.
_WORTH_SEEDING, _SAMPLES_A_SEED = 4096, 150
_SUBSET, _GOLDEN, _SEED_LOOSENESS = 12, 0.618034, 1.5


class OutOfRange(Exception):
    """A control point lies beyond the tile's range of heights. The argument is a range that would do."""


class Fitting:
    """A mesh whose heights are quantised between `low` and `high`, and its control points."""

    def __init__(self, points: Floats, segments: Ints, heights: list[Floats], bound: float) -> None:
        """Start from an initial triangulation. The height range is made to hold all of `heights`."""
        heights = [each for each in (points[:, 2], *heights) if each.size]
        self.low = _round_outward(min(each.min() for each in heights), -1)
        self.high = _round_outward(max(each.max() for each in heights), 1)
        self.bound = bound
        self.step = (self.high - self.low) / QUANT_MAX or bound / 256
        points = points.copy()
        points[:, 2] = np.rint((points[:, 2] - self.low) / self.step)
        self.mesher = Mesher(points.astype(np.int64), segments, sum(map(len, heights)))

    @property
    def vertex_count(self) -> int:
        return int(np.count_nonzero(self.mesher.kinds != REMOVED))

    def set_points(self, *points: ControlPoints) -> None:
        self.mesher.clear_samples()
        self.mesher.add_samples(points, self.low, self.step)

    def seed(self, points: ControlPoints, *others: ControlPoints) -> None:
        """`set_points`. A subset of `points` places the first few vertices, since each rebins so many."""
        if (count := points.u.size) >= _WORTH_SEEDING:
            subset = points.where(_scattered((count // _SUBSET).bit_length())[: count // _SUBSET])
            self.set_points(subset._replace(target=np.maximum(subset.target, self.bound)))
            self.mesher.insert(count // _SAMPLES_A_SEED, _SEED_LOOSENESS)
        self.set_points(points, *others)

    def add(self, *points: ControlPoints) -> None:
        """Add control points, and refine until the mesh fits them too."""
        for each in points:
            self._check_range(each)
        self.mesher.add_samples(points, self.low, self.step)
        self.mesher.refine()

    def _check_range(self, points: ControlPoints) -> None:
        """No number of vertices would fit a point that is beyond the range by more than its tolerance."""
        beyond = points.height - points.height.clip(self.low, self.high)
        if (np.abs(beyond) > np.maximum(points.target, self.step)).any():
            # The ground may go on rising between the points, so the range grows twice as far.
            raise OutOfRange(
                np.array([self.low + 2 * beyond.min(initial=0), self.high + 2 * beyond.max(initial=0)])
            )

    def simplify(self, effort: Effort) -> None:
        """Fit the points with as few vertices as `effort` can."""
        if effort.passes:
            self.mesher.refine(effort.loose)
            self.mesher.relax()
        self.mesher.refine()
        crowded = self.mesher.tolerances.size < _CROWDED * self.mesher.kinds.size
        self.decimate(effort.passes[:_PASSES_IF_CROWDED] if crowded else effort.passes)

    def decimate(self, passes: Sequence[DecimationPass]) -> None:
        for each in passes:
            self.mesher.decimate(each, self.bound / self.step)
        if passes:
            self.mesher.polish()

    def lower_rms(self, count: int) -> Floats:
        """Bring the RMS error of the first `count` points within half the bound, or as near as they allow.

        Decimation leaves many errors near the bound. Each round tightens the tolerance of a few of the worst
        points, spread over the tile. One that does not follow, as on the border, is not asked again.
        Returns their `misses`.
        """
        asked = np.full(count, np.inf)
        for turn in itertools.count(1):
            misses = self.misses()[:count]
            if (surplus := (rms(misses) / (MAX_RMS * self.bound)) ** 2 - 1) <= 0:
                break
            errors = misses / self.step
            errors[(errors <= LEAST_TOLERANCE) | (errors > asked)] = 0
            if not (worst := np.flatnonzero(errors > 0.8 * errors.max())).size:
                break
            wanted = (0.3 * surplus + 0.002 * turn**2) * self.vertex_count
            chosen = worst[:: max(1, int(worst.size / wanted))]
            asked[chosen] = self.mesher.tolerances[chosen] = np.maximum(0.6 * errors[chosen], LEAST_TOLERANCE)
            self.mesher.refine()
            self.mesher.polish()
        return misses

    def misses(self) -> Floats:
        """How far each control point lies from the mesh, in metres, to within `MARGIN` steps."""
        return self.mesher.measure(self.step)

    def errors(self, points: ControlPoints) -> Floats:
        """Exactly how far any points lie from the mesh, in metres."""
        return np.abs(self.heights(points.u, points.v) - points.height)

    def heights(self, u: Floats, v: Floats) -> Floats:
        return self.low + self.mesher.interpolate(u, v) * self.step


@cache
def _scattered(bits: int) -> Ints:
    """One index from each of 2 ** `bits` runs of `_SUBSET`."""
    steps = np.arange(1 << bits)
    return steps * _SUBSET + (steps * _GOLDEN % 1 * _SUBSET).astype(np.int64)


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.einsum("i,i", errors, errors) / errors.size)) if errors.size else 0.0


def _round_outward(height: float, direction: int) -> float:
    """The nearest float32 in `direction`, since a header stores the height range as float32."""
    single = np.float32(height)
    if (float(single) - height) * direction < 0:
        single = np.nextafter(single, np.float32(direction * np.inf))
    return float(single) + 0.0
