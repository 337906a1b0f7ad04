"""The mesher's compiled kernels: arrays in, arrays out; no files, no geography."""
