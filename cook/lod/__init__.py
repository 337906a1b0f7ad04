"""The pyramid: which tiles exist, their error bounds and constraints, and the min/max quadtree."""
