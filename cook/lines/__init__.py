"""Breaklines and rims, noded onto a level's lattice and cut into tiles."""
