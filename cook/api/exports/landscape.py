"""A folder of images for the terrain systems of Unity, Unreal and Godot's Terrain3D.

The folder holds the images at the terrain's own resolution. An engine that does not accept that size gets a
resampled copy in a subfolder. landscape.json gives the figures to enter in each engine.
A split landscape has such a folder for each tile.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from cook.api.exports import Exported, Ground, Request
from cook.api.exports.images import (
    as_png,
    mask_pixels,
    mask_values,
    pack_rgba,
    regular_grid,
    sample,
    to_uint16,
    weight_pixels,
)
from cook.arrays import Array, Bools, Bytes, Floats
from cook.editing.paint.weights import FULL, apportion
from cook.errors import InputError
from cook.runtime.tileset_ground import TilesetGround
from cook.tiling import Rect

OPTIONS = ("level", "size", "height_range", "mask", "split")

_UNITY_SIZES = (33, 65, 129, 257, 513, 1025, 2049, 4097)
# Unreal's recommended sizes: the quads across a section, and the sections across a component.
_UNREAL_SIZES = dict.fromkeys((127, 253, 505, 1009), (63, 1)) | {2017: (63, 2), 4033: (63, 2), 8129: (127, 2)}
_NEAR_ENOUGH = 0.98  # A size may have this share of the samples, so that 1025 becomes 1009 and not 2017.
_FARTHEST = 65_536.0  # Metres from the origin, beyond which float32 steps by about a centimetre.
_WHITE = 65535
_MAX_SPLIT = 64
_MAX_RESAMPLED = 16_385**2  # Samples.
_UNITY_WIDTH, _UNITY_HEIGHT = 100_000, 10_000  # The most metres that one of its terrains takes.
_TERRAIN3D_SPACINGS = 0.25, 100  # The least and greatest metres between its vertices.
_TERRAIN3D_REGION_SIZES = (256, 512, 1024, 2048)  # Samples. Its map reaches 16 regions from the origin.

Size = tuple[int, int]  # Columns and rows.


class _Landscape(NamedTuple):
    """Images that run corner to corner over `rect`, north row first."""

    rect: Rect
    height_range: tuple[float, float]
    heights: Array  # uint16 over `height_range`. A hole has the height of the nearest ground.
    holes: Bools
    layers: list[dict[str, Any]]
    weights: list[Bytes]
    masks: dict[str, Array]  # uint16, by name.
    normals: Bytes

    @property
    def size(self) -> Size:
        return self.heights.shape[1], self.heights.shape[0]


_Figures = Callable[[_Landscape, tuple[float, ...]], dict[str, Any]]


def write(request: Request) -> Exported:
    if request.output.is_file():
        raise InputError(f"{request.output}: is a file, and --landscape writes a folder")
    split = 1 if request.split is None else request.split
    if not 1 <= split <= _MAX_SPLIT:
        raise InputError(f"--split: expected from 1 to {_MAX_SPLIT} tiles a side, found {split}")
    ground, note = _open_flat(request), request.workspace.note
    whole, masks = _read(request, ground, split)
    properties = _properties(ground)
    transform = properties.get("transform") or {}
    position = np.array(transform.get("position") or (0.0, 0.0, 0.0))
    if any((transform.get("rotation") or [1])[1:]):
        note("the asset's rotation is in landscape.json, but is not applied to its figures")
    shift = _corner(whole, position) * (1, 0, 1)
    if np.abs(shift).max() > _FARTHEST:
        note("the terrain is far from the origin, so the engines' figures put its north-west corner there")
    else:
        shift[:] = 0

    tiles = dict(_tiles(whole, split))
    files: dict[str, bytes] = {}
    descriptions = {name: _describe(land, position, transform, masks) for name, land in tiles.items()}
    for name, land in tiles.items():
        files |= {name + file: data for file, data in _images(land)}
    own = next(iter(tiles.values()))
    for engine, (size, figures) in _engines(own, note).items():
        folder = "" if size == own.size else f"{engine}/"
        resampled = _resampled(whole, _joined(size, split)) if folder else whole
        for name, land in _tiles(resampled, split):
            if folder:
                files |= {name + folder + file: data for file, data in _images(land)}
            if engine == "unity":  # Its file dialog lists only .raw.
                files[f"{name}{folder}heights.raw"] = files[f"{name}{folder}heights.r16"]
            corner = tuple((_corner(land, position) - shift).tolist())
            descriptions[name][engine] = {"folder": folder[:-1] or ".", **figures(land, corner)}
    _note_limits(list(descriptions.values()), note)
    if split > 1:
        listed = {"split": split, "tiles": [name[:-1] for name in tiles]}
        descriptions[""] = _describe(whole, position, transform, masks) | listed
    sea = properties.get("seaLevel")
    for name, description in descriptions.items():
        description["sea_level"] = None if sea is None else sea + float(position[1])
        files[f"{name}landscape.json"] = json.dumps(description, indent=2).encode() + b"\n"
    summary = "{}×{} samples in {} files; see landscape.json".format(*whole.size, len(files))
    facts = {"files": sorted(files), **descriptions[""]}
    return Exported({request.output / name: data for name, data in files.items()}, facts, summary)


def _engines(land: _Landscape, note: Callable[[str], None]) -> dict[str, tuple[Size, _Figures]]:
    """The size that each engine takes for a tile like `land`, and what gives its figures."""
    longest = max(land.size)
    engines: dict[str, tuple[Size, _Figures]] = {
        "unity": (_square(_UNITY_SIZES, longest), _unity),
        "unreal": (_square(tuple(_UNREAL_SIZES), longest), _unreal),
    }
    for engine, (size, _) in engines.items():
        if max(size) < _NEAR_ENOUGH * longest:
            note(f"{engine}/ has {size[0]} samples a side, the most that it takes, of {longest}; use --split")
    least, greatest = _TERRAIN3D_SPACINGS
    spacing = min(_spacing(land))
    if not least <= spacing <= greatest:
        note(
            f"Terrain3D takes a vertex_spacing of {least} to {greatest} m, so terrain3d/ is resampled to that"
        )
        cells = (
            math.floor(land.rect.width / least) if spacing < least else math.ceil(land.rect.width / greatest)
        )
        spacing = land.rect.width / max(cells, 1)
    columns, rows = (max(round(metres / spacing), 1) + 1 for metres in (land.rect.width, land.rect.height))
    if columns * rows > max(_MAX_RESAMPLED, math.prod(land.size)):
        note(f"Terrain3D would need {columns:,}×{rows:,} samples, so it gets no figures")
        return engines
    return engines | {"terrain3d": ((columns, rows), _terrain3d)}


def _note_limits(descriptions: list[dict[str, Any]], note: Callable[[str], None]) -> None:
    width, height, length = descriptions[0]["unity"]["terrain_size"]
    if max(width, length) > _UNITY_WIDTH:
        tiles = math.ceil(max(width, length) / _UNITY_WIDTH * math.isqrt(len(descriptions)))
        note(f"a terrain in Unity is at most {_UNITY_WIDTH // 1000} km wide; use --split {tiles} or more")
    if height > _UNITY_HEIGHT:
        note(f"a terrain in Unity is at most {_UNITY_HEIGHT // 1000} km high; give a smaller --height-range")
    imports = [description["terrain3d"] for description in descriptions if "terrain3d" in description]
    if not imports:
        return
    spacing = imports[0]["vertex_spacing"]
    starts = np.array([figures["import_position"] for figures in imports]) / spacing
    reach = max(np.abs(starts).max(), (starts + imports[0]["r16_size"]).max())
    region = next(
        (size for size in _TERRAIN3D_REGION_SIZES if reach <= 16 * size), _TERRAIN3D_REGION_SIZES[-1]
    )
    for figures in imports:
        figures["region_size"] = region
    if reach > 16 * region:
        note(
            f"Terrain3D reaches {16 * region:,} samples from the origin, and this {reach:,.0f}; "
            "give a smaller --size, or centre import_position"
        )
    elif np.abs(starts / region - np.rint(starts / region)).max() > 1e-6:
        note(
            f"Terrain3D moves import_position down to a multiple of {region * spacing:g} m, its regions' size"
        )


def _joined(size: Size, split: int) -> Size:
    """The size of `split` × `split` tiles of `size`, which share their edges."""
    return (size[0] - 1) * split + 1, (size[1] - 1) * split + 1


def _tiles(land: _Landscape, split: int) -> Iterator[tuple[str, _Landscape]]:
    """Each tile's folder, and the tile. x counts from the west and y from the north."""
    across, down = ((side - 1) // split for side in land.size)
    xs = np.linspace(land.rect.west, land.rect.east, split + 1).tolist()
    ys = np.linspace(land.rect.north, land.rect.south, split + 1).tolist()
    for y, x in np.ndindex(split, split):
        part = np.s_[y * down : (y + 1) * down + 1, x * across : (x + 1) * across + 1]
        tile = land._replace(
            rect=Rect(xs[x], ys[y + 1], xs[x + 1], ys[y]),
            heights=land.heights[part],
            holes=land.holes[part],
            weights=[plane[part] for plane in land.weights],
            masks={name: plane[part] for name, plane in land.masks.items()},
            normals=land.normals[part],
        )
        yield f"x{x}_y{y}/" if split > 1 else "", tile


def _open_flat(request: Request) -> Ground:
    """The ground in metres. A source that is meant for the globe is opened in a local tiling."""
    ground = request.ground()
    if not ground.frame.globe:
        return ground
    if isinstance(ground, TilesetGround):
        raise InputError(f"{request.path}: is on the globe, and a landscape is flat; export its source")
    return replace(request, settings=[*request.settings, "tiles.tiling=local"]).ground()


def _properties(ground: Ground) -> dict[str, Any]:
    if isinstance(ground, TilesetGround):
        return ground.tileset.properties
    document = ground.terrain.asset.document
    water = ground.terrain.water
    return {**(document.properties if document else {}), "seaLevel": water and water.common_level}


def _read(request: Request, ground: Ground, split: int) -> tuple[_Landscape, list[dict[str, Any]]]:
    """The images, with a whole number of cells for each tile, and what the masks' pixels stand for."""
    rect, grid = regular_grid(ground)
    columns, rows = (math.ceil((side - 1) / split) + 1 for side in request.size or grid[:2])
    size = _joined((columns, rows), split)
    metres = sample(ground, ground.heights, grid, size)
    holes = np.isnan(metres)
    heights, facts = to_uint16(request, metres)
    if holes.any():
        heights = heights[*ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)]
    layers = list(ground.layers) if ground.painted else []
    weights = _normalised([weight_pixels(ground, layer["name"], grid, size) for layer in layers], layers)
    masks, legends = {}, []
    for name in dict.fromkeys(request.mask or ()):
        masks[name], legend = mask_pixels(name, mask_values(request, name, ground, grid, size), None)
        legends.append(legend | {"image": f"masks/{name}.png"})
    normals = _normal_map(rect, facts["height_range"], heights)
    return _Landscape(rect, facts["height_range"], heights, holes, layers, weights, masks, normals), legends


