"""Read a tileset: load tiles, choose a level of detail, stitch, and query the ground."""
