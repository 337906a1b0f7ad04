"""Gradient noise (Perlin, 2002), with gradients chosen by a hash so that it does not repeat."""

import math

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, kernel

_GRADIENTS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)], float)
_PERIOD = 2.0**48  # Keeps a cell's index within an integer.


@inline
def _mix(bits: np.uint64) -> np.uint64:
    bits = bits * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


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
    left, top = np.floor(u), np.floor(v)
    s, t, i, j = u - left, v - top, int(left), int(top)
    west, east = _mix(np.uint64(i) ^ salt), _mix(np.uint64(i + 1) ^ salt)
    upper = _fade(_ramp(west, j, s, t), _ramp(east, j, s - 1, t), s)
    lower = _fade(_ramp(west, j + 1, s, t - 1), _ramp(east, j + 1, s - 1, t - 1), s)
    return _fade(upper, lower, t)


@kernel
def add_octave(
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
