"""The values that a raster stores, with NaN where it declares that it has none."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Array, Floats
from cook.errors import InputError
from cook.sources.grid import Window
from cook.sources.raster import PixelReader, Raster
from cook.sources.rims import Halo
from cook.sources.settings import Encoding, SourceGroup, setting
from formats.raster_dem import ENCODINGS

EARTH = (-11_500.0, 9_000.0)  # No ground lies lower or higher.
TRENCH = -8_000.0  # Hardly a map lies wholly below this.
# What each encoding's pixel for no data decodes to: black, or (128, 0, 0) in that of Japan's GSI.
VOIDS: dict[Encoding, float] = {"terrain-rgb": -10_000.0, "terrarium": -32_768.0, "gsi": -83_886.08}

# The values that people use for nodata, and forget to declare.
SENTINELS = (-999_999.0, -99_999.0, -32_768.0, -32_767.0, -9_999.0, -999.0)
HIGH_SENTINELS = (32_767.0, 65_535.0)  # In a game's heightmap these are only the highest peak.

_LOWEST_LAND = -500
_HUGE = 1e30  # Files use the limits of float32 as nodata, rounded to any number of digits.


@dataclass(frozen=True)
class Band:
    name: str
    pixels: PixelReader
    encoding: Encoding | None
    nodata: tuple[float, ...]
    masks: bool  # Whether an alpha band or a mask counts.
    halo: Halo | None = None

    @classmethod
    def of(cls, raster: Raster, group: SourceGroup) -> "Band":
        if group.encoding and not (raster.colour and raster.dtype == np.uint8):
            raise InputError(
                f"{raster.name}: is not an 8-bit colour image, so remove `encoding` from its [[source]]"
            )
        if group.encoding and raster.lossy:
            raise InputError(
                f"{raster.name}: {raster.lossy} alters colours, and so its heights; use the original PNG"
            )
        nodata: tuple[float, ...] = () if raster.nodata is None else (raster.nodata,)
        if group.encoding and nodata:  # It stands for the pixel that has this value in every channel.
            nodata = (float(_unpack(np.full(3, nodata[0]), group.encoding)),)
        if group.encoding == "gsi":
            nodata += (VOIDS["gsi"],)
        nodata = nodata if group.nodata is None else group.nodata
        if nodata and raster.dtype.kind == "f":
            with np.errstate(over="ignore"):
                nodata = tuple(np.array(nodata).astype(raster.dtype).tolist())
        return cls(raster.name, raster.pixels, group.encoding, nodata, group.nodata != ())

    @property
    def key(self) -> tuple[object, ...]:
        """The settings that decide the values, for cache keys."""
        return self.encoding, self.nodata, self.masks, self.halo

    def read(self, window: Window) -> Floats:
        if self.halo is None:
            return self._read(window)
        around = self.halo.around(window)
        stored = self._read(around)
        self.halo.trim(stored)
        return stored[window.within(around)]

    def _read(self, window: Window) -> Floats:
        values, masked = self.pixels.read(window)
        masked = masked if self.masks else None
        if self.encoding:
            values = _unpack(values, self.encoding)
        elif values.ndim == 3:
            values = self._grey(values, masked)
        with np.errstate(invalid="ignore"):  # Signalling NaNs.
            stored = values.astype(np.float64)
        if values.dtype.kind == "f" and not -_HUGE < float(values.min()) <= float(values.max()) < _HUGE:
            stored[~(np.abs(stored) < _HUGE)] = np.nan
        for value in self.nodata:
            stored[stored == value] = np.nan
        if masked is not None:
            stored[masked] = np.nan
        return stored

    def _grey(self, colours: Array, masked: Array | None) -> Array:
        shown = colours.reshape(3, -1) if masked is None else colours[:, ~masked]
        if (shown != shown[0]).any():
            raise InputError(f"{self.name}: is a colour image, not a grey one; {advise_encoding(shown)}")
        return colours[0]


def _unpack(colours: Array, encoding: Encoding) -> Floats:
    red, green, blue = colours.astype(np.float64)
    packed = red * 65536 + green * 256 + blue
    if encoding == "gsi":
        return np.where(red < 128, packed, packed - 2**24) / 100
    return ENCODINGS["mapbox" if encoding == "terrain-rgb" else encoding].heights(packed)


def advise_encoding(colours: Array) -> str:
    """The ways to read pixels, given as [red green blue, ...], that give possible heights: land first."""
    colours = colours[:, colours.any(axis=0)]
    choices = []
    for encoding, void in VOIDS.items() if colours.dtype == np.uint8 else ():
        heights = _unpack(colours, encoding)
        heights = heights[~np.isin(heights, (void, *SENTINELS, *HIGH_SENTINELS))]
        if heights.size and heights.min() >= EARTH[0] and TRENCH < heights.max() <= EARTH[1]:
            choices.append((encoding, heights.min(), heights.max()))
    choices.sort(key=lambda choice: choice[2] < _LOWEST_LAND)
    advice = [
        f"{encoding} gives {low:.0f} to {high:.0f} m: try " + setting("encoding", f'"{encoding}"')
        for encoding, low, high in choices
    ]
    return "; or ".join(advice) or (
        "no `encoding` gives possible heights: "
        f"it may be a picture, or keep its heights in one channel, as with {setting('band', '1')}"
    )
