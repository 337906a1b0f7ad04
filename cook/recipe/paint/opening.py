"""From a recipe's layers and paint steps to its `Paint`."""

from collections.abc import Sequence
from typing import Any

from cook.errors import InputError
from cook.recipe.faults import Faults
from cook.recipe.paint.layers import PaintLayer
from cook.recipe.paint.painted import Paint, base_of
from cook.recipe.paint.stored import Stored, find_blocks
from cook.recipe.paint.tool import PaintTool
from cook.recipe.tool import Site
from formats.text import show


def open_paint(layers: Sequence[PaintLayer], site: Site, faults: Faults) -> Paint | None:
    """None for a terrain with no layers, or with faulty ones; their faults are added to `faults`."""
    table = _table(layers, site, faults)
    if len(table) < len(layers):
        return None  # Steps would be blamed for naming the layers that could not be read.
    names = [layer["name"] for layer in table]
    coats = []
    for step in site.steps:
        if isinstance(step.tool, PaintTool):
            with faults.at("steps", step.index):
                coats.append(step.tool.coat(step, site, names))
    if not table:
        return None
    if not base_of(table):
        faults.add(("layers", 0), "every layer is an overlay; add one that is not, for the ground under them")
        return None
    return Paint(table, site.ground.grids, coats, _stored(layers, table, site, faults))


def _table(layers: Sequence[PaintLayer], site: Site, faults: Faults) -> list[dict[str, Any]]:
    table: list[dict[str, Any]] = []
    for index, layer in enumerate(layers):
        with faults.at("layers", index):
            entry = layer.entry(site.workspace.inputs)
            if any(entry["name"] == other["name"] for other in table):
                raise InputError(f"another layer is called {show(entry['name'])}; rename one")
            table.append(entry)
    return table


def _stored(layers: Sequence[PaintLayer], table: list[dict[str, Any]], site: Site, faults: Faults) -> Stored:
    folders = {index: layer.weights for index, layer in enumerate(layers) if layer.weights}
    stored = Stored({}, base_of(table))
    for index, folder in folders.items():
        with faults.at("layers", index, "weights"):
            if len(site.ground.grids) > 1 or site.space.crs:
                raise InputError(
                    "stored weights belong to a game terrain of one grid; use a paint-import step"
                )
            stored.layers[index] = find_blocks(folder, site.workspace.inputs)
    if folders and len(stored.layers) == len(folders):
        with faults.at("layers", min(folders), "weights"):
            stored.check_sums([layer["name"] for layer in table], site.workspace.store)
    return stored
