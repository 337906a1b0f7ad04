"""Write a terrain in another format: a glTF mesh, a 16-bit heightmap, or a layer's weights."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cook.errors import InputError, OutputError, writing
from cook.recipe.discover import StrPath, as_overrides
from cook.runtime.lod import ByDistance, ByScreenError
from cook.runtime.opening import find_source, open_finished, open_ground
from cook.workspace import Workspace, write_atomically

_HEIGHTMAPS = (".png", ".r16", ".raw")


def export(
    path: StrPath,
    output: StrPath,
    *,
    level: int | None = None,
    camera: Sequence[float] | None = None,
    detail: ByDistance | ByScreenError | None = None,
    layer: str | None = None,
    size: tuple[int, int] | None = None,
    height_range: Sequence[float] | None = None,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
) -> dict[str, Any]:
    """Write `output` from a tileset or a source, in the format that its suffix names, and describe it.

    A .glb holds a `level`, the finest by default, or what a `camera` (x, height, z) sees at some `detail`.
    A .png, .r16 or .raw holds heights, with 0 and 65535 at the ends of `height_range`; a .png may hold the
    weights of a `layer` instead. Images run corner to corner, north row first, and are `size` pixels.
    """
    path, output = Path(path), Path(output)
    suffix, overrides = output.suffix.lower(), as_overrides(recipe, settings)
    workspace = Workspace()
    if suffix == ".glb":
        _refuse(output, "a mesh", layer=layer, size=size, height_range=height_range)
        if camera is not None:
            _refuse(output, "a camera's view", level=level)
        elif detail is not None:
            raise InputError(f"{output}: --range and --pixels need a --camera")
        from cook.api.exports.mesh import export_mesh

        with tempfile.TemporaryDirectory(prefix="cook-") as scratch:
            if cooking := find_source(path, overrides):
                from cook.api.build import build

                report = build([path], scratch, recipe=recipe, settings=settings)
                report.raise_errors()
                workspace.warnings += report.assets[0].warnings
            tileset = open_finished(scratch if cooking else path, level, check_hashes=True)
            data, facts = export_mesh(tileset, level, camera, detail or ByScreenError())
    elif suffix in _HEIGHTMAPS:
        from cook.api.exports.images import export_heights, export_weights

        _refuse(output, "an image", camera=camera, range=detail)
        if layer is not None and suffix != ".png":
            raise InputError(f"{output}: a layer's weights are written as a .png")
        ground = open_ground(path, level, overrides, workspace)
        if layer is None:
            data, facts = export_heights(ground, size, height_range, raw=suffix != ".png")
        else:
            _refuse(output, "a layer's weights", height_range=height_range)
            data, facts = export_weights(ground, size, layer)
    else:
        raise InputError(f"{output}: the suffix gives the format; use .glb, {', '.join(_HEIGHTMAPS)}")
    if os.path.realpath(output) in map(os.path.realpath, workspace.inputs.files):
        raise OutputError(f"{output}: is an input of {path}; write to another file")
    with writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, data)
    if facts.get("no_ground"):
        workspace.warn(f"{output}: {facts['no_ground']:,} pixels have no ground, and are written as 0")
    if facts.get("clipped"):
        workspace.warn(f"{output}: {facts['clipped']:,} heights lie outside the range, and are clipped to it")
    return {"file": str(output), "bytes": len(data), **facts, "warnings": workspace.warnings}


def _refuse(output: Path, what: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{output}: --{name.replace('_', '-')} does not apply to {what}")
