"""Rivers, lakes, the sea, and the water mask."""
