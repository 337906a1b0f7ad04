"""The steps and layers of a recipe as it is saved now, whether or not it cooks."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cook.editing.paint.layers import PaintLayer
from cook.errors import CookError, InputError, reading
from cook.inputs import Inputs
from cook.preview.recipe_file import RecipeFile
from cook.preview.typed import PageRequest, validate
from cook.recipe.load import TomlDocument, with_bases
from cook.recipe.splicing import TableList, parse
from cook.workspace import Workspace


class ItemReference(PageRequest):
    """An item as the page last saw it. Its key guards against changing another that has taken its place."""

    index: int
    key: str


class Item(NamedTuple):
    """A step or a layer."""

    table: dict[str, Any]
    key: str
    recipe: Path  # The file that holds it.
    own_index: int | None  # Its place in the recipe that the page writes. None if it is inherited.


class Outline:
    def __init__(self, file: RecipeFile, base: Path | None) -> None:
        """`base` is the asset's own recipe, if `file` comes on top of that."""
        self.path, self.data = file.path, file.read()
        self.text = file.text(self.data)
        with reading(self.path):
            extended = with_bases(self.path, Inputs())[:-1] if "extends" in parse(self.text) else []
            self.bases: list[TomlDocument] = [*with_bases(base, Inputs()), *extended]
            self.steps, self.layers = self._items("steps"), self._items("layers")

    @cached_property
    def shadings(self) -> list[dict[str, Any]]:
        """Each layer's row of the layer table."""
        return [shading_of(layer.table, layer.recipe.parent) for layer in self.layers]

    @property
    def layer_names(self) -> list[str]:
        return [shading["name"] for shading in self.shadings]

    def inherited(self, table: str) -> dict[str, Any]:
        """The settings that the bases give a table such as `mesh`."""
        tables = [base.data[table] for base in self.bases if isinstance(base.data.get(table), dict)]
        return {key: value for settings in tables for key, value in settings.items()}

    def _items(self, name: str) -> list[Item]:
        items = []
        for base in self.bases:
            with reading(base.name):
                entries = TableList(f"{base.text}\n", name).entries
            items += [Item(entry.table, entry.key, Path(base.name), None) for entry in entries]
        own = TableList(self.text, name).entries
        return items + [Item(entry.table, entry.key, self.path, index) for index, entry in enumerate(own)]


def shading_of(layer: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A layer's row of the layer table. One that is invalid has only a name: the build says what is wrong."""
    try:
        return dict(validate(PaintLayer, layer, folder).entry(Workspace()))
    except CookError:
        return {"name": str(layer.get("name") or Path(str(layer.get("file", ""))).stem)}


def find(items: list[Item], reference: ItemReference) -> int:
    """Where an item is now."""
    places = [index for index, item in enumerate(items) if item.key == reference.key]
    if reference.index in places:
        return reference.index
    if len(places) != 1:
        raise InputError("that was changed in another program just now; look at it again")
    return places[0]


def own_index(item: Item) -> int:
    if item.own_index is None:
        raise InputError(f"that comes from {item.recipe}; change it there")
    return item.own_index
