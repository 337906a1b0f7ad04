"""How hard the mesher tries."""

from typing import NamedTuple

from cook.tin.thin import Pass


class Effort(NamedTuple):
    give: float  # How much of its tolerance a vertex on an edge may stray from the ground.
    loose: float  # Insert to this many tolerances first, and let least squares do some of the rest.
    passes: tuple[Pass, ...]  # Of thinning.


EFFORTS = {
    "fast": Effort(0.0, 1.0, ()),
    "balanced": Effort(1.0, 1.45, (Pass(0.8, 3, 1, True, False),)),
    "best": Effort(1.0, 1.45, tuple(Pass(1 + 0.7 * k, 12, 3, True, k % 2 == 1) for k in range(4))),
}
