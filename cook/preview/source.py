"""The source that the shown tileset was cooked from, for what its tiles do not record."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cook.attributes.textures import find_images
from cook.errors import CookError, InputError
from cook.pipeline.cache import store_folder
from cook.recipe.discover import AssetSource, Overrides
from cook.runtime.opening import open_terrain
from cook.store import Store
from cook.tiling import Rect
from cook.workspace import Workspace

if TYPE_CHECKING:
    from cook.preview.draft import Drafter
    from cook.surface.terrain import Terrain


class CookedSource:
    """It is opened on first use, with the build's cache, so that slow steps are not prepared again."""

    def __init__(self, asset: AssetSource, overrides: Overrides, output: Path) -> None:
        self._asset, self._overrides, self._output = asset, overrides, output

    @cached_property
    def _terrain(self) -> "Terrain":
        workspace = Workspace(store=Store(None, store_folder(self._output, None)))
        with _brief_errors():
            return open_terrain(self._asset, self._overrides, workspace)

    def drafter(self, rect: Rect) -> "Drafter":
        """`rect` is the part of the tiling's frame that holds the data."""
        from cook.preview.draft import Drafter

        terrain = self._terrain
        middle, _ = terrain.projection.inverse(*np.reshape(rect, (2, 2, 1)).mean(axis=0))
        return Drafter(terrain.projection, terrain.asset.crs, float(middle[0]), terrain.tiling.is_globe)

    def images(self, layer: dict[str, Any]) -> dict[str, Path]:
        """The images that a layer's .vxlayer names, by key."""
        paint = self._terrain.asset.paint
        pairs = zip(paint.layers, paint.files, strict=True) if paint else ()
        file = next((file for known, file in pairs if known["name"] == layer["name"]), None)
        workspace = Workspace(on_warning=logging.getLogger("cook").warning)
        return find_images(layer, file, workspace, to_draw=False)  # The page should still show the rest.


@contextmanager
def _brief_errors() -> Iterator[None]:
    """The source did cook, so an error comes from a later change. The next build gives its details."""
    try:
        yield
    except CookError as error:
        raise InputError("the recipe has an error; fix that first") from error