def _normalised(weights: list[Bytes], layers: list[dict[str, Any]]) -> list[Bytes]:
    """The weights, with the layers that are not overlays summing to 255 again after interpolation."""
    base = [index for index, layer in enumerate(layers) if not layer.get("overlay")]
    wrong = sum((weights[index] for index in base), np.int32(0)) != FULL
    if base and wrong.any():
        shares = np.array([weights[index][wrong] for index in base], np.int32)
        for index, values in zip(base, apportion(shares, FULL), strict=True):
            weights[index][wrong] = values
    return weights


def _resampled(land: _Landscape, size: Size) -> _Landscape:
    def zoom(image: Array, order: int) -> Array:
        return ndimage.zoom(image, np.divide(size[::-1], image.shape), order=order, mode="nearest")

    weights = _normalised([zoom(plane, 1) for plane in land.weights], land.layers)
    masks = {name: zoom(plane, 1) for name, plane in land.masks.items()}
    heights = zoom(land.heights, 1)
    normals = _normal_map(land.rect, land.height_range, heights)
    return land._replace(
        heights=heights, holes=zoom(land.holes, 0), weights=weights, masks=masks, normals=normals
    )


def _square(sizes: tuple[int, ...], samples: int) -> Size:
    side = next((side for side in sizes if side >= _NEAR_ENOUGH * samples), sizes[-1])
    return side, side


