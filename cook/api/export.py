"""Write a terrain in another format, chosen by the output's suffix."""

import importlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cook.api import side_files
from cook.api.caching import reusing
from cook.api.exports import Exported, Request
from cook.errors import InputError
from cook.recipe.discover import StrPath
from cook.runtime.lod import ByDistance, ByScreenError
from cook.sources.gdal import KEEP_OPEN

# The module of `exports` for each suffix.
_KINDS = {
    ".exr": "exr",
    ".geojson": "lines",
    ".glb": "mesh",
    ".png": "images",
    ".r16": "images",
    ".raw": "images",
    ".tif": "geotiff",
    ".tiff": "geotiff",
    ".pmtiles": "pmtiles",
}
_FLAGS = {
    "level": "--level",
    "camera": "--camera",
    "detail": "--range or --pixels",
    "layer": "--layer",
    "size": "--size",
    "height_range": "--height-range",
    "bbox": "--bbox",
    "mask": "--mask",
    "split": "--split",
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
    landscape: bool = False,
    bbox: Sequence[float] | None = None,
    mask: str | Sequence[str] | None = None,
    split: int | None = None,
    cache_dir: StrPath | None = None,
) -> dict[str, Any]:
    """Write `output` from a tileset or a source, in the format that its suffix names, and describe it.

    A .glb holds a `level`, the finest by default, or what a `camera` (x, height, z) sees at some `detail`.
    A .geojson holds the solved centre lines of a source's roads and rivers, and its lakes.
    An .exr holds float heights: in metres, or from 0 to 1 over `height_range`.
    A .png, .r16 or .raw holds heights, with 0 and 65535 at the ends of `height_range`; a .png may hold the
    weights of a `layer`, or of up to four, instead. Images run corner to corner, north row first, and are
    `size` pixels. With `landscape`, `output` is a folder of images for an engine's own terrain system.
    A .tif is a Cloud-Optimized GeoTIFF, and a .pmtiles holds height tiles for web maps. `bbox` crops an image
    or a mesh to (x0, z0, x1, z1), in the coordinates of `query`.
    A .png or .exr may hold a `mask` of a source, such as "slope", and a landscape several. `split` writes a
    landscape in that many tiles a side.
    """
    path, output = Path(path), Path(output)
    layers = [layer] if isinstance(layer, str) else layer or None
    masks = [mask] if isinstance(mask, str) else mask or None
    request = Request(
        path, output, recipe, settings, level, camera, detail, layers, size, height_range, bbox, masks, split
    )
    if (suffix := output.suffix.lower()) not in _KINDS and not landscape:
        raise InputError(f"{output}: the suffix gives the format; use {', '.join(_KINDS)}, or --landscape")
    kind = importlib.import_module(f"cook.api.exports.{'landscape' if landscape else _KINDS[suffix]}")
    what = "a landscape" if landscape else f"a {suffix} file"
    for option, flag in _FLAGS.items():
        if getattr(request, option) is not None and option not in kind.OPTIONS:
            raise InputError(f"{output}: {flag} does not apply to {what}")
    with tempfile.TemporaryDirectory(prefix="cook-") as scratch, KEEP_OPEN, reusing(cache_dir) as workspace:
        request = replace(request, scratch=Path(scratch), workspace=workspace, cache_dir=cache_dir)
        exported: Exported = kind.write(request)
        for file in exported.files:
            side_files.protect_inputs(file, [path, recipe], request.workspace.inputs)
        sizes = [
            len(one) if isinstance(one, bytes) else one.stat().st_size for one in exported.files.values()
        ]
        for file, content in exported.files.items():
            side_files.write(file, content)
    return {
        "file": str(output),
        "bytes": sum(sizes),
        **exported.facts,
        "summary": exported.summary,
        "warnings": request.workspace.warnings,
        "notes": request.workspace.notes,
    }
