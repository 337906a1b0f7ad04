"""Join heightmaps that a game tool exported as tiles, named like h_x0_y0.png, into one raster."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate, islice

import numpy as np

from cook.errors import InputError
from cook.sources.grid import Window
from cook.sources.pages import hull, moved
from cook.sources.raster import PixelReader, PixelValues, Raster
from cook.workspace import Workspace, digest

_INDICES = re.compile(
    r"x_?(?P<x>-?\d{1,6})[_-]?[yz]_?(?P<y>-?\d{1,6})|y(?P<Y>-?\d{1,6})[_-]?x(?P<X>-?\d{1,6})"
)
_MOST_SEAMS = 64  # That are examined along each axis.

Tiles = dict[tuple[int, int], Raster]  # By x and y.


@dataclass(frozen=True)
class _JoinedPixels:
    tiles: tuple[tuple[Window, PixelReader], ...]

    def read(self, window: Window) -> PixelValues:
        meeting = [(at, pixels, part) for at, pixels in self.tiles if not (part := at.clipped(window)).empty]
        like = self.tiles[0][1].read(Window(0, 1, 0, 1)).values if not meeting else None
        blocks = [(part, pixels.read(moved(part, -at.top, -at.left))) for at, pixels, part in meeting]
        like = blocks[0][1].values if like is None else like
        values, masked = np.zeros((*like.shape[:-2], *window.shape), like.dtype), np.zeros(window.shape, bool)
        for part, block in blocks:
            values[..., *part.within(window)] = block.values
            masked[part.within(window)] = False if block.masked is None else block.masked
        return PixelValues(values, masked)


def join_tiles(rasters: list[Raster], workspace: Workspace) -> list[Raster]:
    """One raster in place of the heightmaps, if all are named as tiles of one set; else `rasters`.

    Tools differ in whether neighbours share a border, and in which way y runs. The tiles' edges show both.
    """
    if not (tiles := _by_index([raster for raster in rasters if raster.transform is None])):
        return rasters
    first = tiles[min(tiles)]
    widths, depths = _sizes(tiles, 0), _sizes(tiles, 1)
    across, down, up = (_seams(tiles, step) for step in ((1, 0), (0, 1), (0, -1)))
    is_reversed = up[0] < down[0] / 2
    gap, slope = np.add(across, up if is_reversed else down)
    shared = bool(gap < slope / 4 if slope or gap else first.shape[1] % 2)  # Level edges tell nothing.
    lefts, tops = (
        _starts(widths, widths, shared),
        _starts(reversed(depths) if is_reversed else depths, depths, shared),
    )
    windows = {(x, y): moved(Window(0, depths[y], 0, widths[x]), tops[y], lefts[x]) for x, y in sorted(tiles)}
    workspace.note(
        f"{first.name} and {len(tiles) - 1:,} more: joined as {len(widths)} × {len(depths)} tiles that share "
        f"{'their' if shared else 'no'} borders, with y counting {'up' if is_reversed else 'down'} the images"
    )
    joined = replace(
        first,
        key=digest([(windows[index], tiles[index].key) for index in windows]),
        shape=hull(list(windows.values())).shape,
        pixels=_JoinedPixels(tuple((windows[index], tiles[index].pixels) for index in windows)),
        areas=tuple(windows.values()),
        driver="RAW tiles" if first.driver == "RAW" else first.driver,
        check=None,
    )
    return [joined, *(raster for raster in rasters if raster.transform is not None)]


def _by_index(rasters: list[Raster]) -> Tiles:
    """Empty unless there are several, and each has indices in its name."""
    names = [os.path.basename(raster.name).lower() for raster in rasters]
    matches = [found[-1] for name in names if (found := list(_INDICES.finditer(name)))]
    if len(rasters) < 2 or len(matches) < len(rasters):
        return {}
    tiles: Tiles = {}
    rests = [match.string[: match.start()] + "*" + match.string[match.end() :] for match in matches]
    for raster, match, rest in zip(rasters, matches, rests, strict=True):
        other = tiles.setdefault((int(match["x"] or match["X"]), int(match["y"] or match["Y"])), raster)
        if other is not raster or rest != rests[0]:
            other = rasters[0] if other is raster else other
            raise InputError(
                f"{other.name} and {raster.name} are tiles of different sets; name only the heights, "
                "with a pattern such as height_x*_y*.png, or `exclude` the others"
            )
        if _format(raster) != _format(rasters[0]):
            raise InputError(f"{raster.name}: stores its samples differently from the tile {rasters[0].name}")
    return tiles


def _format(raster: Raster) -> object:
    return raster.dtype, raster.colour, raster.bits, repr(raster.nodata), raster.scale, raster.offset


def _sizes(tiles: Tiles, axis: int) -> dict[int, int]:
    """The samples across each column (axis 0) or row (axis 1) of tiles, in order, with the empty ones."""
    sizes: dict[int, int] = {}
    for index, raster in tiles.items():
        if (size := sizes.setdefault(index[axis], raster.shape[1 - axis])) != raster.shape[1 - axis]:
            side = "columns" if axis == 0 else "rows"
            raise InputError(
                f"{raster.name}: has {raster.shape[1 - axis]} {side}, but a tile in line with it has {size}"
            )
    usual = max(sizes.values())
    return {index: sizes.get(index, usual) for index in range(min(sizes), max(sizes) + 1)}


def _starts(order: Iterable[int], sizes: dict[int, int], shared: bool) -> dict[int, int]:
    order = list(order)
    return dict(zip(order, accumulate((sizes[index] - shared for index in order), initial=0), strict=False))


def _seams(tiles: Tiles, step: tuple[int, int]) -> tuple[float, float]:
    """The summed height differences across the seams to the tiles `step` on, and between samples beside them.

    The next tile is taken to lie to the right for a step in x, and below for one in y.
    """
    pairs = ((tiles[x, y], tiles.get((x + step[0], y + step[1]))) for x, y in sorted(tiles))
    gap = slope = 0.0
    for one, other in islice(((one, other) for one, other in pairs if other), _MOST_SEAMS):
        (inner, edge), (facing, beyond) = _edge(one, bool(step[0]), True), _edge(other, bool(step[0]), False)
        gap += float(np.nansum(abs(edge - facing)))
        slope += float(np.nansum(abs(edge - inner) + abs(beyond - facing))) / 2
    return gap, slope


def _edge(raster: Raster, of_columns: bool, last: bool) -> np.ndarray:
    """The first or last two columns or rows of a tile, as [2, samples]."""
    rows, columns = raster.shape
    start = ((columns if of_columns else rows) - 2) * last
    window = Window(0, rows, start, start + 2) if of_columns else Window(start, start + 2, 0, columns)
    values = raster.pixels.read(window).values.astype(np.float64).clip(-1e9, 1e9)
    values = np.tensordot([65536, 256, 1], values, 1) if values.ndim == 3 else values
    return values.T if of_columns else values