def _spacing(land: _Landscape) -> tuple[float, float]:
    return land.rect.width / (land.size[0] - 1), land.rect.height / (land.size[1] - 1)


def _images(land: _Landscape) -> Iterator[tuple[str, bytes]]:
    yield "heights.r16", land.heights.astype("<u2").tobytes()
    yield "heights.png", as_png(land.heights, f"height_range = {[*land.height_range]}")
    yield "holes.png", as_png(land.holes * np.uint8(255), "white where there is no ground")
    yield "normals.png", as_png(land.normals, "red is east, green north and blue up")
    for name, plane in land.masks.items():
        yield f"masks/{name}.png", as_png(plane, name)
    for index, plane in enumerate(land.weights):
        yield _layer_file(land, index), as_png(plane, "weights")
        if index % 4 == 0:
            yield f"splat{index // 4}.png", as_png(pack_rgba(land.weights[index : index + 4]), "weights")


def _layer_file(land: _Landscape, index: int) -> str:
    name = re.sub(r"[^\w-]+", "-", land.layers[index]["name"])[:60]
    return f"layers/{index}-{name}.png"


def _normal_map(rect: Rect, height_range: tuple[float, float], heights: Array) -> Bytes:
    (low, high), (rows, columns) = height_range, heights.shape
    metres = heights * np.float32((high - low) / _WHITE)
    southward, eastward = np.gradient(metres, rect.height / (rows - 1), rect.width / (columns - 1))
    normals = np.dstack([-eastward, southward, np.ones_like(metres)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return np.rint(127.5 * normals + 127.5).astype(np.uint8)


def _corner(land: _Landscape, position: Floats) -> Floats:
    """The x, y, z (east, up, south) of the north-west sample, at the height that 0 stands for."""
    return position + np.array([land.rect.west, land.height_range[0], -land.rect.north])


def _describe(
    land: _Landscape, position: Floats, transform: dict[str, Any], masks: list[dict[str, Any]]
) -> dict[str, Any]:
    layers = [
        {**layer, "image": _layer_file(land, i), "splat": f"splat{i // 4}.png", "channel": "rgba"[i % 4]}
        for i, layer in enumerate(land.layers)
    ]
    return {
        "size": land.size,
        "spacing": _spacing(land),
        "extent": (land.rect.width, land.rect.height),
        "height_range": land.height_range,
        "offset": tuple(_corner(land, position).tolist()),
        "transform": transform or None,
        "holes": int(land.holes.sum()),
        "layers": layers,
        "masks": masks,
    }


def _unity(land: _Landscape, corner: tuple[float, ...]) -> dict[str, Any]:
    """Unity's z points north, and a terrain's position is its south-west corner."""
    low, high = land.height_range
    return {
        "resolution": land.size[0],
        "depth": 16,
        "byte_order": "Windows",
        "flip_vertically": True,
        "terrain_size": (land.rect.width, high - low, land.rect.height),
        "position": (corner[0], corner[1], -corner[2] - land.rect.height),
    }


def _unreal(land: _Landscape, corner: tuple[float, ...]) -> dict[str, Any]:
    """Unreal counts centimetres, with y south. A sample's height is (value − 32768) / 128 × the z scale."""
    (low, high), (quads, sections) = land.height_range, _UNREAL_SIZES[land.size[0]]
    step = 100 * (high - low) / _WHITE
    return {
        "resolution": land.size[0],
        "section_size": quads,
        "sections_per_component": sections**2,
        "components": (land.size[0] - 1) // (quads * sections),
        "scale": (*(100 * metres for metres in _spacing(land)), 128 * step),
        "location": (100 * corner[0], 100 * corner[2], 100 * corner[1] + 32768 * step),
    }


def _terrain3d(land: _Landscape, corner: tuple[float, ...]) -> dict[str, Any]:
    """The keys are those of the importer of Terrain3D 1.0, whose position is in metres."""
    low, high = land.height_range
    return {
        "r16_size": land.size,
        "r16_range": (corner[1], corner[1] + high - low),
        "vertex_spacing": _spacing(land)[0],
        "import_position": (corner[0], corner[2]),
        "import_scale": 1,
        "height_offset": 0,
    }
