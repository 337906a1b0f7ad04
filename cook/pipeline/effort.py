"""How hard the mesher tries."""

from typing import NamedTuple

from cook.tin.thin import Pass


class Effort(NamedTuple):
    give: float  # How much of its tolerance a vertex on an edge may stray from the ground.
    loose: float  # Insert to this many tolerances first, and let least squares do some of the rest.
    passes: tuple[Pass, ...]  # Of thinning.

    @property
    def on_a_sketch(self) -> "Effort":
        """Slides would fit a mesh so closely to the stand-ins that the real samples undid their work."""
        return self._replace(passes=tuple(each._replace(slides=False) for each in self.passes[:2]))


EFFORTS = {
    "fast": Effort(0.0, 1.0, ()),
    "balanced": Effort(1.0, 1.45, (Pass(0.55, 3, 1, True, False),)),
    "best": Effort(1.0, 1.45, tuple(Pass(1 + 0.7 * k, 12, 3, True, k % 2 == 1) for k in range(4))),
}
