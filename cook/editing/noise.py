"""Gradient noise, and a fractal sum of it."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from cook.arrays import Floats, Ints
from cook.editing.space import Box, Space
from cook.recipe.values import Fraction, Length, Table, integer

Seed = Annotated[int, *integer(-(2**63), 2**63 - 1)]

_GRADIENTS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)], np.float32).T
_GOLDEN = 0.6180339887498949


def gradient_noise(x: Floats, y: Floats, pick: Callable[[Ints, Ints], Ints]) -> Floats:
    """Return Perlin noise from −1 to 1. `pick` chooses one of eight gradients for each integer point."""
    left, top = np.floor(x), np.floor(y)
    s, t, i, j = x - left, y - top, left.astype(np.int64), top.astype(np.int64)

    def corner(di: int, dj: int) -> Floats:
        choice = pick(i + di, j + dj)
        return _GRADIENTS[0].take(choice) * (s - di) + _GRADIENTS[1].take(choice) * (t - dj)

    def mix(a: Floats, b: Floats, t: Floats) -> Floats:
        return a + t * t * t * (t * (t * 6 - 15) + 10) * (b - a)

    return mix(mix(corner(0, 0), corner(1, 0), s), mix(corner(0, 1), corner(1, 1), s), t)


def _number_for_flag(value: object) -> object:
    return float(value) if isinstance(value, bool) else value


class Fractal(Table):
    """The keys of tools that use fractal noise."""

    seed: Seed = Field(0, description="Chooses the pattern.")
    octaves: Annotated[int, *integer(1, 24)] = Field(
        4, description="Layers of detail, each half as long and half as high as the last."
    )
    wavelength: Length = Field(64, description="Metres across the largest features.")
    ridge: Annotated[Fraction, BeforeValidator(_number_for_flag, bool | Fraction)] = Field(
        0, description="From 0 for rolling hills to 1 (or true) for sharp crests."
    )

    def fractal(self, x: Floats, y: Floats) -> Floats:
        """Return noise from −1 to 1 at points given in metres: see `noise_scale`."""
        total, wavelength = np.zeros(np.broadcast_shapes(x.shape, y.shape)), self.wavelength
        for octave in range(self.octaves):
            shift = (octave + 1) * _GOLDEN  # Keeps the zeros of the octaves apart, and off the samples.
            u, v = (np.nan_to_num(np.fmod(t / wavelength, 2.0**48)) for t in (x, y))
            noise = gradient_noise(u + shift, v + shift * _GOLDEN, _scrambler(self.seed, octave))
            if self.ridge:
                noise += self.ridge * (1 - 2 * np.abs(noise) - noise)
            total += noise * 0.5**octave
            wavelength /= 2
        return total / (2 - 0.5 ** (self.octaves - 1))


def noise_scale(space: Space, box: Box) -> tuple[float, float]:
    """Metres in a unit of x and of y, for noise in `box`. Rounded, so a nudged box keeps its pattern."""
    kx, ky = space.scale(box.centre[1])
    return float(f"{kx:.2g}"), float(f"{ky:.2g}")


def mix_bits(bits: Ints) -> Ints:
    """Mix unsigned 64-bit words, one to one. The high bits of the result are the best."""
    bits = bits * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


def _scrambler(seed: int, octave: int) -> Callable[[Ints, Ints], Ints]:
    salt = np.uint64((seed * 0x9E3779B97F4A7C15 + (octave + 1) * 0xD1B54A32D192ED03) % 2**64)

    def pick(i: Ints, j: Ints) -> Ints:
        bits = mix_bits(mix_bits(i.astype(np.uint64) ^ salt) + j.astype(np.uint64))
        return (bits >> np.uint64(61)).view(np.int64)

    return pick
