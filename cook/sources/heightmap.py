"""Open RAW and .npy heightmaps, which need no GDAL."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cook.arrays import Array, Floats
from cook.errors import InputError, reading
from cook.inputs import Inputs
from cook.sources.grid import Window
from cook.sources.raster import PixelValues, Raster
from cook.sources.settings import SourceGroup, setting
from cook.workspace import digest
from formats import heightmap
from formats.errors import FormatError

RAW_TYPES = {".r8": "uint8", ".r16": "uint16", ".raw": "uint16", ".r32": "float32", ".f32": "float32"}


@dataclass(frozen=True)
class _ArrayFile:
    path: Path
    layout: heightmap.ArrayLayout

    def read(self, window: Window) -> PixelValues:
        with reading(self.path), self.path.open("rb") as file:
            return PixelValues(heightmap.read(file, self.layout, *window))


def open_npy(path: Path, inputs: Inputs) -> Raster:
    with reading(path), path.open("rb") as file:
        layout = heightmap.npy_layout(file, path.stat().st_size)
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


def _raster(path: Path, driver: str, layout: heightmap.ArrayLayout, inputs: Inputs) -> Raster:
    key, whole = digest(inputs.hash(path), layout), Window(0, layout.shape[0], 0, layout.shape[1])
    return Raster(str(path), key, driver, layout.shape, layout.dtype, _ArrayFile(path, layout), (whole,))


def _remedy(size: int, group: SourceGroup) -> str:
    for kind in ("uint16", "float32", "uint8"):
        side = math.isqrt(size // np.dtype(kind).itemsize)
        width, depth = group.width or side, group.depth or side
        if side > 1 and width * depth * np.dtype(kind).itemsize == size:
            return f"that is {width} × {depth} of {kind}: if so, give " + setting("sample_type", f'"{kind}"')
    return f"if the file is whole, give its {setting('width', 'COLUMNS')}, `depth` and `sample_type`"


def layout_warning(raster: Raster, group: SourceGroup) -> str | None:
    """A warning if a RAW file is far smoother with another byte order, signedness or row length."""
    if raster.driver != "RAW":
        return None
    values = raster.pixels.read(raster.middle).values
    if _is_swapped(values):
        other = "little" if group.byte_order == "big" else "big"
        return "it is far smoother in the other byte order: try " + setting("byte_order", f'"{other}"')
    if kind := _other_sign(values):
        return "its values wrap round: try " + setting("sample_type", f'"{kind}"')
    if width := _other_width(raster):
        size = f"{width} × {math.prod(raster.shape) // width}"
        return f"it is far smoother as {size} samples: try {setting('width', str(width))}"
    return None


def _is_swapped(values: Array) -> bool:
    swapped = values.byteswap()
    if _absurd_share(values) == _absurd_share(swapped):
        return _roughness(swapped) < _roughness(values) / 3
    return _absurd_share(values) > _absurd_share(swapped) + 0.1


def _other_sign(values: Array) -> str | None:
    """The type of the other signedness, if neighbouring values wrap round in this one but not in that."""
    if values.dtype.kind == "f" or len(np.unique(values)) < 16:
        return None
    other = values.view(values.dtype.str.translate(str.maketrans("iu", "ui")))
    leap = 0.9 * 256**values.itemsize
    leaps = [max(abs(np.diff(a.astype(float), axis=i)).max() for i in (0, 1)) > leap for a in (values, other)]
    return other.dtype.name if leaps == [True, False] and other.dtype != np.int8 else None


def _other_width(raster: Raster) -> int | None:
    """Another row length that divides the file and makes its columns far smoother, if there is one."""
    rows, columns = raster.shape
    count, half = rows * columns, max(8, (1 << 17) // columns)
    band = Window(max(0, rows // 2 - half), min(rows, rows // 2 + half), 0, columns)
    run = _finite(raster.pixels.read(band).values).ravel()

    def bending(width: int) -> float:
        return float(np.abs(run[: -2 * width] - 2 * run[width:-width] + run[2 * width :]).mean())

    side = math.isqrt(count)
    widths = [width for width in range(max(16, side // 4), 4 * side + 1) if count % width == 0]
    widths = [width for width in widths if 4 * width < len(run)]
    if rows < 16 or not widths or bending(columns) <= 8 * bending(1):
        return None
    best = min(widths, key=bending)
    return best if 8 * bending(best) < bending(columns) else None


def _finite(values: Array) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values.astype(np.float64)).clip(-1e10, 1e10)


def _absurd_share(values: Array) -> float:
    """The fraction of samples too large or too tiny to be a height or a nodata value."""
    with np.errstate(invalid="ignore"):
        size = np.abs(values.astype(np.float64))
    absurd = ((size > 1e10) & (size < 1e38)) | ((size > 0) & (size < 1e-20))
    return float(absurd.mean())


def _roughness(values: Array) -> float:
    """The mean step between neighbours over the mean distance from the median: about 1 for noise."""
    heights = _finite(values)
    steps = np.abs(np.diff(heights, axis=0)).mean() + np.abs(np.diff(heights, axis=1)).mean()
    return float(steps / 2 / (np.abs(heights - np.median(heights)).mean() or 1.0))
