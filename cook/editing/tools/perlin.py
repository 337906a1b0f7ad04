"""The terrain generator of the editor that `.terrain` assets come from, to the last digit."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cook.arrays import Floats, Ints
from cook.editing.noise import Seed
from cook.editing.patch import HeightPatch
from cook.editing.step import Effect, Step, blend
from cook.editing.tool import EditContext, Tool
from cook.recipe.values import LARGEST, Distance, Length, Number
from cook.tiling import Rect

_GRADIENTS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)], np.float32).T


class Perlin(Tool):
    """Replace the ground with the editor's three-layer Perlin landscape.

    With i and j counting samples from the target's minimum corner, r is the sum over the three layers of
    noise(i / div, j / div) × scale. The height is −√r where r ≥ 0, and (−r)^(zpower / zroot) elsewhere.
    """

    example: ClassVar[str] = "seed = 7"

    tool: Literal["perlin"] = "perlin"
    seed: Seed = Field(1337, description="Chooses the pattern.")
    n1div: Length = Field(30, description="Samples across a feature of the first layer.")
    n2div: Length = Field(4, description="Samples across a feature of the second layer.")
    n3div: Length = Field(1, description="Samples across a feature of the third layer.")
    n1scale: Number = Field(20, description="The weight of the first layer.")
    n2scale: Number = Field(2, description="The weight of the second layer.")
    n3scale: Number = Field(1, description="The weight of the third layer.")
    zroot: Length = Field(2, description="Divides the exponent that shapes the hills.")
    zpower: Distance = Field(2.5, description="Multiplies the exponent that shapes the hills.")

    @property
    def layers(self) -> list[tuple[float, float]]:
        return [(self.n1div, self.n1scale), (self.n2div, self.n2scale), (self.n3div, self.n3scale)]

    @property
    def states_heights(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_height(self) -> Self:
        most = sum(abs(scale) for _, scale in self.layers)
        if most > 1 and math.log(most) * self.zpower / self.zroot > math.log(LARGEST):
            raise ValueError(
                f"hills could pass {LARGEST:g} m; lower `zpower` or the scales, or raise `zroot`"
            )
        return self

    def prepare(self, step: Step, context: EditContext) -> Effect:
        return _PerlinHeights(self, step.box, permutation(self.seed))


@dataclass(frozen=True)
class _PerlinHeights(Effect):
    tool: Perlin
    box: Rect
    table: Ints

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        transform = patch.view.transform
        column, row = patch.view.index(np.array([self.box.west]), np.array([self.box.south]))
        i = _count(patch.column, column[0], transform.across[0])
        j = _count(patch.row, row[0], transform.down[1])
        r = np.zeros(patch.heights.shape, np.float32)  # The editor's precision shows in the sixth decimal.
        for div, scale in self.tool.layers:
            x, y = (np.fmod(n.astype(np.float32) / np.float32(div), 256) for n in (i, j))
            r += _gradient_noise(x, y, self._pick) * np.float32(scale)
        size = np.abs(r, dtype=float)
        heights = np.where(r >= 0, 0 - np.sqrt(size), size ** (self.tool.zpower / self.tool.zroot))
        return blend(patch.heights, heights.astype(np.float32).astype(float), weight)

    def digest(self, box: Rect) -> str:
        return repr(self.box[:2])

    def _pick(self, i: Ints, j: Ints) -> Ints:
        return self.table.take((self.table.take(i & 255) + j) & 255) & 7


def _gradient_noise(x: Floats, y: Floats, pick: Callable[[Ints, Ints], Ints]) -> Floats:
    """Return Perlin noise from −1 to 1. `pick` chooses one of eight gradients for each integer point."""
    left, top = np.floor(x), np.floor(y)
    s, t, i, j = x - left, y - top, left.astype(np.int64), top.astype(np.int64)

    def corner(di: int, dj: int) -> Floats:
        choice = pick(i + di, j + dj)
        return _GRADIENTS[0].take(choice) * (s - di) + _GRADIENTS[1].take(choice) * (t - dj)

    def mix(a: Floats, b: Floats, t: Floats) -> Floats:
        return a + t * t * t * (t * (t * 6 - 15) + 10) * (b - a)

    return mix(mix(corner(0, 0), corner(1, 0), s), mix(corner(0, 1), corner(1, 1), s), t)


def _count(index: Floats, corner: float, direction: float) -> Floats:
    """Samples from the first one at or after the corner, on an axis whose indices may run either way."""
    sign = math.copysign(1, direction)
    return sign * index - np.ceil(np.nan_to_num(sign * corner) - 1e-6)


def permutation(seed: int) -> Ints:
    """0..255 as libstdc++'s `std::shuffle` leaves them with `std::mt19937(seed)`: two swaps to a draw."""
    twister = _mersenne_twister(seed)

    def below(bound: int) -> int:
        """Lemire's multiply-and-reject."""
        while (product := twister.getrandbits(32) * bound) % 2**32 < 2**32 % bound:
            pass
        return product >> 32

    partners = [below(2)]
    for i in range(2, 256, 2):
        partners += divmod(below((i + 1) * (i + 2)), i + 2)
    table = list(range(256))
    for i, j in enumerate(partners, 1):
        table[i], table[j] = table[j], table[i]
    return np.array(table)


def _mersenne_twister(seed: int) -> random.Random:
    """Python's generator, seeded as `init_genrand` does it."""
    state = [seed % 2**32]
    for i in range(1, 624):
        state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + i) % 2**32)
    twister = random.Random()
    twister.setstate((3, (*state, 624), None))
    return twister
