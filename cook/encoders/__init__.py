"""Tile formats. This module imports none of them, so that a build with nothing to do stays quick."""

# For each value of `tiles.format`: the module whose `open_encoder` gives its `Encoder`.
FORMATS = {
    "quantized-mesh": "cook.encoders.quantized_mesh",
    "3d-tiles": "cook.encoders.tiles3d",
    "terrarium": "cook.encoders.raster_dem",
    "terrain-rgb": "cook.encoders.raster_dem",
}
