"""An asset placed in a tiling's frame: the ground that tiles are cut from and measured against."""
