"""Tilesets at a destination: a folder, an object store or a web server."""

import re


def is_url(path: object) -> bool:
    """Whether `path` starts with a URL scheme. A `Path` keeps only one of the two slashes."""
    return re.match(r"(?i)[a-z][a-z0-9+]+:[/\\]", str(path)) is not None
