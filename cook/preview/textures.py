"""The layers' textures, packed for the page's shader: one RGBA image for each layer."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cook.attributes.textures import Colour, open_appearance
from cook.workspace import Workspace

MAX_TEXTURED_LAYERS = 12  # WebGL 2 guarantees 16 samplers, and the shader needs four others.
TEXTURE_SIDE = 512


def layer_texture(layer: dict[str, Any], colour: Colour, images: dict[str, Path]) -> bytes:
    """`TEXTURE_SIDE`² RGBA pixels, top row first: the albedo, or else `colour`.

    Alpha is the surface height if the layer blends by `Height`, and otherwise the albedo's own.
    """
    shading = open_appearance([layer], [images], Workspace()).shadings[0]
    albedo = shading.albedo.pixels if shading.albedo else np.array([[[*colour, 255]]], np.uint8)
    bands = list(albedo.transpose(2, 0, 1))
    if shading.blend == "Height":
        bands[3] = shading.surface.pixels[..., 0] if shading.surface else np.array([[128]], np.uint8)
    size = (TEXTURE_SIDE, TEXTURE_SIDE)
    resized = [Image.fromarray(band).resize(size, Image.Resampling.BILINEAR) for band in bands]
    return Image.merge("RGBA", resized).tobytes()
