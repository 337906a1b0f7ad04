"""Names for the arrays that pass between modules, and an idiom that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Array = NDArray[Any]


def runs(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
