"""Erodes a grid from coarse to fine, as in Schott et al., "Terrain amplification using multi-scale erosion".

The coarsest grid gets the main valleys. Each finer one starts from the last, with the original's own detail
put back, and gets the gullies of its size. So the time grows only with the number of samples.

Each process is a kernel that takes one time step, on grids that are flat as in `drainage`:

- Rivers: the stream-power law, solved implicitly (Braun and Willett, 2013).
- Scree: thermal erosion (Musgrave, Kolb and Mace, 1989).
- Alluvial fans: diffusion that only deposits.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.editing.erosion.drainage import AHEAD, Drainage, Neighbours, prefetch_around, share
from cook.editing.noise import Fractal
from cook.editing.space import indices
from cook.jit import kernel, prefetch
from cook.sources.grid import Window
from cook.sources.sampling import catmull_rom

ERODIBILITY = 1e-5  # K of the stream-power law, for each year.

_COARSEST = 33  # By default, a grid of no more samples across is not halved again.
_RELIEF_KEPT = 0.85  # Of the heights' standard deviation, by the coarsest grid.
_CELLS_IN_A_VALLEY = 4
_ROUNDS, _COARSEST_ROUNDS = 8, 24
_FINER_TIME = 0.3  # Each finer grid is eroded for this part of the time...
_FINER_CATCHMENT = 400  # ...by rivers of up to so many samples. Coarser grids have cut the larger ones.
_HILLSLOPE = 0.8  # Samples of each catchment that erode nothing, so that crests stay sharp.
_FAN_LEVELS, _FAN_ROUNDS = 3, 4  # Fans form on the finest grids.
_FAN_SLOPE = 14  # The steepest of a fan, in floodplain slopes.
_TALUS, _STEEP_TALUS = 0.75, 3  # By default: 37°, or so many times the mean slope if that is more.
_LEAST_SLOPE = 1e-6


class Settings(NamedTuple):
    """None takes a value from the ground's size and steepness. Slopes are rises for each metre."""

    years: float
    valley_width: float | None
    talus: float | None
    floodplain: float | None
    sea_level: float
    seed: int


class Eroded(NamedTuple):
    heights: Floats
    sediment: Floats  # Metres of those heights that are loose material.


def erode(heights: Floats, spacing: tuple[float, float], settings: Settings) -> Eroded:
    """Erode the ground above `sea_level`, within its range of heights. NaN is no ground, and stays so."""
    land = heights > settings.sea_level
    if not land.any() or min(heights.shape) < 3 or np.nanmin(heights) == np.nanmax(heights):
        return Eroded(heights, np.zeros(heights.shape))
    originals = _pyramid(_extended(np.maximum(heights, settings.sea_level)), spacing, settings.valley_width)
    simulation, coarsest = _Simulation.of(heights, originals, spacing, settings), len(originals) - 1
    state = simulation.eroded(Eroded(originals[-1], np.zeros(originals[-1].shape)), coarsest)
    for level in reversed(range(coarsest)):
        state = simulation.eroded(simulation.refined(state, level), level)
    return Eroded(np.where(land, state.heights, heights), np.where(land, state.sediment, 0))


def _pyramid(heights: Floats, spacing: tuple[float, float], valley_width: float | None) -> list[Floats]:
    """Return the heights at every level, finest first."""
    levels, least = [heights], _RELIEF_KEPT * heights.std()
    while min(levels[-1].shape) > (8 if valley_width else _COARSEST):
        coarser, cell = _halved(levels[-1]), max(spacing) * 2 ** len(levels)
        if valley_width and cell * _CELLS_IN_A_VALLEY > valley_width * math.sqrt(2):
            break
        if not valley_width and coarser.std() < least:
            break
        levels.append(coarser)
    return levels


def _slopes(heights: Floats, spacing: tuple[float, float]) -> Floats:
    down, across = np.gradient(heights, *spacing[::-1])
    return np.sqrt(down * down + across * across)


