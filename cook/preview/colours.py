"""The colours that the page and the report share."""

import colorsys
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from cook.arrays import Bytes, Floats
from cook.runtime.splats import read_weights
from cook.runtime.tileset import Tileset
from cook.tiling import TileId

Colour = tuple[int, int, int]

# Textures are never opened, so a layer's name is all there is to go by.
_BY_WORD = {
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
_LAND = ((104, 148, 104), (160, 180, 120), (216, 204, 146), (184, 150, 114), (168, 156, 150), (246, 246, 244))
_SEA = ((22, 48, 98), (52, 100, 156), (132, 180, 208))
_LOWEST_LAND = -550  # Metres: the Dead Sea's shore, less the deepest geoid.
_STOPS = 256


def height_colours(tileset: Tileset, low: float, high: float) -> list[Colour]:
    """Evenly spaced stops from `low` to `high`. On the globe, data with a sea floor is blue below zero."""
    if not tileset.tiling.is_globe or low > _LOWEST_LAND:
        return list(_LAND)
    heights = np.linspace(low, high, _STOPS)
    sea, land = ramp(_SEA, 1 - heights / low), ramp(_LAND, heights / max(high, 1))
    colours = np.where(heights[:, None] < 0, sea, land)
    return [(red, green, blue) for red, green, blue in colours.round().astype(int).tolist()]


def spread_colour(index: int) -> Colour:
    """Colours that differ well from their neighbours in the series."""
    red, green, blue = colorsys.hls_to_rgb((0.58 + index * 0.381966) % 1, 0.62, 0.6)
    return round(255 * red), round(255 * green), round(255 * blue)


def layer_colours(layers: Sequence[dict[str, Any]]) -> list[Colour]:
    """A colour for each layer, no two alike: a natural one where its name suggests it."""
    colours: list[Colour] = []
    for layer in layers:
        name = str(layer["name"]).lower()
        natural = (colour for words, colour in _BY_WORD.items() if re.search(words, name))
        other = spread_colour(zlib.crc32(name.encode(errors="replace")) % 1000 + len(colours))
        colours.append(next((colour for colour in natural if colour not in colours), other))
    return colours


def to_css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def ramp(stops: Sequence[Colour], shares: Floats) -> Floats:
    """The colours at `shares`, from 0 to 1, of the way along evenly spaced stops."""
    places = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(shares, places, channel) for channel in zip(*stops, strict=True)], axis=-1)


def paint_picture(tileset: Tileset, tile: TileId) -> Bytes | None:
    """A tile's splat images blended to RGB, north row first; None if it has none."""
    if not tileset.splat_paths(tile):
        return None
    weights, layers = read_weights(tileset, tile), tileset.properties["layers"]
    colours, shares = np.array(layer_colours(layers), np.float32), weights / np.float32(255)
    overlays = np.array([bool(layer.get("overlay")) for layer in layers])
    picture = shares[:, :, ~overlays] @ colours[~overlays]
    for index in np.flatnonzero(overlays):
        picture += (colours[index] - picture) * shares[:, :, index, None]
    return picture.round().clip(0, 255).astype(np.uint8)
