"""What `new`, `bake` and `set` share: the parts of an asset, and how they reach the disk."""
