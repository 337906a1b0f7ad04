"""The mesher, spoken to in metres."""

import numpy as np

from cook.arrays import Floats
from cook.pipeline.demands import NO_DEMANDS, Demands
from cook.pipeline.effort import Effort
from cook.pipeline.skeleton import Skeleton
from cook.tiling import LATTICE
from cook.tin.mesh import REMOVED
from cook.tin.mesher import Mesher

MARGIN = 1 / 32  # Steps by which the mesher's own measure can err, on the steepest face that a tile can hold.
_LEAST_TOLERANCE = 0.53  # Steps. A vertex at a sample is within half a step of it...
_LEAST_WISH = 0.75  # ...but near that, a plane takes a vertex at almost every sample.
_MOST_RMS = 0.499  # Of the bound.
_MOST_SMOOTHINGS = 24


class Fitting:
    """A mesh between two heights, and the demands that it is being fitted to."""

    def __init__(self, skeleton: Skeleton, low: float, high: float, bound: float) -> None:
        self.low, self.high = _outward(low, -1), _outward(high, 1)
        self.bound = bound
        self.step = (self.high - self.low) / LATTICE or bound / 256
        points = skeleton.points.copy()
        points[:, 2] = np.rint(self.to_steps(points[:, 2]))
        self.mesher = Mesher(points.astype(np.int64), skeleton.segments)
        self.demands, self._tolerance = NO_DEMANDS, np.empty(0)

    def to_steps(self, heights: Floats) -> Floats:
        return (heights - self.low) / self.step

    def aim_at(self, demands: Demands) -> None:
        self.demands = demands
        tolerance, limit = demands.wish / self.step - MARGIN, demands.promise / self.step - MARGIN
        if tolerance.size and tolerance.min() < _LEAST_WISH:
            tolerance = np.maximum(tolerance, np.clip(limit, _LEAST_TOLERANCE, _LEAST_WISH))
        self._tolerance, z = tolerance, self.to_steps(demands.height)
        self.mesher.set_samples(demands.u, demands.v, z, tolerance, limit, demands.on_line)

    def refine(self, scale: float = 1.0) -> None:
        """Add vertices until every demand is met, within `scale` times its tolerance."""
        self.mesher.set_tolerance(
            self._tolerance if scale == 1 else np.maximum(self._tolerance * scale, _LEAST_TOLERANCE)
        )
        self.mesher.refine()

    def simplify(self, effort: Effort) -> None:
        """Meet every demand with as few vertices as `effort` can find."""
        self.refine(effort.loose)
        if effort.passes:
            self.mesher.polish()
            self.refine()
            for each in effort.passes:
                self.mesher.thin(each, self.bound / self.step)
            self.mesher.polish()

    def smooth(self, count: int) -> None:
        """Thinning spends the whole tolerance. Take some back if the first `count` demands stray too far.

        Each round gives a few of the worst, spread over the tile, a vertex of their own.
        """
        for turn in range(1, _MOST_SMOOTHINGS):
            errors = np.abs(self.residuals()[:count])
            surplus = (rms(errors) / (_MOST_RMS * self.bound)) ** 2 - 1
            worst = np.flatnonzero((errors > _MOST_RMS * self.bound) & (errors > 0.8 * errors.max(initial=0)))
            if surplus <= 0 or not worst.size:
                return
            wanted = (0.3 * surplus + 0.002 * turn**2) * np.count_nonzero(self.mesher.kinds != REMOVED)
            chosen = worst[:: max(1, int(worst.size / wanted))]
            self._tolerance[chosen] = np.maximum(0.6 * errors[chosen] / self.step, _LEAST_TOLERANCE)
            self.refine()
            self.mesher.polish()

    def residuals(self) -> Floats:
        """How far each demand lies above the mesh, to within `MARGIN`."""
        return self.mesher.measure() * self.step

    def errors(self, demands: Demands) -> Floats:
        """Exactly how far any places lie from the mesh."""
        return np.abs(self.low + self.mesher.interpolate(demands.u, demands.v) * self.step - demands.height)


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.square(errors).mean())) if errors.size else 0.0


def _outward(height: float, direction: int) -> float:
    """The nearest float32 that way, as a header stores it."""
    single = np.float32(height)
    if (float(single) - height) * direction < 0:
        single = np.nextafter(single, np.float32(direction * np.inf))
    return float(single) + 0.0
