"""Layers of material over the ground, as byte weights at every sample."""
