"""The compiled loops of the tools. They are imported on first use: reading a recipe needs no numba."""
