"""One version of a tileset as the page needs it: a description, meshes, textures and ground queries."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cook.arrays import Bytes
from cook.attributes.colour import in_metres, texture_scale
from cook.attributes.textures import Colour, layer_colours, open_appearance, spread_colour
from cook.errors import InputError
from cook.files import signature
from cook.preview.colours import height_colours, paint_picture, to_css, water_colour
from cook.preview.extent import data_rect, height_range, name_of, read_rows
from cook.preview.source import CookedSource
from cook.runtime.buffers import make_buffers
from cook.runtime.frame import Frame, to_drawing, to_geodetic
from cook.runtime.ground import layer_table
from cook.runtime.splats import read_weights
from cook.runtime.surface import HeightSurface
from cook.runtime.tileset import Tileset
from cook.surface.geoid_record import sea_level
from cook.tiling import TileId
from cook.workspace import Workspace, digest
from formats import vxlayer
from formats.manifest import Row

if TYPE_CHECKING:
    from cook.preview.draft import Drafter

_SKIRT = 4  # A skirt's depth in error bounds: enough for a neighbour one level coarser.

_MAX_TEXTURED_LAYERS = 12  # WebGL 2 guarantees 16 samplers, and the shader needs four others.
_TEXTURE_SIDE = 512


class Scene:
    """One version of a tileset. Thread-safe."""

    def __init__(self, folder: Path, source: CookedSource | None = None) -> None:
        self.tileset, self._source = Tileset(folder), source
        properties = self.tileset.properties
        self._layers = [layer for layer in layer_table(properties) if layer["name"]]
        self._is_painted = bool(properties.get("splats") and properties.get("layers"))
        self.painted_layers = [str(layer["name"]) for layer in self._layers if self._is_painted]
        self._is_textured = (
            self._is_painted
            and bool(source or properties.get("images"))
            and len(self._layers) <= _MAX_TEXTURED_LAYERS
            and any("albedo" in layer or "surface" in layer for layer in self._layers)
        )
        # Steps are in the asset's own coordinates. Only a game terrain's tiles say what those are.
        self._is_game_terrain = not self.tileset.tiling.is_globe and properties.get("placement") == {}
        self.can_draft = bool(source) or self._is_game_terrain
        self._rect = data_rect(self.tileset)
        self.description = self._describe()

    def _describe(self) -> dict[str, Any]:
        tileset, tiling = self.tileset, self.tileset.tiling
        rect, (low, high) = self._rect, height_range(tileset)
        middle = np.array([rect.west + rect.east, rect.south + rect.north, low + high]) / 2
        east, north = tiling.metres(middle[1])
        extent = [float(rect.width * east), float(rect.height * north), high - low]  # Metres.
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
            "water": to_css(water_colour(tileset)),
            "roots": [str(tile) for tile in tileset.tiles(0)],
            "levels": [
                {"tiles": tileset.count(z), "bound": tileset.error(z), "colour": to_css(spread_colour(z))}
                for z in tileset.levels
            ],
            "layers": [
                {"heightContrast": vxlayer.HEIGHT_CONTRAST, **vxlayer.DEFAULTS, **layer}
                | {"name": str(layer["name"]), "colour": to_css(colour)}
                for layer, colour in zip(self._layers, layer_colours(self._layers), strict=True)
            ],
            "paintedLayers": self.painted_layers,
            "textureSide": _TEXTURE_SIDE if self._is_textured else None,
        }

    def mesh(self, name: TileId) -> bytes:
        """The length of a JSON header, the header, and then vertices, indices, paint and the water mask.

        A vertex is nine float32: position from the centre, normal (zero if there is none), u, v and height.
        Skirts follow the tile's own triangles.
        """
        tileset = self.tileset
        if not tileset.has(name):
            raise InputError(f"tile {name} is not listed")
        key = self.mesh_key(name)  # Before the files are read, in case a build replaces them meanwhile.
        tile, bound = tileset.read(name), tileset.error(name.level)
        centre, vertices, indices, normals = make_buffers(tileset, name, tile, skirt=_SKIRT * bound)
        points = vertices["position"] + centre
        centre = (points.min(axis=0) + points.max(axis=0)) / 2 if len(points) else centre
        heights = to_geodetic(points)[:, 2] if tileset.tiling.is_globe else points[:, 1]
        normals = np.zeros(points.shape, np.float32) if normals is None else normals
        rows = np.column_stack([points - centre, normals, vertices["uv"], heights]).astype("<f4")
        paint, row = self._paint(name), self._rows.get(name)
        header = {
            "key": key,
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
            "splats": math.ceil(len(self._layers) / 4) if self._is_textured else 0,  # Images in `paint`.
            "metres": in_metres(tileset.tiling.rect(name), texture_scale(tileset.tiling, self._rect)),
            "water": None if tile.water_mask is None else tile.water_mask.shape[::-1],
        }
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 4)
        arrays = (
            rows,
            indices.astype("<u4"),
            *(each for each in (paint, tile.water_mask) if each is not None),
        )
        return b"".join([len(text).to_bytes(4, "little"), text, *(array.tobytes() for array in arrays)])

    def mesh_key(self, name: TileId) -> str | None:
        """A hash that changes whenever `mesh` would give other bytes. None if there is no such tile."""
        tileset = self.tileset
        if not tileset.has(name):
            return None
        files = map(signature, [tileset.path(name), *tileset.splat_paths(name)])
        geometry = tileset.tiling.rect(name), self._rect, tileset.error(name.level), self._rows.get(name)
        children = [tileset.has(child) for child in name.children]
        return digest(list(files), geometry, children, self._layers, self._is_textured)

    def _paint(self, name: TileId) -> Bytes | None:
        """RGBA, north row first: if there are textures, the splat images one above another; else colours."""
        if self._is_textured:
            weights = read_weights(self.tileset, name)
            weights = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[2] % 4)])
            return np.vstack(np.dsplit(weights, weights.shape[2] // 4))
        colours = paint_picture(self.tileset, name)
        return None if colours is None else np.pad(colours, [(0, 0), (0, 0), (0, 1)], constant_values=255)

    def texture(self, index: int) -> bytes:
        """The image of a layer, read now: see `_layer_texture`."""
        if not self._is_textured or index >= len(self._layers):
            raise InputError(f"layer {index} has no texture")
        layer = self._layers[index]
        if self._source:
            images = self._source.images(layer)
        else:
            names = self.tileset.properties["images"][index]
            images = {key: self.tileset.folder / name for key, name in names.items()}
            if not all(
                path.resolve().is_relative_to(self.tileset.folder.resolve()) for path in images.values()
            ):
                raise InputError(f"{self.tileset.folder}: an image of layer {index} lies outside the tileset")
        return _layer_texture(layer, layer_colours(self._layers)[index], images)

    @cached_property
    def drafter(self) -> "Drafter":
        from cook.preview.draft import GAME_AXES, Drafter

        if self._is_game_terrain:
            return Drafter(GAME_AXES, folder=self.tileset.folder, layers=self.painted_layers)
        if not self._source:
            raise InputError("steps can be drafted only when the asset itself is served")
        return self._source.drafter(self._rect)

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
        """What `cook query` says of a point of the frame."""
        x, z = map(float, Frame.of_tileset(self.tileset).to_query(np.array(x), np.array(y)))
        height = float(self._surface.height(x, z))
        if np.isnan(height):
            raise InputError("there is no ground there on the finest level")
        normal = self._surface.normal(x, z).tolist()
        facts = {"at": [x, z], "height": height, "normal": normal, "material": self._surface.material(x, z)}
        if self.tileset.tiling.is_globe:
            [sea] = sea_level(self.tileset.properties.get("geoid"), np.array([x]), np.array([z]))
            facts["aboveSea"] = height - sea
        return facts


def _layer_texture(layer: dict[str, Any], colour: Colour, images: dict[str, Path]) -> bytes:
    """`_TEXTURE_SIDE`² RGBA pixels, top row first: the albedo, or else `colour`.

    Alpha is the surface height if the layer blends by `Height`, and otherwise the albedo's own.
    """
    shading = open_appearance([layer], [images], Workspace()).shadings[0]
    albedo = shading.albedo.pixels if shading.albedo else np.array([[[*colour, 255]]], np.uint8)
    bands = list(albedo.transpose(2, 0, 1))
    if shading.blend == "Height":
        bands[3] = shading.surface.pixels[..., 0] if shading.surface else np.array([[128]], np.uint8)
    size = (_TEXTURE_SIDE, _TEXTURE_SIDE)
    resized = [Image.fromarray(band).resize(size, Image.Resampling.BILINEAR) for band in bands]
    return Image.merge("RGBA", resized).tobytes()
