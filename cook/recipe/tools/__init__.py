"""The tools, one file for each tool or family. `cook.recipe.tool.registry` finds them."""
