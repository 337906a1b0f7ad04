"""Checks on written tiles. They share no code with the mesher, so that they can catch it."""
