"""The formats that `export` writes. Each gives a file's bytes, and facts about it."""
