"""How each layer of paint looks: the images that its .vxlayer names, or else a plain colour."""

import colorsys
import glob
import io
import re
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Bytes
from cook.errors import InputError
from cook.workspace import Workspace, digest
from formats import vxlayer

Colour = tuple[int, int, int]  # sRGB.

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tga", ".tif", ".tiff", ".bmp")  # Tried in this order.
_FOR_BROWSERS = {"PNG": ".png", "JPEG": ".jpg", "WEBP": ".webp"}
_MAX_PIXELS = 8192**2
_KEPT_SIDE = 1024  # Larger images are reduced to this for baking.
_SHADES = (1, 0.68, 1.25, 0.84, 0.52, 1.12, 0.76, 0.6, 0.92)  # For layers whose names suggest one colour.
_COLOUR_BY_WORD = {
    "grass|meadow|lawn|turf|field": (116, 154, 78),
    "forest|wood|tree|moss|heath": (58, 104, 62),
    "snow|ice|glacier": (240, 244, 250),
    "rock|cliff|stone|granite": (134, 128, 124),
    "gravel|ballast|scree|pebble": (174, 164, 148),
    "sand|beach|dune|desert": (222, 198, 140),
    "dirt|soil|mud|earth|path|trail|clay": (146, 108, 72),
    "road|asphalt|tarmac|track": (72, 74, 80),
    "water|river|lake|sea": (78, 134, 184),
}


@dataclass(frozen=True)
class Texture:
    """A decoded image. It compares, hashes and prints by its name, which is a hash of its content."""

    name: str  # Such as "textures/0123abcd.png".
    pixels: Bytes = field(compare=False, repr=False)  # [rows, columns, 4]: RGBA.


class Shading(NamedTuple):
    """All that decides one layer's colour. Its `repr` is exact, so it can be a cache key."""

    overlay: bool
    blend: str
    tiling_metres: float
    height_contrast: float
    colour: Colour  # Used if there is no albedo.
    albedo: Texture | None
    surface: Texture | None


class Appearance(NamedTuple):
    """The look of a terrain's layers, in their order."""

    shadings: tuple[Shading, ...]
    images: list[dict[str, str]]  # For each layer, the names in `files` of its albedo, normal and surface.
    files: dict[str, bytes]  # The images, in formats that browsers read.


def open_appearance(
    layers: Sequence[dict[str, Any]], paths: Sequence[dict[str, Path]], workspace: Workspace
) -> Appearance:
    """Read the images of a layer table. `paths` gives each layer's, as `find_images` does."""
    shadings, images, files = [], [], {}
    for layer, found, colour in zip(layers, paths, layer_colours(layers), strict=True):
        textures = {}
        for key, path in found.items():
            textures[key], data = _decode(path, workspace.inputs.read(path))
            files[textures[key].name] = data
        images.append({key: texture.name for key, texture in textures.items()})
        keys = vxlayer.DEFAULTS | layer
        shadings.append(
            Shading(
                bool(keys.get("overlay")),
                keys["blend"],
                min(max(keys["tilingMetres"], 1e-6), 1e9),  # Beyond these, the arithmetic overflows.
                min(keys.get("heightContrast", vxlayer.HEIGHT_CONTRAST), 1e6),
                colour,
                textures.get("albedo"),
                textures.get("surface"),
            )
        )
    return Appearance(tuple(shadings), images, files)


def find_images(
    layer: dict[str, Any], file: Path | None, workspace: Workspace, *, to_draw: bool = True
) -> dict[str, Path]:
    """The images that a layer's .vxlayer `file` names, by key. One that is missing gets a warning.

    A name is relative to the file's folder, or else to the folder above, and may leave out its suffix.
    A layer that blends by height cannot be drawn without its `surface`, so that is an error if `to_draw`.
    """
    found = {}
    for key in vxlayer.IMAGES:
        if file is None or key not in layer:
            continue
        name = layer[key].replace("\\", "/")
        folders = (file.parent, file.absolute().parent.parent)
        matches = (path for folder in folders for path in _with_any_suffix(folder / name, workspace))
        if path := next(matches, None):
            found[key] = path
        elif to_draw and key == "surface" and layer.get("blend") == "Height":
            raise InputError(
                f"{file}: surface: found no image at {file.parent / name}, and `blend: Height` reads its "
                "heights from that; add the image, or use `blend: Weight`"
            )
        else:
            effect = "the layer gets a plain colour" if key == "albedo" else "it is left out"
            workspace.warn(f"{file}: {key}: found no image at {file.parent / name}, so {effect}")
    return found


def _with_any_suffix(path: Path, workspace: Workspace) -> list[Path]:
    matches = workspace.inputs.glob(path.parent, glob.escape(path.name) + "*")
    images = (one for one in matches if path.name in (one.name, one.stem) and one.suffix.lower() in _SUFFIXES)
    return sorted(images, key=lambda one: _SUFFIXES.index(one.suffix.lower()))


def _decode(path: Path, data: bytes) -> tuple[Texture, bytes]:
    """The texture, and a file of it that browsers read: `data` itself, or a conversion to PNG."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(io.BytesIO(data), formats=[*_FOR_BROWSERS, "TIFF", "BMP", "TGA"])
            if image.width * image.height > _MAX_PIXELS:
                raise Image.DecompressionBombError
            suffix = _FOR_BROWSERS.get(image.format or "")
            if image.mode[0] in "IF":  # Pillow would clip 16-bit and float grey to 255, not scale it.
                grey = np.nan_to_num(np.asarray(image) / (1 if image.mode == "F" else 65535))
                image = Image.fromarray(np.rint(255 * grey.clip(0, 1)).astype(np.uint8))
            image = image.convert("RGBA")
    except Image.DecompressionBombError:
        raise InputError(f"{path}: has more than the limit of {_MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise InputError(f"{path}: is damaged, or not an image; expected a PNG, JPEG or WebP") from None
    if suffix is None:
        image.save(file := io.BytesIO(), "PNG")
        data, suffix = file.getvalue(), ".png"
    size = min(image.width, _KEPT_SIDE), min(image.height, _KEPT_SIDE)
    pixels = np.dstack([np.asarray(band.resize(size, Image.Resampling.BOX)) for band in image.split()])
    return Texture(f"textures/{digest(data)[:16]}{suffix}", pixels), data


def layer_colours(layers: Sequence[dict[str, Any]]) -> list[Colour]:
    """Each layer's `tint`; else a shade of the colour that its name suggests; else one made from its name."""
    colours: list[Colour] = []
    for layer in layers:
        name = str(layer["name"]).lower()
        natural = [colour for words, colour in _COLOUR_BY_WORD.items() if re.search(words, name)]
        shades = (_shade(colour, factor) for factor in _SHADES for colour in natural)
        other = spread_colour(zlib.crc32(name.encode(errors="replace")) % 1000 + len(colours))
        tint = vxlayer.parse_tint(str(layer.get("tint")))
        colours.append(tint or next((colour for colour in shades if colour not in colours), other))
    return colours


def _shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(round(channel * factor), 255) for channel in colour)
    return red, green, blue


def spread_colour(index: int) -> Colour:
    """The colour at `index` in a series whose neighbours differ well."""
    red, green, blue = colorsys.hls_to_rgb((0.58 + index * 0.381966) % 1, 0.62, 0.6)
    return round(255 * red), round(255 * green), round(255 * blue)
