"""Write a baked asset's recipe: its paint, and the settings that are not steps."""

import re
from pathlib import Path, PureWindowsPath
from typing import Any

import tomlkit

from cook.api.authoring.flatten import Flattened
from cook.attributes.textures import find_images
from cook.editing.paint.stored import BLOCK, write_block
from cook.workspace import Workspace
from formats import vxlayer

# Keys of [tiles] that need the CRS.
_GEOREFERENCED = {"anchor", "clip", "crs", "origin", "tiling", "max_level"}


def write_recipe(folder: Path, flat: Flattened, offset: tuple[float, float]) -> None:
    """Write recipe.toml and paint/, unless they would be empty. `offset` is where sample (0, 0) lies."""
    recipe = flat.asset.recipe
    dropped = _GEOREFERENCED if flat.asset.crs else {"clip"}
    tables = {
        "source": [{"offset": offset}] if any(offset) else [],
        "mesh": recipe.mesh.model_dump(exclude_unset=True, exclude_none=True),
        "tiles": recipe.tiles.model_dump(exclude_unset=True, exclude_none=True, exclude=dropped),
        "water": _sea(flat),
        "layers": [{key: value for key, value in one.items() if value} for one in _write_paint(folder, flat)],
    }
    if tables := {name: table for name, table in tables.items() if table}:
        (folder / "recipe.toml").write_bytes(tomlkit.dumps({"version": 1, **tables}).encode())


def _sea(flat: Flattened) -> dict[str, Any]:
    level = flat.asset.recipe.water and flat.asset.recipe.water.sea_level
    return {} if level is None else {"sea_level": level}


def _with_images(stem: Path, layer: dict[str, Any], file: Path | None) -> dict[str, Any]:
    """Copy a layer's images beside `stem`. One is renamed only if its name leads elsewhere, or is taken."""
    layer = dict(layer)
    for key, image in find_images(layer, file, Workspace(), to_draw=False).items():
        name, data = PureWindowsPath(layer[key]), image.read_bytes()
        copy = stem.parent.joinpath(*name.parent.parts, image.name)
        if name.anchor or ".." in name.parts or (copy.exists() and copy.read_bytes() != data):
            copy = stem.with_name(f"{stem.name}-{key}{image.suffix}")
            layer[key] = copy.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)
    return layer


def _write_paint(folder: Path, flat: Flattened) -> list[dict[str, Any]]:
    """Write each layer's .vxlayer and weights, and return its [[layers]] entry."""
    if (paint := flat.asset.paint) is None:
        return []
    stems = [
        "paint/" + re.sub(r"[^\w-]+", "-", f"{i}-{layer['name']}")[:60]
        for i, layer in enumerate(paint.layers)
    ]
    (folder / "paint").mkdir()
    for stem, layer, file in zip(stems, paint.layers, paint.files, strict=True):
        (folder / f"{stem}.vxlayer").write_bytes(vxlayer.encode(_with_images(folder / stem, layer, file)))
    for block in sorted({block for patch in flat.patches for block in patch.squares(BLOCK)}):
        window = block._replace(
            bottom=min(block.bottom, flat.extent.bottom), right=min(block.right, flat.extent.right)
        )
        for stem, weights in zip(stems, flat.weights(window), strict=True):
            if weights.any():
                write_block(folder / stem, block, weights)
    return [
        {
            "file": f"{stem}.vxlayer",
            "overlay": layer["overlay"],
            "weights": stem if (folder / stem).exists() else None,
        }
        for stem, layer in zip(stems, paint.layers, strict=True)
    ]
