"""Sources that are not grids: point clouds, triangulated surfaces, contours and spot heights."""
