"""The mesher, spoken to in metres."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.pipeline.demands import Demands
from cook.pipeline.effort import Effort
from cook.tiling import QUANT_MAX
from cook.tin.mesh import REMOVED
from cook.tin.mesher import Mesher
from cook.tin.samples import LEAST_TOLERANCE

_MOST_RMS = 0.499  # Of the bound.
_MOST_SMOOTHINGS = 24
_CROWDED = 4  # Samples a vertex.


class Fitting:
    """A mesh between two heights, and the demands that it is being fitted to."""

    def __init__(self, points: Floats, segments: Ints, heights: list[Floats], bound: float) -> None:
        """Start from a skeleton's points and segments. The mesh can reach all of `heights`."""
        heights = [each for each in (points[:, 2], *heights) if each.size]
        self.low, self.high = _outward(min(map(np.min, heights)), -1), _outward(max(map(np.max, heights)), 1)
        self.bound = bound
        self.step = (self.high - self.low) / QUANT_MAX or bound / 256
        points = points.copy()
        points[:, 2] = np.rint((points[:, 2] - self.low) / self.step)
        self.mesher = Mesher(points.astype(np.int64), segments)
        self.demands: list[Demands] = []

    @property
    def vertex_count(self) -> int:
        return int(np.count_nonzero(self.mesher.kinds != REMOVED))

    def aim_at(self, *demands: Demands) -> None:
        self.demands = [each for each in demands if each.u.size]
        self.mesher.set_samples(self.demands, self.low, self.step)

    def add(self, *demands: Demands) -> None:
        """Meet these too."""
        self.demands += (more := [each for each in demands if each.u.size])
        if not self.mesher.add_samples(more, self.low, self.step):
            self.aim_at(*self.demands)
        self.mesher.refine()

    def refine(self, scale: float = 1.0) -> None:
        """Add vertices until every demand is met, within `scale` times its tolerance."""
        if scale == 1:
            self.mesher.refine()
            return
        own = self.mesher.tolerances.copy()
        self.mesher.tolerances[:] *= scale
        self.mesher.refine()
        self.mesher.tolerances[:] = own

    def simplify(self, effort: Effort) -> bool:
        """Meet every demand with as few vertices as `effort` can find. Returns whether any may have slid."""
        if effort.loose > 1:
            self.refine(effort.loose)
            self.mesher.polish()
        self.refine()
        crowded = self.mesher.tolerances.size < _CROWDED * self.mesher.kinds.size
        passes = effort.crowded if crowded else effort.passes
        for each in passes:
            self.mesher.thin(each, self.bound / self.step)
        if passes:
            self.mesher.polish()
        return any(each.slides for each in passes)

    def smooth(self, count: int) -> None:
        """Thinning spends the whole tolerance. Take some back if the first `count` demands stray too far.

        Each round gives a few of the worst, spread over the tile, a vertex of their own.
        """
        for turn in range(1, _MOST_SMOOTHINGS):
            errors = self.misses()[:count]
            if (surplus := (rms(errors) / (_MOST_RMS * self.bound)) ** 2 - 1) <= 0:
                return
            worst = np.flatnonzero(errors > 0.8 * errors.max())
            wanted = (0.3 * surplus + 0.002 * turn**2) * self.vertex_count
            chosen = worst[:: max(1, int(worst.size / wanted))]
            self.mesher.tolerances[chosen] = np.maximum(0.6 * errors[chosen] / self.step, LEAST_TOLERANCE)
            self.refine()
            self.mesher.polish()

    def misses(self) -> Floats:
        """How far each demand lies from the mesh, to within `MARGIN` steps."""
        return self.mesher.measure(self.step)

    def errors(self, demands: Demands) -> Floats:
        """Exactly how far any places lie from the mesh."""
        return np.abs(self.low + self.mesher.interpolate(demands.u, demands.v) * self.step - demands.height)


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.einsum("i,i", errors, errors) / errors.size)) if errors.size else 0.0


def _outward(height: float, direction: int) -> float:
    """The nearest float32 that way, as a header stores it."""
    single = np.float32(height)
    if (float(single) - height) * direction < 0:
        single = np.nextafter(single, np.float32(direction * np.inf))
    return float(single) + 0.0
