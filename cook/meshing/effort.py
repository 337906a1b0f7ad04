"""How hard the mesher tries."""

from math import inf
from typing import NamedTuple

from cook.tin.decimate import DecimationPass


class Effort(NamedTuple):
    freedom: float  # The fraction of its tolerance by which a vertex on a tile's border may leave the ground.
    loose: float  # Insert to this many tolerances first, then let a change of heights do some of the rest.
    passes: tuple[DecimationPass, ...]  # Of decimation.

    @property
    def relocates(self) -> bool:
        return any(each.relocates for each in self.passes)

    @property
    def without_relocation(self) -> "Effort":
        """For where relocating vertices would cost too much, or only overfit an overview grid."""
        return self._replace(passes=(_ADJUST_HARDER,) * 2) if self.relocates else self


_ADJUST = DecimationPass(prominence=2.2, give_up=0.55, steps=6, patience=1, relocates=False, midpoint=False)
_ADJUST_HARDER = _ADJUST._replace(prominence=3.0, give_up=0.8, patience=2)
_RELOCATE = tuple(
    DecimationPass(inf, 1 + 0.7 * k, steps=12, patience=3, relocates=True, midpoint=k % 2 == 1)
    for k in range(4)
)

EFFORTS = {
    "fast": Effort(0.0, 1.0, ()),
    # No relocation: vertices that stay on the grid of samples compress better, so tiles are smaller.
    "balanced": Effort(1.0, 1.4, (_ADJUST,)),
    "best": Effort(1.0, 1.45, _RELOCATE),
}
