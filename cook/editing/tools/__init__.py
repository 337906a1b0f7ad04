"""The tools, one file for each tool or family. `cook.editing.tool.registry` finds them."""
