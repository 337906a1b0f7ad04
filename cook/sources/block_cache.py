"""Cache a large raster in decoded blocks, if its own format is slow to read by window."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from cook.arrays import Array
from cook.sources.grid import Window
from cook.sources.raster import PixelReader, PixelValues, Raster
from cook.store import Store

WORTHWHILE_BYTES = 32 << 20  # A smaller raster stays in GDAL's cache.
_BAND_BYTES = 16 << 20
_COLUMNS = 512


@dataclass(frozen=True)
class _CachedPixels:
    pixels: PixelReader
    key: str
    whole: Window
    rows: int  # In a band: a row of blocks, which is decoded in one go.
    store: Store

    def read(self, window: Window) -> PixelValues:
        arrays: dict[str, Array] = {}
        for part in self.parts(window):
            inside = part.clipped(window)
            for name, array in self._load(part).items():
                if name not in arrays:
                    arrays[name] = np.empty((*array.shape[:-2], *window.shape), array.dtype)
                arrays[name][..., *inside.within(window)] = array[..., *inside.within(part)]
        return PixelValues(**arrays)

    def parts(self, window: Window) -> list[Window]:
        tops = range(window.top - window.top % self.rows, window.bottom, self.rows)
        lefts = range(window.left - window.left % _COLUMNS, window.right, _COLUMNS)
        return [
            Window(t, t + self.rows, u, u + _COLUMNS).clipped(self.whole) for t, u in product(tops, lefts)
        ]

    def key_of(self, part: Window) -> str:
        return f"block-{self.key}-{part.top}-{part.bottom}-{part.left}"

    def _load(self, part: Window) -> dict[str, Array]:
        return self.store.get(self.key_of(part)) or self._decode_band(part)

    def _decode_band(self, wanted: Window) -> dict[str, Array]:
        band = wanted._replace(left=0, right=self.whole.right)
        block = self.pixels.read(band)._asdict()
        for part in self.parts(band):
            arrays = {name: a[..., *part.within(band)].copy() for name, a in block.items() if a is not None}
            self.store.put(self.key_of(part), arrays)
            if part == wanted:
                found = arrays
        return found


def with_block_cache(raster: Raster, store: Store) -> Raster:
    """The raster, read through the cache if that is worthwhile. Blocks are decoded on first use."""
    rows, columns = raster.shape
    row_bytes = columns * raster.dtype.itemsize * (3 if raster.colour else 1)
    slow = raster.seek_cost == "all" or (raster.seek_cost == "rows" and store.folder is not None)
    if raster.seek_cost != "file" and (not slow or rows * row_bytes < WORTHWHILE_BYTES):
        return raster
    whole = Window(0, rows, 0, columns)
    cached = _CachedPixels(
        raster.pixels, raster.key, whole, min(256, max(16, _BAND_BYTES // row_bytes)), store
    )
    store.used.update(map(cached.key_of, cached.parts(whole)))
    return replace(raster, pixels=cached, seek_cost="none")
