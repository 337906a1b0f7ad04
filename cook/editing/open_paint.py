"""From a recipe's layers to its `Paint`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cook.editing.paint.layers import MAX_LAYERS, PaintLayer
from cook.editing.paint.painted import InheritedWeights, MemberPaint, Paint, base_of
from cook.editing.paint.stored import StoredWeights, find_blocks
from cook.editing.tool import EditContext
from cook.errors import InputError
from cook.recipe.errors import RecipeErrors
from formats import vxlayer
from formats.text import show


def open_paint(context: EditContext, errors: RecipeErrors) -> Paint | None:
    """Return the paint so far; None if there are no layers or some are invalid, which adds to `errors`."""
    layers = context.layers
    table = _table(layers, context, errors)
    if len(table) < len(layers):
        return None
    files = [layer.file for layer in layers]
    members = _add_member_layers(table, files, context)
    if not table:
        return None
    if not base_of(table):
        errors.add(("layers", 0), "every layer is an overlay; add one that is not, for the ground under them")
        return None
    stacks = [layer.stack for layer in context.mosaic.layers]
    inherited = InheritedWeights(stacks, members, MemberPaint(None, base_of(table)[:1]))
    stored = _stored(layers, table, context, errors)
    paint_steps = context.paint.steps if context.paint else []
    return Paint(table, context.ground.grids, paint_steps, stored, inherited, files)


def _add_member_layers(
    table: list[dict[str, Any]], files: list[Path | None], context: EditContext
) -> dict[str, MemberPaint]:
    """If a source is a painted asset, append its layers to `table` and `files`. Layers merge by name."""
    members: dict[str, MemberPaint] = {}
    if not any(asset.paint for asset in context.members.values()):
        return members
    own = len(table)

    def index_of(layer: dict[str, Any], file: Path | None, asset: str) -> int:
        for index, known in enumerate(table):
            if known["name"] != layer["name"]:
                continue
            if known["overlay"] != layer["overlay"]:
                return index_of(layer | {"name": f"{layer['name']} ({asset})"}, file, asset)
            if index >= own and known != layer:
                context.workspace.note(
                    f"{asset}: its layer {show(layer['name'])} takes the shading of an earlier source's; "
                    "rename one to keep both"
                )
            return index
        table.append(layer)
        files.append(file)
        return len(table) - 1

    for path, asset in context.members.items():
        if paint := asset.paint:
            pairs = zip(paint.layers, paint.files, strict=True)
            members[path] = MemberPaint(paint, [index_of(*pair, asset.name) for pair in pairs])
        elif name := _material_of(asset.document.fields if asset.document else {}):
            layer = {"name": name, "overlay": False, **vxlayer.DEFAULTS}
            members[path] = MemberPaint(None, [index_of(layer, None, asset.name)])
    if len(table) > MAX_LAYERS:
        raise InputError(
            f"{path}: the sources have {len(table)} layers in all, and the limit is {MAX_LAYERS}"
        )
    return members


def _material_of(fields: dict[str, Any]) -> Any:
    return fields.get("material") or (fields.get("appearance") or {}).get("material")


def _table(layers: Sequence[PaintLayer], context: EditContext, errors: RecipeErrors) -> list[dict[str, Any]]:
    table: list[dict[str, Any]] = []
    for index, layer in enumerate(layers):
        with errors.at("layers", index):
            entry = layer.entry(context.workspace)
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
