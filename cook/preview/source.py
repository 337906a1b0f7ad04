"""The source that the shown tileset was cooked from, for what its tiles do not record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cook.attributes.textures import find_images
from cook.errors import CookError, InputError
from cook.pipeline.cache import store_folder
from cook.recipe.discover import AssetSource, Overrides
from cook.runtime.opening import open_terrain
from cook.store import Store
from cook.workspace import Workspace

if TYPE_CHECKING:
    from cook.preview.draft import Drafter
    from cook.surface.terrain import Terrain


class CookedSource:
    """It is opened on first use, with the build's cache, so that slow steps are not prepared again."""

    def __init__(self, asset: AssetSource, overrides: Overrides, output: Path, recipe_folder: Path) -> None:
        self._asset, self._overrides = asset, overrides
        self._output, self._recipe_folder = output, recipe_folder

    @cached_property
    def _terrain(self) -> "Terrain":
        workspace = Workspace(store=Store(None, store_folder(self._output, None)))
        with _brief_errors():
            return open_terrain(self._asset, self._overrides, workspace)

    def drafter(self, layers: list[str], is_game_terrain: bool) -> "Drafter":
        """A game terrain's coordinates are known, so only its recipe is read."""
        from cook.editing.asset import find_recipe
        from cook.preview.draft import Drafter

        with _brief_errors():
            recipe, _ = find_recipe(self._asset, self._overrides, Workspace())
        earlier_tools = frozenset(step.tool for step in recipe.steps if step.enabled)
        drafter = Drafter(self._recipe_folder, layers, earlier_tools)
        if is_game_terrain:
            return drafter
        terrain = self._terrain
        return replace(
            drafter, projection=terrain.projection, crs=terrain.asset.crs, is_globe=terrain.tiling.is_globe
        )

    def images(self, layer: dict[str, Any]) -> dict[str, Path]:
        """The images that a layer's .vxlayer names, by key."""
        paint = self._terrain.asset.paint
        pairs = zip(paint.layers, paint.files, strict=True) if paint else ()
        file = next((file for known, file in pairs if known["name"] == layer["name"]), None)
        return find_images(layer, file, Workspace())


@contextmanager
def _brief_errors() -> Iterator[None]:
    """The source did cook, so an error comes from a later change. The next build gives its details."""
    try:
        yield
    except CookError as error:
        raise InputError("the recipe has an error; fix that first") from error
