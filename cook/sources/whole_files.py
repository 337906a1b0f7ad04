"""Open the formats that are decoded whole: tables of points, OpenEXR, and ASCII grids that GDAL misreads.

A file is decoded once, into the block cache, and is read by window from there.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cook.arrays import Array
from cook.errors import InputError
from cook.sources.archives import Member
from cook.sources.block_cache import with_block_cache
from cook.sources.cache import Recent
from cook.sources.crs import WGS84
from cook.sources.damage import NOT_A_RASTER
from cook.sources.grid import GeoTransform, Window
from cook.sources.raster import PixelValues, Raster
from cook.sources.settings import SourceGroup
from cook.workspace import Workspace, digest
from formats import ascii_grid, exr, xyz
from formats.errors import FormatError

Decoded = tuple[Array, dict[str, Any]]  # The values, and fields of their `Raster` as plain JSON.
Decoder = Callable[[bytes, Member, SourceGroup], Decoded]

_LAST: Recent[Decoded] = Recent(1)


def decode_table(data: bytes, member: Member, group: SourceGroup) -> Decoded:
    try:
        grid = xyz.decode(data, group.variable)
    except xyz.NotATable as error:
        raise FormatError(str(error) if member.suffix in (".xyz", ".csv") else NOT_A_RASTER) from None
    fields = {"unit": grid.unit, "depths": grid.depths, "default_crs": WGS84 if grid.in_degrees else None}
    with np.errstate(over="ignore"):
        heights = grid.heights.astype(
            np.float32
        )  # As GDAL does, so that a converted copy gives the same tiles.
    return heights, {"transform": (*grid.origin, *grid.spacing), **fields}


def decode_ascii_grid(data: bytes, member: Member, group: SourceGroup) -> Decoded:
    grid = ascii_grid.decode(data)
    return grid.values, {"transform": grid.transform, "nodata": grid.nodata, "implied_scale": grid.multiplier}


def decode_exr(data: bytes, member: Member, group: SourceGroup) -> Decoded:
    return exr.decode(data, group.band), {}


@dataclass(frozen=True)
class _WholeFile:
    member: Member
    decoder: Decoder
    group: SourceGroup
    key: str

    def decode(self) -> Decoded:
        if (decoded := _LAST.get(self.key)) is None:
            with self.member.open() as file:
                data = file.read(xyz.MAX_BYTES + 1 if self.member.address != str(self.member.path) else -1)
                decoded = _LAST.put(self.key, self.decoder(data, self.member, self.group))
        return decoded

    def read(self, window: Window) -> PixelValues:
        return PixelValues(self.decode()[0][window.top : window.bottom, window.left : window.right])


def open_whole(member: Member, decoder: Decoder, group: SourceGroup, workspace: Workspace) -> Raster:
    if (size := member.path.stat().st_size) > xyz.MAX_BYTES:
        raise InputError(
            f"{member.path}: is {size:,} bytes long, and the limit for its format is {xyz.MAX_BYTES:,}; "
            "split it into sheets, or convert it with gdal_translate"
        )
    key = digest(workspace.inputs.hash(member.path), member.inside, group.band, group.variable)
    file, is_new = _WholeFile(member, decoder, group, key), f"header-{key}" not in workspace.store

    def header() -> dict[str, Array]:
        values, fields = file.decode()
        return {
            "json": np.frombuffer(json.dumps([values.shape, values.dtype.str, fields]).encode(), np.uint8)
        }

    (rows, columns), dtype, fields = json.loads(
        workspace.store.fetch(f"header-{key}", header)["json"].tobytes()
    )
    if "transform" in fields:
        x, y, dx, dy = fields["transform"]
        fields["transform"] = GeoTransform((x, y), (dx, 0.0), (0.0, -dy))
    whole = Window(0, rows, 0, columns)
    raster = Raster(
        member.name, key, "", whole.shape, np.dtype(dtype), file, (whole,), seek_cost="file", **fields
    )
    raster = with_block_cache(raster, workspace.store)
    for top in range(0, rows, 256) if is_new else ():  # Fill the block cache while the file is in memory.
        raster.pixels.read(Window(top, min(top + 256, rows), 0, 1))
    _LAST.clear()
    return raster
