"""The colours that the page and the report share."""

from collections.abc import Sequence

import numpy as np

from cook.arrays import Bytes, Floats
from cook.attributes.textures import Colour, layer_colours
from cook.runtime.splats import read_weights
from cook.runtime.tileset import Tileset
from cook.tiling import TileId

_WATER = (70, 126, 180)
_WATER_NAMES = ("water", "sea", "lake", "river")
_LAND = ((104, 148, 104), (160, 180, 120), (216, 204, 146), (184, 150, 114), (168, 156, 150), (246, 246, 244))
_SEA = ((22, 48, 98), (52, 100, 156), (132, 180, 208))
_LOWEST_LAND = -550  # Metres: the Dead Sea's shore, less the lowest geoid height.
_STOPS = 256


def height_colours(tileset: Tileset, low: float, high: float) -> list[Colour]:
    """Evenly spaced stops from `low` to `high`. On the globe, data with a sea floor is blue below zero."""
    if not tileset.tiling.is_globe or low > _LOWEST_LAND:
        return list(_LAND)
    heights = np.linspace(low, high, _STOPS)
    sea, land = ramp(_SEA, 1 - heights / low), ramp(_LAND, heights / max(high, 1))
    colours = np.where(heights[:, None] < 0, sea, land)
    return [(red, green, blue) for red, green, blue in colours.round().astype(int).tolist()]


def water_colour(tileset: Tileset) -> Colour:
    """The colour of the water mask. It hides the paint, so a layer that stands for water lends its own."""
    layers = tileset.properties.get("layers") or []
    pairs = zip(layers, layer_colours(layers), strict=True)
    return next((colour for layer, colour in pairs if str(layer["name"]).lower() in _WATER_NAMES), _WATER)


def to_css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def ramp(stops: Sequence[Colour], shares: Floats) -> Floats:
    """The colours at `shares`, from 0 to 1, of the way along evenly spaced stops."""
    positions = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(shares, positions, channel) for channel in zip(*stops, strict=True)], axis=-1)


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
