"""Checks on written tiles. They share no code with the mesher, so they do not repeat its bugs."""
