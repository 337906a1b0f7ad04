"""The base class of effects that have a *bed*: a surface with exact heights between the samples."""

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.shapes import Breakline
from cook.editing.space import Space
from cook.editing.step import Effect, Step
from cook.geometry import multipolygon_of
from cook.tiling import Rect

DEFAULT_TOLERANCE = 0.01  # Metres.
# Of a cell. Tiles cannot hold a cliff this near a bed's edge, so samples there count as bed.
SHOULDER = 1 / 80


class Bed(Effect):
    """The roads, rivers or lakes of one step."""

    kind: Literal["road", "river", "lake"]
    space: Space
    box: Rect  # Of the beds, without their banks.
    polygons: Any  # An array of their outlines. Where two overlap, the later one gives the height.
    labels: list[str]  # The feature of each polygon, for messages.
    levels: int  # How many of the finest levels keep the outlines.
    tolerance: float  # Metres by which a finest tile may depart from the bed.
    filled = True  # False if only the polygons' outlines have exact heights, as around a dug lake.
    cliffs: Floats  # Boxes in which it may lie on another bed without being joined to it.
    shoulder: float  # `SHOULDER` in metres, on the coarsest grid.

    @abstractmethod
    def locate(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        """Return the bed's height at each point, extended by up to `slack` metres, and the distance to it.

        They are NaN and infinity at points further away. The distance is 0 throughout the slack where the bed
        makes a vertical step with one under it, so that a vertex rounded off its edge still gets its height.
        """

    @abstractmethod
    def surface_digest(self, box: Rect) -> str:
        """Return a content hash of the beds in `box`; "" if there are none."""

    def outlines(self) -> list[Breakline] | None:
        """Return the lines that it brings with it; None if they are to be found from its `polygons`."""
        return None


def bed_of(step: Step) -> Bed:
    assert isinstance(step.effect, Bed)
    return step.effect


def bed_target(step: Step) -> Any:
    """Return the area in which a step has a bed, or None: its target, less a shoulder.

    For a bed that is not `filled` it is the area in which earlier beds are dug away, so it errs outward.
    """
    bed, area = bed_of(step), step.region.area()
    if area is None or not area.area:
        return area
    return bed.space.buffer(np.array([area]), bed.shoulder * (-1 if bed.filled else 4))[0]


def within_target(polygons: Any, step: Step) -> Any:
    """Return an array of polygons, each clipped to `bed_target`."""
    if (area := bed_target(step)) is None:
        return polygons
    return np.array([multipolygon_of(each) for each in shapely.intersection(polygons, area)], object)
