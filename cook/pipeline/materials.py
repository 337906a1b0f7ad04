"""Paint, as a tile carries it: a material for each vertex, vertices along borders, and splat images.

Each function depends on places alone, never on the tile that asks, so neighbours agree.
"""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Bytes, Floats
from cook.editing.asset import Asset
from cook.surface.materials import NO_GROUND, PaintedWindow, cells_across, materials_at, painted_windows
from cook.surface.splat import weights_over
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import digest

LAYERS_IN_AN_IMAGE = 4

_MOST_ALONG_AN_EDGE = 4096  # Probes; more would fall within a few lattice units of each other.


def layer_table(asset: Asset) -> list[dict[str, Any]]:
    """`layers` in layer.json: a vertex's material, and a channel of the splat images, is an index into it."""
    return [dict(layer) for layer in asset.paint.layers] if asset.paint else []


def splat_count(asset: Asset) -> int:
    """How many images `splat_images` returns."""
    return math.ceil(len(layer_table(asset)) / LAYERS_IN_AN_IMAGE)


def paint_digest(terrain: Terrain, rect: Rect, cells: int | None = None) -> str:
    """A key for all that the functions here read for `rect`. `cells` is `tile_cells` unless given."""
    if (paint := terrain.asset.paint) is None:
        return ""
    cells = cells or terrain.tile_cells
    parts = terrain.parts(rect.grown(rect.width / cells, rect.height / cells))
    return digest(cells, *(paint.digest(terrain.views.index(view), part.window) for view, part in parts))


def vertex_materials(terrain: Terrain, x: Floats, y: Floats) -> Bytes:
    """The payload of a tile's material extension, for vertices at these places."""
    return materials_at(terrain, x, y)


def border_points(terrain: Terrain, rect: Rect) -> tuple[Floats, Floats]:
    """Places on either side of the borders between materials, in a finest tile.

    They are the centres of the cells along each border, and a pair of places exactly on the tile's edge
    wherever a border crosses it. `rect` may be just an edge, with no width or no height.
    """
    found = [np.empty((2, 0))]
    if terrain.asset.paint is not None:
        edges = [rect._replace(west=x, east=x) for x in (rect.west, rect.east)]
        edges += [rect._replace(south=y, north=y) for y in (rect.south, rect.north)]
        found += [_crossings(terrain, edge) for edge in dict.fromkeys(edges) if edge.width or edge.height]
        if rect.width and rect.height:
            found += [points for piece in terrain.pieces(rect) for points in _centres(terrain, piece, rect)]
    x, y = np.unique(np.concatenate(found, axis=1), axis=1)
    if terrain.kept is None:
        return x, y
    keep = shapely.intersects_xy(terrain.kept, x, y)
    return x[keep], y[keep]


def _crossings(terrain: Terrain, edge: Rect) -> Floats:
    """Probe an edge in the middle of each cell's length, and keep the probes beside a change."""
    count = min(max(cells_across(terrain, edge)), _MOST_ALONG_AN_EDGE)
    along = (np.arange(count) + 0.5) / count
    x, y = edge.west + edge.width * along, edge.south + edge.height * along
    materials = materials_at(terrain, x, y)
    change = (materials[1:] != materials[:-1]) & ~np.isnan(np.diff(terrain.heights(x, y)))
    keep = np.append(change, False) | np.append(False, change)
    return np.stack([x[keep], y[keep]])


def _centres(terrain: Terrain, piece: Rect, rect: Rect) -> Iterator[Floats]:
    for window in painted_windows(terrain, piece):
        rows, columns = np.nonzero(_along_borders(window))
        x, y = window.position(columns.astype(float) + 0.5, rows.astype(float) + 0.5)
        keep = window.owns(piece, x, y) & (x > rect.west) & (y > rect.south)
        yield np.stack([x[keep], y[keep]])


def _along_borders(window: PaintedWindow) -> Bools:
    """The cells beside another material. Where a border runs straight along an axis, every other one."""
    materials = window.materials
    beside, spare = np.zeros((2, *materials.shape), bool)
    for cells, flags, straight, first in (
        (materials, beside, spare, window.window.top),
        (materials.T, beside.T, spare.T, window.window.left),
    ):
        before, after = cells[:, :-1], cells[:, 1:]
        change = (before != after) & (before != NO_GROUND) & (after != NO_GROUND)
        flags[:, :-1] |= change
        flags[:, 1:] |= change
        same = (cells[:-2] == cells[1:-1]) & (cells[2:] == cells[1:-1])
        odd = np.arange(first + 1, first + len(cells) - 1)[:, None] % 2 == 1
        straight[1:-1, 1:-1] |= odd & same[:, :-2] & same[:, 1:-1] & same[:, 2:]
    return beside & ~spare


def splat_images(terrain: Terrain, rect: Rect, cells: int) -> list[bytes]:
    """RGBA PNGs of the weights, four layers to an image, north row first, with a pixel on each corner.

    They are `cells` + 1 pixels across, or fewer where the tile has fewer samples. The base layers sum to 255.
    """
    if terrain.asset.paint is None:
        return []
    from PIL import Image

    weights = weights_over(terrain, rect, cells)
    images = []
    for first in range(0, len(weights), LAYERS_IN_AN_IMAGE):
        pixels = np.zeros((*weights.shape[1:], LAYERS_IN_AN_IMAGE), np.uint8)
        layers = weights[first : first + LAYERS_IN_AN_IMAGE]
        pixels[..., : len(layers)] = layers.transpose(1, 2, 0)
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        images.append(file.getvalue())
    return images
