"""Write a terrain in another format, chosen by the output's suffix."""

import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cook.api.exports import Exported, Request
from cook.errors import InputError, OutputError, writing
from cook.recipe.discover import StrPath
from cook.runtime.lod import ByDistance, ByScreenError
from cook.workspace import write_atomically

_KINDS = {".glb": "mesh", ".png": "images", ".r16": "images", ".raw": "images"}  # Modules of `exports`.
_FLAGS = {
    "level": "--level",
    "camera": "--camera",
    "detail": "--range or --pixels",
    "layer": "--layer",
    "size": "--size",
    "height_range": "--height-range",
}


def export(
    path: StrPath,
    output: StrPath,
    *,
    level: int | None = None,
    camera: Sequence[float] | None = None,
    detail: ByDistance | ByScreenError | None = None,
    layer: str | Sequence[str] | None = None,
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
    layers = [layer] if isinstance(layer, str) else layer or None
    request = Request(path, output, recipe, settings, level, camera, detail, layers, size, height_range)
    if (suffix := output.suffix.lower()) not in _KINDS:
        raise InputError(f"{output}: the suffix gives the format; use {', '.join(_KINDS)}")
    kind = importlib.import_module(f"cook.api.exports.{_KINDS[suffix]}")
    for option, flag in _FLAGS.items():
        if getattr(request, option) is not None and option not in kind.OPTIONS:
            raise InputError(f"{output}: {flag} does not apply to a {suffix} file")
    exported: Exported = kind.write(request)
    for file in exported.files:
        if _is_input(file, request):
            raise OutputError(f"{file}: is an input of {path}; write to another file")
    for file, data in exported.files.items():
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, data)
    return {
        "file": str(output),
        "bytes": sum(map(len, exported.files.values())),
        **exported.facts,
        "summary": exported.summary,
        "warnings": request.workspace.warnings,
        "notes": request.workspace.notes,
    }


def _is_input(file: Path, request: Request) -> bool:
    """Whether `file` exists and was read, or lies in a level's folder of the tileset being exported."""
    if not file.exists():
        return False
    folder = request.path.parent if request.path.suffix == ".json" else request.path
    in_level = any(p.name.isdigit() and p.parent == folder.resolve() for p in file.resolve().parents)
    return in_level or any(
        os.path.exists(one) and file.samefile(one) for one in request.workspace.inputs.files
    )
