"""A tileset as the page asks for it: a description, meshes ready to upload, and the ground at a place."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cook.errors import InputError
from cook.preview.colours import WATER, height_colours, layer_colours, paint_picture, spread_colour, to_css
from cook.preview.overview import data_rect, height_range, name_of, read_rows
from cook.runtime.buffers import make_buffers
from cook.runtime.frame import Frame, to_drawing, to_geodetic
from cook.runtime.ground import layer_table
from cook.runtime.surface import HeightSurface
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from formats.manifest import Row

_SKIRT = 4  # Bounds deep: enough for a neighbour one level coarser.


class Scene:
    """One version of a tileset. Safe among threads."""

    def __init__(self, folder: Path) -> None:
        self.tileset = Tileset(folder)
        self.description = self._describe()

    def _describe(self) -> dict[str, Any]:
        tileset, tiling = self.tileset, self.tileset.tiling
        rect, (low, high) = data_rect(tileset), height_range(tileset)
        middle = np.array([rect.west + rect.east, rect.south + rect.north, low + high]) / 2
        east, north = tiling.metres(middle[1])
        extent = [float(rect.width * east), float(rect.height * north), high - low]  # Metres.
        layers = [layer for layer in layer_table(tileset.properties) if layer["name"]]
        return {
            "name": name_of(tileset),
            "globe": tiling.is_globe,
            "provider": tiling.is_globe and not tileset.tree,  # Whether CesiumTerrainProvider reads it.
            "centre": to_drawing(tiling, tiling.to_space(*middle)).tolist(),
            "rect": rect,
            "extent": extent,
            "size": math.hypot(*extent),
            "heights": [low, high],
            "ramp": height_colours(tileset, low, high),
            "water": to_css(WATER),
            "roots": [str(tile) for tile in tileset.tiles(0)],
            "levels": [
                {"tiles": tileset.count(z), "bound": tileset.error(z), "colour": to_css(spread_colour(z))}
                for z in tileset.levels
            ],
            "layers": [
                {"name": str(layer["name"]), "colour": to_css(colour)}
                for layer, colour in zip(layers, layer_colours(layers), strict=True)
            ],
        }

    def mesh(self, name: TileId) -> bytes:
        """The length of a JSON head, the head, then vertices, indices the paint as RGB, and the water mask.

        A vertex is nine float32: position from the centre, normal (zero if there is none), u, v and height.
        Skirts follow the tile's own triangles.
        """
        tileset = self.tileset
        if not tileset.has(name):
            raise InputError(f"tile {name} is not listed")
        tile, bound = tileset.read(name), tileset.error(name.level)
        centre, vertices, indices, normals = make_buffers(tileset, name, tile, skirt=_SKIRT * bound)
        points = vertices["position"] + centre
        centre = (points.min(axis=0) + points.max(axis=0)) / 2 if len(points) else centre
        heights = to_geodetic(points)[:, 2] if tileset.tiling.is_globe else points[:, 1]
        normals = np.zeros(points.shape, np.float32) if normals is None else normals
        rows = np.column_stack([points - centre, normals, vertices["uv"], heights]).astype("<f4")
        paint, row = paint_picture(tileset, name), self._rows.get(name)
        head = {
            "centre": centre.tolist(),
            "radius": float(np.linalg.norm(rows[:, :3], axis=1).max(initial=0)),
            "rect": tileset.tiling.rect(name),
            "children": [str(child) if tileset.has(child) else None for child in name.children],
            "split": self._split(name),
            "vertices": len(tile.u),
            "triangles": len(tile.triangles),
            "bytes": tileset.path(name).stat().st_size,
            "bound": row.bound if row else bound,
            "error": row and row.error,
            "rows": len(rows),
            "indices": indices.size,
            "paint": None if paint is None else paint.shape[1::-1],
            "water": None if tile.water_mask is None else tile.water_mask.shape[::-1],
        }
        text = json.dumps(head).encode()
        text += b" " * (-len(text) % 4)
        arrays = (
            rows,
            indices.astype("<u4"),
            *(each for each in (paint, tile.water_mask) if each is not None),
        )
        return b"".join([len(text).to_bytes(4, "little"), text, *(array.tobytes() for array in arrays)])

    def _split(self, name: TileId) -> tuple[float, float]:
        """Where the children meet, from 0 to 1. It is not the middle in a tile clipped to `bounds`."""
        whole, first = self.tileset.tiling.rect(name), self.tileset.tiling.rect(name.children[0])
        return first.width / whole.width, first.height / whole.height

    @cached_property
    def _rows(self) -> dict[TileId, Row]:
        return read_rows(self.tileset)

    @cached_property
    def _surface(self) -> HeightSurface:
        return HeightSurface(self.tileset)

    def ground(self, x: float, y: float) -> dict[str, Any]:
        """What `cook query` says of a place in the frame."""
        x, z = map(float, Frame.of_tileset(self.tileset).to_query(np.array(x), np.array(y)))
        height = float(self._surface.height(x, z))
        if np.isnan(height):
            raise InputError("there is no ground there on the finest level")
        normal = self._surface.normal(x, z).tolist()
        return {"at": [x, z], "height": height, "normal": normal, "material": self._surface.material(x, z)}
