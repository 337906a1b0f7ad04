"""Tile formats. This module imports none of them, so that a build with nothing to do stays quick."""

# For each value of `tiles.format`: the module whose `open_encoder` gives its `Encoder`, and its index file.
FORMATS = {
    "quantized-mesh": ("cook.encoders.quantized_mesh", "layer.json"),
    "3d-tiles": ("cook.encoders.tiles3d", "tileset.json"),
    "terrarium": ("cook.encoders.raster_dem", "tiles.json"),
    "terrain-rgb": ("cook.encoders.raster_dem", "tiles.json"),
}
