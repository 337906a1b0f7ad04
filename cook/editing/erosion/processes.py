"""One step of each process that moves ground. The grids are flat, as in `drainage`.

- Rivers: the stream-power law, solved implicitly (Braun and Willett, 2013).
- Scree: thermal erosion (Musgrave, Kolb and Mace, 1989).
- Alluvial fans: diffusion that only deposits.
"""

import math

from cook.arrays import Floats, Ints
from cook.editing.erosion.drainage import AHEAD, Neighbours, prefetch_around, share
from cook.jit import kernel, prefetch


@kernel
def incise(
    filled: Floats,
    neighbours: Neighbours,
    order: Ints,
    reach: Floats,
    outlet: tuple[float, float],
    out: Floats,
) -> None:
    """Take a step of ∂h/∂t = −K √A S. `reach` is K √A Δt, in metres.

    Where water leaves the ground, it is taken to run on to an `outlet`: a height, and the metres to it.
    """
    for position, sample in enumerate(order):
        soon = order[min(position + AHEAD, len(order) - 1)]
        prefetch_around(filled, neighbours, soon)
        prefetch_around(out, neighbours, soon)
        prefetch(reach, soon)
        total = pull = fall = 0.0
        for k in range(8):
            near, distance = sample + neighbours.offsets[k], neighbours.distances[k]
            part = share(filled[sample] - filled[near], distance)
            if part > 0:
                total += part
                pull += part / distance
                fall += part / distance * (filled[sample] - out[near])
        if total == 0:
            total, pull, fall = 1.0, 1 / outlet[1], max(filled[sample] - outlet[0], 0.0) / outlet[1]
        out[sample] = filled[sample] - reach[sample] * fall / (total + reach[sample] * pull)


@kernel
def slide(heights: Floats, neighbours: Neighbours, talus: float, out: Floats) -> None:
    """Move material down every slope that rises more than `talus` for each metre. The volume is kept."""
    for sample in range(len(heights)):
        here, change = heights[sample], 0.0
        if not math.isnan(here):
            for k in range(8):
                rise, most = heights[sample + neighbours.offsets[k]] - here, talus * neighbours.distances[k]
                change += rise - most if rise > most else rise + most if rise < -most else 0.0
        out[sample] = here + change / 8


@kernel
def spread(heights: Floats, neighbours: Neighbours, steepest: float, out: Floats) -> None:
    """Raise each hollow toward the mean of its neighbours: fully on the level, not at all at `steepest`."""
    for sample in range(len(heights)):
        out[sample] = here = heights[sample]
        if math.isnan(here):
            continue
        hollow = squares = 0.0
        for k in range(4):  # Neighbour 7 − k is opposite neighbour k.
            one, other = heights[sample + neighbours.offsets[k]], heights[sample + neighbours.offsets[7 - k]]
            if not math.isnan(one + other):
                slope = (one - other) / (2 * neighbours.distances[k])
                hollow += (one + other - 2 * here) / 8
                squares += slope * slope / 2
        out[sample] += max(hollow, 0.0) * max(1 - math.sqrt(squares) / steepest, 0.0)
