"""Fractal noise: a sum of octaves of gradient noise."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from cook.arrays import Floats
from cook.editing.space import Space
from cook.jit import inline, kernel
from cook.recipe.values import Distance, Finite, Fraction, Length, Table, integer
from cook.tiling import Rect

Seed = Annotated[int, *integer(-(2**63), 2**63 - 1)]

_GOLDEN = 0.6180339887498949
_WARP_OCTAVES = 3
_GRADIENTS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)], float)
_PERIOD = 2.0**48  # Keeps a cell's index within an integer.


def _number_for_flag(value: object) -> object:
    return float(value) if isinstance(value, bool) else value


class Fractal(Table):
    """The keys of tools that use fractal noise."""

    seed: Seed = Field(0, description="Chooses the pattern.")
    octaves: Annotated[int, *integer(1, 24)] = Field(
        4, description="Layers of detail, each shorter and lower than the last."
    )
    wavelength: Length = Field(64, description="Metres across the largest features.")
    ridge: Annotated[Fraction, BeforeValidator(_number_for_flag, bool | Fraction)] = Field(
        0, description="From 0 for rolling hills to 1 (or true) for sharp crests."
    )
    gain: Fraction = Field(0.5, description="Each octave's height, as a part of the last one's.")
    lacunarity: Annotated[Finite, Field(ge=1, le=8)] = Field(
        2, description="How many times shorter each octave is than the last."
    )
    turn: Annotated[Finite, Field(ge=-360, le=360)] = Field(
        0, description="Degrees by which each octave is turned further. 35 removes the weave along the axes."
    )
    warp: Distance = Field(
        0, description="The most metres by which other noise bends the pattern. Try a fifth of `wavelength`."
    )

    def fractal(self, x: Floats, y: Floats) -> Floats:
        """Return noise from −1 to 1 at points given in metres: see `noise_scale`."""
        shape = np.broadcast_shapes(x.shape, y.shape)
        x, y = (np.broadcast_to(each, shape).astype(float).ravel() for each in (x, y))
        if self.warp:
            bending = Fractal.model_construct(
                octaves=_WARP_OCTAVES, wavelength=self.wavelength, turn=self.turn
            )
            dx, dy = (bending._sum(x, y, self.seed + stream) for stream in (2**62, 2**63))
            x, y = x + self.warp * dx, y + self.warp * dy
        return self._sum(x, y, self.seed).reshape(shape)

    def _sum(self, x: Floats, y: Floats, seed: int) -> Floats:
        total, wavelength, amplitude, most = np.zeros(x.size), float(self.wavelength), 1.0, 0.0
        cos, sin = math.cos(math.radians(self.turn)), math.sin(math.radians(self.turn))
        for octave in range(1, self.octaves + 1):
            if self.turn:
                x, y = x * cos - y * sin, x * sin + y * cos
            shift = octave * _GOLDEN  # Keeps the zeros of the octaves apart, and off the samples.
            salt = np.uint64((seed * 0x9E3779B97F4A7C15 + octave * 0xD1B54A32D192ED03) % 2**64)
            _add_octave(x, y, wavelength, (shift, shift * _GOLDEN), salt, float(self.ridge), amplitude, total)
            most += amplitude
            wavelength /= self.lacunarity
            amplitude *= self.gain
        return total / most


def noise_scale(space: Space, box: Rect) -> tuple[float, float]:
    """Metres in a unit of x and of y, for noise in `box`. Rounded, so a nudged box keeps its pattern."""
    kx, ky = space.scale(box.centre[1])
    return float(f"{kx:.2g}"), float(f"{ky:.2g}")


def mix_bits(bits: Any) -> Any:
    """Mix unsigned 64-bit words, one to one. The high bits of the result are the best."""
    bits = bits * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


_mix = inline(mix_bits)  # The same, within a kernel.


@inline
def _ramp(column_bits: np.uint64, row: int, s: float, t: float) -> float:
    """The height at (s, t) from a corner of a cell, on the plane of that corner's gradient."""
    choice = _mix(column_bits + np.uint64(row)) >> np.uint64(61)
    return _GRADIENTS[choice, 0] * s + _GRADIENTS[choice, 1] * t


@inline
def _fade(a: float, b: float, t: float) -> float:
    return a + t * t * t * (t * (t * 6 - 15) + 10) * (b - a)


@inline
def _wrapped(cells: float) -> float:
    if abs(cells) < _PERIOD:
        return cells
    return np.fmod(cells, _PERIOD) if math.isfinite(cells) else 0.0


@inline
def _noise(u: float, v: float, salt: np.uint64) -> float:
    """Gradient noise (Perlin, 2002), with gradients chosen by a hash so that it does not repeat."""
    left, top = np.floor(u), np.floor(v)
    s, t, i, j = u - left, v - top, int(left), int(top)
    west, east = _mix(np.uint64(i) ^ salt), _mix(np.uint64(i + 1) ^ salt)
    upper = _fade(_ramp(west, j, s, t), _ramp(east, j, s - 1, t), s)
    lower = _fade(_ramp(west, j + 1, s, t - 1), _ramp(east, j + 1, s - 1, t - 1), s)
    return _fade(upper, lower, t)


@kernel
def _add_octave(
    x: Floats,
    y: Floats,
    wavelength: float,
    shift: tuple[float, float],
    salt: np.uint64,
    ridge: float,
    amplitude: float,
    total: Floats,
) -> None:
    """Add noise from −`amplitude` to `amplitude` to `total`. `shift` is in wavelengths."""
    for k in range(len(total)):
        noise = _noise(_wrapped(x[k] / wavelength) + shift[0], _wrapped(y[k] / wavelength) + shift[1], salt)
        if ridge:
            noise += ridge * (1 - 2 * abs(noise) - noise)
        total[k] += noise * amplitude
