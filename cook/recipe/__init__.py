"""Recipes: their schema, their tools, and the terrain that results."""
