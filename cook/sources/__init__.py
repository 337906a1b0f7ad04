"""Heights by window: assets, heightmaps, rasters and mosaics of them."""
