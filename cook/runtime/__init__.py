"""Read a tileset: choose tiles for a camera, load and stitch them, and query the ground."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cook.runtime.buffers import Buffers as Buffers
    from cook.runtime.buffers import make_buffers as make_buffers
    from cook.runtime.cut import load_tile as load_tile
    from cook.runtime.loader import Loader as Loader
    from cook.runtime.lod import ByDistance as ByDistance
    from cook.runtime.lod import ByScreenError as ByScreenError
    from cook.runtime.lod import choose_tiles as choose_tiles
    from cook.runtime.splats import read_weights as read_weights
    from cook.runtime.stitching import Mesh as Mesh
    from cook.runtime.stitching import stitch as stitch
    from cook.runtime.surface import HeightSurface as HeightSurface
    from cook.runtime.surface import Hit as Hit
    from cook.runtime.surface import SurfaceStack as SurfaceStack
    from cook.runtime.tileset import Tileset as Tileset
    from cook.tiling import TileId as TileId

_MODULES = {
    "buffers": ("Buffers", "make_buffers"),
    "cut": ("load_tile",),
    "loader": ("Loader",),
    "lod": ("ByDistance", "ByScreenError", "choose_tiles"),
    "splats": ("read_weights",),
    "stitching": ("Mesh", "stitch"),
    "surface": ("HeightSurface", "Hit", "SurfaceStack"),
    "tileset": ("TileId", "Tileset"),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
