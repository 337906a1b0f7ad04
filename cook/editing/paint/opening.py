"""From a recipe's layers and paint steps to its `Paint`."""

from collections.abc import Sequence
from typing import Any

from cook.editing.paint.layers import PaintLayer
from cook.editing.paint.painted import Paint, base_of
from cook.editing.paint.stored import StoredWeights, find_blocks
from cook.editing.paint.tool import PaintTool
from cook.editing.tool import EditContext
from cook.errors import InputError
from cook.recipe.errors import RecipeErrors
from formats.text import show


def open_paint(layers: Sequence[PaintLayer], context: EditContext, errors: RecipeErrors) -> Paint | None:
    """Return the paint; None if there are no layers or some are invalid, which adds to `errors`."""
    table = _table(layers, context, errors)
    if len(table) < len(layers):
        return None  # Otherwise every step that names an unreadable layer would report an error too.
    names = [layer["name"] for layer in table]
    paint_steps = []
    for step in context.steps:
        if isinstance(step.tool, PaintTool):
            with errors.at("steps", step.index):
                paint_steps.append(step.tool.paint_step(step, context, names))
    if not table:
        return None
    if not base_of(table):
        errors.add(("layers", 0), "every layer is an overlay; add one that is not, for the ground under them")
        return None
    return Paint(table, context.ground.grids, paint_steps, _stored(layers, table, context, errors))


def _table(layers: Sequence[PaintLayer], context: EditContext, errors: RecipeErrors) -> list[dict[str, Any]]:
    table: list[dict[str, Any]] = []
    for index, layer in enumerate(layers):
        with errors.at("layers", index):
            entry = layer.entry(context.workspace.inputs)
            if any(entry["name"] == other["name"] for other in table):
                raise InputError(f"another layer is called {show(entry['name'])}; rename one")
            table.append(entry)
    return table


def _stored(
    layers: Sequence[PaintLayer], table: list[dict[str, Any]], context: EditContext, errors: RecipeErrors
) -> StoredWeights:
    folders = {index: layer.weights for index, layer in enumerate(layers) if layer.weights}
    stored = StoredWeights({}, base_of(table))
    for index, folder in folders.items():
        with errors.at("layers", index, "weights"):
            if len(context.ground.grids) > 1 or context.space.crs:
                raise InputError(
                    "stored weights belong to a game terrain of one grid; use a paint-import step"
                )
            stored.layers[index] = find_blocks(folder, context.workspace.inputs)
    if folders and len(stored.layers) == len(folders):
        with errors.at("layers", min(folders), "weights"):
            stored.check_sums([layer["name"] for layer in table], context.workspace.store)
    return stored
