"""Open RAW and .npy heightmaps, which need no GDAL."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cook.arrays import Array
from cook.errors import InputError, reading
from cook.field.grid import Window
from cook.field.raster import Block, Raster
from cook.field.settings import SourceGroup, setting
from cook.workspace import Inputs, digest
from formats import heightmap
from formats.errors import FormatError

RAW_TYPES = {".r8": "uint8", ".r16": "uint16", ".raw": "uint16", ".r32": "float32", ".f32": "float32"}


@dataclass(frozen=True)
class _ArrayFile:
    path: Path
    layout: heightmap.Layout

    def read(self, window: Window) -> Block:
        with reading(self.path), self.path.open("rb") as file:
            return Block(heightmap.read(file, self.layout, *window))


def open_npy(path: Path, inputs: Inputs) -> Raster:
    with reading(path), path.open("rb") as file:
        layout = heightmap.npy_layout(file.read(heightmap.NPY_HEAD_BYTES), path.stat().st_size)
    return _raster(path, "NPY", layout, inputs)


def open_raw(path: Path, group: SourceGroup, inputs: Inputs) -> Raster:
    kind = group.sample_type or RAW_TYPES.get(path.suffix.lower(), "uint16")
    dtype = np.dtype(kind).newbyteorder(">" if group.byte_order == "big" else "<")
    with reading(path):
        size = path.stat().st_size
    try:
        layout = heightmap.raw_layout(size, dtype, group.width, group.depth)
    except FormatError as error:
        raise InputError(f"{path}: {error}; {_remedy(size, group)}") from error
    return _raster(path, "RAW", layout, inputs)


def _raster(path: Path, driver: str, layout: heightmap.Layout, inputs: Inputs) -> Raster:
    key, whole = digest(inputs.hash(path), layout), Window(0, layout.shape[0], 0, layout.shape[1])
    return Raster(str(path), key, driver, layout.shape, layout.dtype, _ArrayFile(path, layout), (whole,))


def _remedy(size: int, group: SourceGroup) -> str:
    for kind in ("uint16", "float32", "uint8"):
        side = math.isqrt(size // np.dtype(kind).itemsize)
        width, depth = group.width or side, group.depth or side
        if side > 1 and width * depth * np.dtype(kind).itemsize == size:
            return f"that is {width} × {depth} of {kind}: if so, give " + setting("sample_type", f'"{kind}"')
    return f"if the file is whole, give its {setting('width', 'COLUMNS')}, `depth` and `sample_type`"


def doubt_byte_order(raster: Raster, group: SourceGroup) -> str | None:
    """Advice, if the middle of a RAW file looks far more like ground in the other byte order."""
    if raster.driver != "RAW" or raster.dtype.itemsize == 1:
        return None
    row, column = (side // 2 for side in raster.shape)
    values = raster.pixels.read(
        Window(row, row, column, column).grown(256, 256).clipped(raster.areas[0])
    ).values
    swapped = values.byteswap()
    if _absurd_share(values) == _absurd_share(swapped):
        doubtful = _roughness(swapped) < _roughness(values) / 3
    else:
        doubtful = _absurd_share(values) > _absurd_share(swapped) + 0.1
    other = "little" if group.byte_order == "big" else "big"
    advice = "it is far smoother in the other byte order: try " + setting("byte_order", f'"{other}"')
    return advice if doubtful else None


def _absurd_share(values: Array) -> float:
    """The share of samples that no one would write as a height or as nodata."""
    with np.errstate(invalid="ignore"):
        size = np.abs(values.astype(np.float64))
    absurd = ((size > 1e10) & (size < 1e38)) | ((size > 0) & (size < 1e-20))
    return float(absurd.mean())


def _roughness(values: Array) -> float:
    """The usual step between neighbours over the usual distance from the middle: about 1 for noise."""
    with np.errstate(invalid="ignore"):
        heights = np.nan_to_num(values.astype(np.float64)).clip(-1e10, 1e10)
    steps = np.abs(np.diff(heights, axis=0)).mean() + np.abs(np.diff(heights, axis=1)).mean()
    return float(steps / 2 / (np.abs(heights - np.median(heights)).mean() or 1.0))
