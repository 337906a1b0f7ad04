"""Compiled kernels that fit a triangulated irregular network (TIN) to samples. Start at mesher.py."""
