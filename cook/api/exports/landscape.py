"""A folder of images for the terrain systems of Unity, Unreal and Godot's Terrain3D.

The folder holds the images at the terrain's own resolution. An engine that does not accept that size gets a
resampled copy in a subfolder. landscape.json gives the figures to enter in each engine.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import ndimage

from cook.api.exports import Exported, Request
from cook.api.exports.images import as_png, pack_rgba, regular_grid, sample, to_uint16, weight_pixels
from cook.arrays import Array, Bools, Bytes
from cook.editing.paint.weights import FULL, apportion
from cook.errors import InputError
from cook.runtime.tile_ground import TileGround
from cook.tiling import Rect

if TYPE_CHECKING:
    from cook.runtime.asset_ground import AssetGround

OPTIONS = ("level", "size", "height_range")

_UNITY_SIZES = (33, 65, 129, 257, 513, 1025, 2049, 4097)
# Unreal's recommended sizes: the quads across a section, and the sections across a component.
_UNREAL_SIZES = dict.fromkeys((127, 253, 505, 1009), (63, 1)) | {2017: (63, 2), 4033: (63, 2), 8129: (127, 2)}
_NEAR_ENOUGH = 0.98  # A size may have this share of the samples, so that 1025 becomes 1009 and not 2017.
_FARTHEST = 65_536.0  # Metres from the origin, beyond which float32 steps by about a centimetre.
_WHITE = 65535

Size = tuple[int, int]  # Columns and rows.


class _Landscape(NamedTuple):
    """Images that run corner to corner over `rect`, north row first."""

    rect: Rect
    height_range: tuple[float, float]
    heights: Array  # uint16 over `height_range`. A hole has the height of the nearest ground.
    holes: Bools
    layers: list[dict[str, Any]]
    weights: list[Bytes]

    @property
    def size(self) -> Size:
        return self.heights.shape[1], self.heights.shape[0]


def write(request: Request) -> Exported:
    if request.output.is_file():
        raise InputError(f"{request.output}: is a file, and --landscape writes a folder")
    ground = _open_flat(request)
    land = _read(request, ground)
    transform = _properties(ground).get("transform") or {}
    east, up, south = transform.get("position") or (0, 0, 0)
    if any((transform.get("rotation") or [1])[1:]):
        request.workspace.note("the asset's rotation is in landscape.json, but is not applied to its figures")
    corner = (land.rect.west + east, land.height_range[0] + up, south - land.rect.north)
    longest = max(land.size)
    sizes = {
        "unity": _square(_UNITY_SIZES, longest),
        "unreal": _square(tuple(_UNREAL_SIZES), longest),
        "terrain3d": _with_square_cells(land),
    }
    files = dict(_images(land))
    description = _describe(land, corner, transform)
    if max(abs(corner[0]), abs(corner[2])) > _FARTHEST:
        request.workspace.note(
            "the terrain is far from the origin, so the engines' figures put its north-west corner there"
        )
        corner = (0.0, corner[1], 0.0)
    for (engine, size), figures in zip(sizes.items(), (_unity, _unreal, _terrain3d), strict=True):
        folder = "." if size == land.size else engine
        if size != land.size:
            files |= {f"{engine}/{name}": data for name, data in _images(_resampled(land, size))}
        if max(size) < _NEAR_ENOUGH * longest:
            request.workspace.note(
                f"{engine}/ has {size[0]} samples a side, the most that it takes, of {longest}"
            )
        description[engine] = {"folder": folder, **figures(land, size, corner)}
    for_unity = "" if sizes["unity"] == land.size else "unity/"
    files[f"{for_unity}heights.raw"] = files[f"{for_unity}heights.r16"]  # Its file dialog lists only .raw.
    files["landscape.json"] = json.dumps(description, indent=2).encode() + b"\n"
    summary = "{}×{} samples in {} files; see landscape.json".format(*land.size, len(files))
    facts = {"files": sorted(files), **description}
    return Exported({request.output / name: data for name, data in files.items()}, facts, summary)


def _open_flat(request: Request) -> "AssetGround | TileGround":
    """The ground in metres. A source that is meant for the globe is opened in a local tiling."""
    ground = request.ground()
    if not ground.frame.globe:
        return ground
    if isinstance(ground, TileGround):
        raise InputError(f"{request.path}: is on the globe, and a landscape is flat; export its source")
    return replace(request, settings=[*request.settings, "tiles.tiling=local"]).ground()


def _properties(ground: "AssetGround | TileGround") -> dict[str, Any]:
    if isinstance(ground, TileGround):
        return ground.tileset.properties
    document = ground.terrain.asset.document
    return document.properties if document else {}


def _read(request: Request, ground: "AssetGround | TileGround") -> _Landscape:
    rect, grid = regular_grid(ground)
    metres = sample(ground, ground.heights, grid, request.size)
    holes = np.isnan(metres)
    heights, facts = to_uint16(request, metres)
    if holes.any():
        heights = heights[*ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)]
    layers = list(ground.layers) if ground.painted else []
    weights = [weight_pixels(ground, layer["name"], grid, request.size) for layer in layers]
    return _Landscape(rect, facts["height_range"], heights, holes, layers, _normalised(weights, layers))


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
    return land._replace(heights=zoom(land.heights, 1), holes=zoom(land.holes, 0), weights=weights)


def _square(sizes: tuple[int, ...], samples: int) -> Size:
    side = next((side for side in sizes if side >= _NEAR_ENOUGH * samples), sizes[-1])
    return side, side


def _with_square_cells(land: _Landscape) -> Size:
    spacing = min(_spacing(land, land.size))
    return round(land.rect.width / spacing) + 1, round(land.rect.height / spacing) + 1


def _spacing(land: _Landscape, size: Size) -> tuple[float, float]:
    return land.rect.width / (size[0] - 1), land.rect.height / (size[1] - 1)


def _images(land: _Landscape) -> Iterator[tuple[str, bytes]]:
    yield "heights.r16", land.heights.astype("<u2").tobytes()
    yield "heights.png", as_png(land.heights, f"height_range = {[*land.height_range]}")
    yield "holes.png", as_png(land.holes * np.uint8(255), "white where there is no ground")
    yield "normals.png", as_png(_normal_map(land), "red is east, green north and blue up")
    for index, plane in enumerate(land.weights):
        yield _layer_file(land, index), as_png(plane, "weights")
        if index % 4 == 0:
            yield f"splat{index // 4}.png", as_png(pack_rgba(land.weights[index : index + 4]), "weights")


def _layer_file(land: _Landscape, index: int) -> str:
    name = re.sub(r"[^\w-]+", "-", land.layers[index]["name"])[:60]
    return f"layers/{index}-{name}.png"


def _normal_map(land: _Landscape) -> Bytes:
    low, high = land.height_range
    metres = land.heights * np.float32((high - low) / _WHITE)
    southward, eastward = np.gradient(metres, *_spacing(land, land.size)[::-1])
    normals = np.dstack([-eastward, southward, np.ones_like(metres)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return np.rint(127.5 * normals + 127.5).astype(np.uint8)


# Below, `corner` is the x, y, z (east, up, south) of the north-west sample, at the height that 0 stands for.


def _describe(land: _Landscape, corner: tuple[float, ...], transform: dict[str, Any]) -> dict[str, Any]:
    layers = [
        {**layer, "image": _layer_file(land, i), "splat": f"splat{i // 4}.png", "channel": "rgba"[i % 4]}
        for i, layer in enumerate(land.layers)
    ]
    return {
        "size": land.size,
        "spacing": _spacing(land, land.size),
        "extent": (land.rect.width, land.rect.height),
        "height_range": land.height_range,
        "offset": corner,
        "transform": transform or None,
        "holes": int(land.holes.sum()),
        "layers": layers,
    }


def _unity(land: _Landscape, size: Size, corner: tuple[float, ...]) -> dict[str, Any]:
    """Unity's z points north, and a terrain's position is its south-west corner."""
    low, high = land.height_range
    return {
        "resolution": size[0],
        "depth": 16,
        "byte_order": "Windows",
        "flip_vertically": True,
        "terrain_size": (land.rect.width, high - low, land.rect.height),
        "position": (corner[0], corner[1], -corner[2] - land.rect.height),
    }


def _unreal(land: _Landscape, size: Size, corner: tuple[float, ...]) -> dict[str, Any]:
    """Unreal counts centimetres, with y south. A sample's height is (value − 32768) / 128 × the z scale."""
    (low, high), (quads, sections) = land.height_range, _UNREAL_SIZES[size[0]]
    step = 100 * (high - low) / _WHITE
    return {
        "resolution": size[0],
        "section_size": quads,
        "sections_per_component": sections**2,
        "components": (size[0] - 1) // (quads * sections),
        "scale": (*(100 * metres for metres in _spacing(land, size)), 128 * step),
        "location": (100 * corner[0], 100 * corner[2], 100 * corner[1] + 32768 * step),
    }


def _terrain3d(land: _Landscape, size: Size, corner: tuple[float, ...]) -> dict[str, Any]:
    """The keys are those of its importer, whose position counts samples."""
    spacing, (low, high) = _spacing(land, size)[0], land.height_range
    return {
        "r16_size": size,
        "r16_range": (corner[1], corner[1] + high - low),
        "vertex_spacing": spacing,
        "import_position": (round(corner[0] / spacing), round(corner[2] / spacing)),
        "import_scale": 1,
        "height_offset": 0,
    }
