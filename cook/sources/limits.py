"""The limits on sources. Each is far above real use, and is checked before anything large is made."""

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError

MAX_FILES = 100_000  # In one mosaic, or named by one VRT.
MAX_SIDE = 1 << 22  # Samples across one raster.
MAX_SAMPLES = 1 << 33  # In one raster.
MAX_BLOCK_BYTES = 1 << 30  # One strip or tile of a raster, decompressed.
MAX_INDEX = 1 << 36  # Cells between a sample and its CRS's origin.
MAX_HEIGHT = 1e7  # Metres, up or down.
MAX_VOID = 256  # Samples across a void that is filled.
MAX_SURVEY_SIDE = 130_000  # Spacings across one survey, within which its triangulation is exact.
MAX_SURVEY_CELLS = 1 << 31  # Its area, in squares of its spacing.
MAX_PAGE_POINTS = 1 << 22  # Of a survey, in one page: 64 times as many as its spacing implies.
MAX_VRT_BYTES = 64 << 20
MAX_VRT_DEPTH = 8


def check_height_limit(heights: Floats, cause: str) -> None:
    """NaN passes. `cause` names what gave the heights."""
    if (extreme := np.fmax.reduce(np.abs(heights), None, initial=0)) > MAX_HEIGHT:
        raise InputError(
            f"{cause} takes the ground {extreme:,.0f} m from 0, past the limit of {MAX_HEIGHT:,.0f}"
        )
