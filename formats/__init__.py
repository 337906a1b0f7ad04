"""File formats: bytes to plain data and back, one module a format.

The modules in `__all__` are public, and each has `decode` and `encode`. The others may change.
Nothing here imports `cook`, and `quantized_mesh` needs only numpy.
"""

from formats.errors import FormatError

__all__ = ["FormatError", "layer_json", "manifest", "quantized_mesh", "terrain_json", "vxlayer"]
