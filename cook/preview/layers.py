"""The page's changes to `[[layers]]`."""

from pathlib import Path
from typing import Any

from cook.attributes.textures import layer_colours
from cook.editing.paint.layers import MAX_LAYERS, PaintLayer
from cook.errors import InputError
from cook.files import relative_path
from cook.preview.colours import to_css
from cook.preview.outline import ItemReference, Outline, find, own_index
from cook.preview.typed import PageRequest, validate
from cook.recipe.splicing import TableList
from cook.workspace import Workspace
from formats.text import show

_FOLDERS = ("", "*/", "*/*/")  # Where .vxlayer files are looked for. A DEM's folder may be a whole disk.


class LayerRequest(PageRequest):
    """The keys to change. None leaves one as it is, and empty text removes it."""

    layer: ItemReference | None = None  # None adds one.
    name: str | None = None
    tint: str | None = None
    file: str | None = None


def describe_layers(outline: Outline) -> list[dict[str, Any]]:
    colours = layer_colours(outline.shadings)
    return [
        {
            "key": layer.key,
            "name": shading["name"],
            "colour": to_css(colour),
            "file": str(layer.table.get("file", "")),
            "from": str(layer.recipe) if layer.own_index is None else None,
        }
        for layer, shading, colour in zip(outline.layers, outline.shadings, colours, strict=True)
    ]


def layer_files(folder: Path, recipe: Path) -> list[str]:
    """The .vxlayer files in an asset's folder, as the recipe would name them."""
    found = (path for below in _FOLDERS for path in folder.glob(f"{below}*.[vV][xX][lL][aA][yY][eE][rR]"))
    shown = (path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))
    return sorted(Path(relative_path(path, recipe.parent)).as_posix() for path in shown)


def with_new_layers(text: str, tables: list[dict[str, Any]]) -> str:
    for table in tables:
        layers = TableList(text, "layers")
        text = layers.insert(len(layers.entries), layers.new_entry(table))
    return text


def edit_layer(outline: Outline, request: LayerRequest) -> tuple[str, str]:
    """Return a label for the change, and the recipe's new text. Steps follow a layer's new name."""
    names = outline.layer_names
    index = None if request.layer is None else find(outline.layers, request.layer)
    table = {} if index is None else dict(outline.layers[index].table)
    if index is not None and request.file is not None:
        table["name"] = names[index]  # It may have had its name from the old file.
    table |= {key: text.strip() for key, text in request if isinstance(text, str)}
    table = {key: value for key, value in table.items() if value != ""}
    if not table.keys() & {"name", "file"}:
        raise InputError("give the layer a name, or choose a file for it")
    name = validate(PaintLayer, table, outline.path.parent).entry(Workspace())["name"]
    if any(other == name and place != index for place, other in enumerate(names)):
        raise InputError(f"another layer is called {show(name)}")
    if index is None:
        if len(names) >= MAX_LAYERS:
            raise InputError(f"a terrain has at most {MAX_LAYERS} layers")
        return f"add layer {name}", with_new_layers(outline.text, [table])
    layers, own = TableList(outline.text, "layers"), own_index(outline.layers[index])
    text = layers.replace({own: layers.changed_entry(own, table)})
    return f"change layer {name}", _with_layer_renamed(outline, text, names[index], name)


def _with_layer_renamed(outline: Outline, text: str, old: str, new: str) -> str:
    steps, changed = TableList(text, "steps"), {}
    for step in outline.steps:
        if (table := _renamed(step.table, old, new)) != step.table:
            if step.own_index is None:
                raise InputError(f"a step of {step.recipe} uses the name {show(old)}, so it must stay")
            changed[step.own_index] = steps.changed_entry(step.own_index, table)
    return steps.replace(changed) if changed else text


def _renamed(table: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    inner = {key: _renamed(value, old, new) for key, value in table.items() if isinstance(value, dict)}
    return table | inner | ({"layer": new} if table.get("layer") == old else {})
