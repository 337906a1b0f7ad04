"""A raster or heightmap file as it is stored, before any setting is applied."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from cook.arrays import Array, Bools
from cook.errors import InputError
from cook.sources.grid import GeoTransform, Window
from cook.sources.limits import MAX_SAMPLES, MAX_SIDE


class PixelValues(NamedTuple):
    values: Array  # [rows, columns], or [red green blue, rows, columns].
    masked: Bools | None = None  # What an alpha band or a mask hides.


class PixelReader(Protocol):
    """Picklable, and safe to share among threads."""

    def read(self, window: Window) -> PixelValues: ...


@dataclass(frozen=True)
class Raster:
    name: str  # For messages only.
    key: str  # Of the content of all its files, and of the settings that say how to read them.
    driver: str  # GDAL's name for the format, or RAW or NPY; empty for the others.
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    pixels: PixelReader
    areas: tuple[Window, ...]  # The parts that may have data: all of it, but for a VRT.
    colour: bool = False
    bits: int | None = None  # If it uses fewer than its type has.
    transform: GeoTransform | None = None  # Of its pixels' centres, with the CRS as the file spells it.
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None
    implied_scale: float = 1.0  # A factor in a header, which `height_scale` may repeat: see `choose_scale`.
    depths: bool = False  # Whether its values are positive downward, apart from what its CRS says.
    default_crs: str | None = None  # Used if neither the file nor the settings give one.
    spacing: tuple[float, float] | None = None  # Metres between samples, if it has no `transform`.
    lossy: str | None = None  # What has altered its values, such as "JPEG compression".
    untyped: bool = False  # Whether its header gives the size of a sample, but not its type.
    seek_cost: str = (
        "none"  # What else a read decodes: "none", the window's "rows", "all" above, or the "file".
    )
    band_count: int = 1
    files: tuple[Path, ...] = ()  # All that GDAL reads for it.
    check: Callable[[], None] | None = None  # Reads its file through, and refuses it if it is damaged.

    def __post_init__(self) -> None:
        rows, columns = self.shape
        size = f"{self.name}: is {columns:,} × {rows:,} samples"
        if min(self.shape) < 2:
            raise InputError(f"{size}; a terrain needs at least 2 × 2")
        if max(self.shape) > MAX_SIDE or sum(a.shape[0] * a.shape[1] for a in self.areas) > MAX_SAMPLES:
            raise InputError(
                f"{size}; the limits are {MAX_SIDE:,} a side and {MAX_SAMPLES:,} in all, "
                "so cut it into sheets"
            )
        if self.dtype.kind not in "iuf":
            raise InputError(f"{self.name}: holds {self.dtype.name} values; heights are integers or floats")

    @property
    def middle(self) -> Window:
        """The central 512 × 512 samples, for checks that need not read it all."""
        rows, columns = self.shape
        centre = Window(rows // 2, rows // 2, columns // 2, columns // 2)
        return centre.grown(256, 256).clipped(Window(0, rows, 0, columns))

    @property
    def full_scale(self) -> float:
        """The stored value that `height_range` maps to its upper end."""
        if self.dtype.kind == "f":
            return 1.0
        return float(2**self.bits - 1 if self.bits else np.iinfo(self.dtype).max)
