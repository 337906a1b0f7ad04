"""Check a PMTiles archive of height tiles, by unpacking it into a folder of them."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from cook.errors import InputError, writing
from cook.files import MANIFEST
from cook.runtime.height_tiles import open_pmtiles
from cook.sources.limits import MAX_HEIGHT
from cook.verify.findings import Report
from formats import manifest, raster_dem


def verify_archive(path: Path, has_source: bool, verify_folder: Callable[[Path], Report]) -> Report:
    """An archive has no manifest, so each tile is held to its level's bound, and no hash is checked."""
    with tempfile.TemporaryDirectory(prefix="cook-") as scratch:
        with open_pmtiles(path) as archive:
            has_bounds, levels = "cook" in archive.fields, archive.fields["maxzoom"] + 1
            unbounded = {"version": 1, "errors": [MAX_HEIGHT] * levels, "placement": {}}
            template = "{z}/{x}/{y}" + archive.suffix
            index = raster_dem.TileJson.read({"cook": unbounded, **archive.fields, "tiles": [template]})
            if has_source and not (has_bounds and len(index.cook.errors) == levels):
                raise InputError(
                    f"{path}: has no bound for its finest level; export it again, without --level"
                )
            rows = []
            for tile, image in archive.tiles:
                bound = index.cook.errors[min(tile.level, len(index.cook.errors) - 1)]
                rows.append(
                    manifest.Row(*tile, 0, 0, len(image), bound, bound, 0, hashlib.sha256(image).hexdigest())
                )
                _write(Path(scratch, f"{tile}{archive.suffix}"), image)
        _write(Path(scratch, "tiles.json"), raster_dem.encode_index(index))
        _write(Path(scratch, MANIFEST), manifest.encode(rows))
        report = verify_folder(Path(scratch))

    [tileset] = report.tilesets
    tileset.path = str(path)
    tileset.findings = [
        one._replace(tileset=str(path), message=one.message.replace(scratch, str(path)))
        for one in tileset.findings
    ]
    unchecked = {"commit", "manifest", "hash"} if has_bounds else {"commit", "manifest", "hash", "average"}
    tileset.checks = [check for check in tileset.checks if check not in unchecked]
    if not has_bounds:
        tileset.notes.append("it states no bounds, so its heights were not checked; export it again for that")
        for level in tileset.levels:
            level.bound = None
    return report


def _write(path: Path, data: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
