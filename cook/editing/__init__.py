"""Applying a recipe to heights: steps, targets, masks, tools, roads, water and paint."""
