"""How hard the mesher tries."""

from math import inf
from typing import NamedTuple

from cook.tin.decimate import DecimationPass


class Effort(NamedTuple):
    freedom: float  # The fraction of its tolerance by which a vertex on a tile's border may leave the ground.
    loose: float  # Insert to this many tolerances first, then let a least-squares fit do some of the rest.
    passes: tuple[DecimationPass, ...]  # Of decimation.
    crowded: tuple[DecimationPass, ...]  # In their place, where there are only a few samples a vertex.

    @property
    def relocates(self) -> bool:
        return any(each.relocates for each in self.passes)

    @property
    def on_overview(self) -> "Effort":
        """The effort for an overview grid, which relocating vertices would only overfit."""
        passes = (_ADJUST,) * min(len(self.crowded), 2)
        return Effort(self.freedom, 1.0, passes, passes)


_ADJUST = DecimationPass(prominence=2.0, give_up=0.6, steps=3, patience=2, relocates=False, midpoint=False)
_ADJUST_QUICKLY = _ADJUST._replace(prominence=1.5, patience=1)
_ADJUST_HARDER = _ADJUST._replace(prominence=inf, give_up=0.7, steps=4, patience=1)
_RELOCATE = tuple(
    DecimationPass(inf, 1 + 0.7 * k, steps=12, patience=3, relocates=True, midpoint=k % 2 == 1)
    for k in range(4)
)

EFFORTS = {
    "fast": Effort(0.0, 1.0, (), ()),
    # No relocation: vertices that stay on the grid of samples compress better, so tiles are smaller.
    "balanced": Effort(1.0, 1.4, (_ADJUST_QUICKLY, _ADJUST_HARDER), (_ADJUST_QUICKLY,)),
    "best": Effort(1.0, 1.45, _RELOCATE, _RELOCATE[:3]),
}
