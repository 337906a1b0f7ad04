"""River and thermal erosion, and the drainage that they follow."""