@dataclass(frozen=True)
class _Simulation:
    heights: Floats  # As given.
    originals: list[Floats]  # The same at every level, with no NaN.
    spacing: tuple[float, float]
    settings: Settings
    limits: tuple[float, float]  # The lowest and the highest height.
    steepness: float  # The mean slope of the land on the coarsest grid.

    @classmethod
    def of(
        cls, heights: Floats, originals: list[Floats], spacing: tuple[float, float], settings: Settings
    ) -> "_Simulation":
        stride = 2 ** (len(originals) - 1)
        land = heights[::stride, ::stride] > settings.sea_level
        slopes = _slopes(originals[-1], (spacing[0] * stride, spacing[1] * stride))
        steepness = max(float(slopes[land].mean() if land.any() else slopes.mean()), _LEAST_SLOPE)
        limits = max(float(np.nanmin(heights)), settings.sea_level), float(np.nanmax(heights))
        return cls(heights, originals, spacing, settings, limits, steepness)

    def spacing_at(self, level: int) -> tuple[float, float]:
        return self.spacing[0] * 2**level, self.spacing[1] * 2**level

    def refined(self, coarse: Eroded, level: int) -> Eroded:
        """Carry the next coarser level's result to this one.

        It is bent and roughened a little, so that valleys leave the lines of the coarse grid and slopes have
        flaws for gullies to start at. The original's detail returns on slopes, but not on valley floors.
        """
        original, spacing = self.originals[level], self.spacing_at(level)
        slopes = _slopes(coarse.heights, self.spacing_at(level + 1))
        age = min(1.0, self.settings.years * ERODIBILITY)  # Brief erosion should change little.
        seed = 3 * (self.settings.seed * 64 + level)
        noises = [
            Fractal.model_construct(seed=seed + k, octaves=1, wavelength=samples, turn=35)
            for k, samples in enumerate((7, 7, 1.3))
        ]
        fine = Eroded(np.empty(original.shape), np.empty(original.shape))
        for band in _bands(original.shape):
            rows, slope = slice(band.top, band.bottom), _refined(slopes, band).clip(0)
            across, down, flaws = (age * noise.fractal(*indices(band)) for noise in noises)
            shift = 1.6 * across, 1.6 * down
            detail = original[rows] - _refined(self.originals[level + 1], band)
            detail *= 1 - age * (1 - np.minimum(slope / self.steepness, 1) / 2)
            fine.heights[rows] = (
                _refined(coarse.heights, band, shift) + detail + 0.55 * flaws * slope * min(spacing)
            )
            fine.sediment[rows] = _refined(coarse.sediment, band, shift).clip(0)
        return fine

    def eroded(self, state: Eroded, level: int) -> Eroded:
        """Run every process on one level. The result has a value at every sample, with ground or not."""
        given, sea_level = self.heights[:: 2**level, :: 2**level], self.settings.sea_level
        drainage = Drainage(given.shape, self.spacing_at(level), sea_level)
        heights = drainage.with_ring(state.heights.clip(*self.limits))
        drainage.without_ring(heights)[np.isnan(given)] = np.nan
        bedrock = heights - drainage.with_ring(state.sediment)
        sea = drainage.with_ring(given) <= sea_level
        del state
        self._cut_valleys(heights, bedrock, sea, drainage, level)
        self._lay_sediment(heights, sea, drainage, level)
        heights, bedrock = drainage.without_ring(heights), drainage.without_ring(bedrock)
        if level:
            heights = self.originals[level] + _extended(heights - self.originals[level])
        return Eroded(heights, np.fmax(heights - bedrock, 0))

    def _cut_valleys(
        self, heights: Floats, bedrock: Floats, sea: Bools, drainage: Drainage, level: int
    ) -> None:
        is_coarsest = level == len(self.originals) - 1
        rounds = _COARSEST_ROUNDS if is_coarsest and heights.size < 2**19 else _ROUNDS
        years, largest = (1, math.inf) if is_coarsest else (_FINER_TIME, _FINER_CATCHMENT)
        rate = (
            ERODIBILITY * self.settings.years * years / rounds * math.sqrt(math.prod(self.spacing_at(level)))
        )
        outlet = self.limits[0], 0.3 * max(self.heights.shape) * max(self.spacing)
        talus = self.settings.talus or max(_TALUS, _STEEP_TALUS * self.steepness)
        lowered = np.full(heights.size, np.nan)
        for _ in range(rounds):
            heights[sea] = self.settings.sea_level
            drainage.fill(heights, 0.02 * self.steepness)
            reach = drainage.catchments()
            reach -= _HILLSLOPE
            np.sqrt(np.minimum(reach, largest, out=reach), out=reach)
            reach *= rate
            incise(drainage.filled, drainage.neighbours, drainage.order, reach, outlet, lowered)
            slide(np.minimum(lowered, heights, out=lowered), drainage.neighbours, talus, heights)
            np.minimum(np.minimum(bedrock, lowered, out=bedrock), heights, out=bedrock)

    def _lay_sediment(self, heights: Floats, sea: Bools, drainage: Drainage, level: int) -> None:
        """Fill each basin up to a floodplain, and spread fans from the slopes around it."""
        floodplain = self.settings.floodplain or 0.05 * self.steepness
        heights[sea] = self.settings.sea_level
        drainage.fill(heights, floodplain)
        if level < _FAN_LEVELS:
            for _ in range(_FAN_ROUNDS // 2):
                spread(drainage.filled, drainage.neighbours, _FAN_SLOPE * floodplain, heights)
                spread(heights, drainage.neighbours, _FAN_SLOPE * floodplain, drainage.filled)
            heights[:] = drainage.filled
            heights[sea] = self.settings.sea_level
            drainage.fill(heights, floodplain / 5)  # Fans may have dammed a valley.
        np.minimum(drainage.filled, self.limits[1], out=heights)


def _halved(grid: Floats) -> Floats:
    """Filter by [1, 2, 1] / 4 along both axes, and keep the samples with even indices."""
    for _ in range(2):
        padded = np.pad(grid, ((1, 1), (0, 0)), "edge")
        grid = ((padded[:-2:2] + 2 * padded[1:-1:2] + padded[2::2]) / 4).T
    return np.ascontiguousarray(grid)


def _refined(coarse: Floats, window: Window, shift: tuple[Floats | float, Floats | float] = (0, 0)) -> Floats:
    """Interpolate a window of the finer grid, with its columns and rows moved by `shift`."""
    columns, rows = (
        np.broadcast_to((index + moved) / 2, window.shape).clip(0, size - 1).ravel()
        for index, moved, size in zip(indices(window), shift, coarse.shape[::-1], strict=True)
    )
    fine = np.empty(rows.size)
    catmull_rom(np.ascontiguousarray(coarse), 0, 0, columns, rows, fine)
    return fine.reshape(window.shape)


def _bands(shape: tuple[int, ...]) -> list[Window]:
    """Divide a grid into windows of whole rows, small enough for temporary arrays to cost little."""
    rows = max(1, 2**16 // shape[1])
    return [Window(top, min(top + rows, shape[0]), 0, shape[1]) for top in range(0, shape[0], rows)]


def _extended(grid: Floats) -> Floats:
    """Replace each NaN by a smooth continuation of the values, or by 0 if there are none."""
    known = ~np.isnan(grid)
    if known.all() or not known.any():
        return grid if known.all() else np.zeros(grid.shape)
    whole = np.where(known, grid, 0)
    with np.errstate(invalid="ignore"):
        coarse = _extended(_halved(whole) / _halved(known.astype(np.float32)))
    for band in _bands(grid.shape):
        np.copyto(whole[band.top : band.bottom], _refined(coarse, band), where=~known[band.top : band.bottom])
    return whole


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
