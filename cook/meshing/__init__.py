"""The mesh stage: from the ground under one tile to its constrained Delaunay triangulation."""
