"""The centre line of a road or a river."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.editing.roads.polylines import Polylines
from cook.editing.space import Space


class Route(NamedTuple):
    """A bed's centre line."""

    line: Floats  # x, y and, once it has them, heights.
    half_width: float
    cant: float  # Metres that the bed rises for each metre toward the side where y is greater, going along x.
    label: str
    draped: bool  # Whether it came without heights.
    properties: Mapping[str, Any]  # Of its feature.


def lines_with_heights(routes: list[Route], space: Space) -> Polylines:
    """Return the routes' lines, with heights of 0 for those that have none yet."""
    return Polylines.of(
        [np.column_stack([route.line, np.zeros(len(route.line))])[:, :3] for route in routes], space
    )


def is_tagged(properties: Mapping[str, Any], *names: str) -> bool:
    """Whether a feature has one of these properties, such as `bridge`, with a value that does not mean no."""
    tags = (value for key, value in properties.items() if key.lower() in names)
    return any(
        str(tag).strip().lower() not in ("", "none", "no", "n", "false", "f", "0", "0.0") for tag in tags
    )
