"""How hard the mesher tries."""

from typing import NamedTuple

from cook.tin.thin import Pass


class Effort(NamedTuple):
    give: float  # How much of its tolerance a vertex on an edge may stray from the ground.
    loose: float  # Insert to this many tolerances first, and let least squares do some of the rest.
    passes: tuple[Pass, ...]  # Of thinning...
    crowded: tuple[Pass, ...]  # ...and where a vertex has only a few samples, so that there are most to try.

    @property
    def on_a_sketch(self) -> "Effort":
        """Slides would fit a mesh so closely to the stand-ins that the real samples undid their work."""
        lifts = (_LIFT,) * min(len(self.crowded), 2)
        return Effort(self.give, 1.0, lifts, lifts)


_LIFT = Pass(hopeless=0.6, steps=3, patience=2, slides=False, midpoint=False)
_LIFT_HARDER = _LIFT._replace(hopeless=1.0, steps=4)
_SEARCH = tuple(Pass(1 + 0.7 * k, steps=12, patience=3, slides=True, midpoint=k % 2 == 1) for k in range(4))

EFFORTS = {
    "fast": Effort(0.0, 1.0, (), ()),
    # No slides: vertices that stay on the samples' grid compress so well that the tiles are smaller.
    "balanced": Effort(1.0, 1.45, (_LIFT_HARDER,) * 2, (_LIFT,)),
    "best": Effort(1.0, 1.45, _SEARCH, _SEARCH),
}
