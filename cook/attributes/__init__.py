"""What a tile carries besides its geometry: normals, a water mask, materials and images."""
