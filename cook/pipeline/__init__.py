"""Plan the tiles, cook each one, and publish them."""
