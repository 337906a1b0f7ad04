"""The recipe as TOML: finding it, loading it, and reporting its errors by file and line."""
