"""Count the source's samples by their rows and columns, so that one which no tile measured is noticed."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.geometry import nearest_turn
from cook.sources.grid import Window
from cook.sources.pages import pages_in, window_of
from cook.surface.sheets import SurveySheet
from cook.surface.terrain import Terrain
from cook.surface.view import Part, View

MEASURED = "measured"
ON_A_BOUNDARY = "on a boundary"  # Under no triangle, because snapping moved the boundary or there is no cell.
UNDER_ANOTHER = "under another source"
CUT_OUT = "in a hole or clipped"
REPEATED = "repeated after 360°"
UNACCOUNTED = "unaccounted for"
FATES = (MEASURED, CUT_OUT, UNDER_ANOTHER, REPEATED, ON_A_BOUNDARY, UNACCOUNTED)


class SourcePage(NamedTuple):
    view: int
    window: Window


def source_pages(terrain: Terrain) -> list[SourcePage]:
    return [
        SourcePage(index, window_of(page).clipped(view.grid.extent))
        for index, view in enumerate(terrain.views)
        for page in sorted(
            {page for patch in view.grid.patches(view.grid.extent) for page in pages_in(patch)}
        )
    ]


def _samples_in(view: View, window: Window) -> Floats:
    """A row of their columns, and one of their rows."""
    if view.survey:
        points = SurveySheet(0, view, Part(window, 0.0)).own_points
        return points[:2]
    row, column = np.nonzero(~np.isnan(view.read(window)))
    return np.array([column + window.left, row + window.top], float)


def count_samples(terrain: Terrain, page: SourcePage) -> Counter[str]:
    """A page's samples: the exempt ones by their reason, and the rest as `UNACCOUNTED`."""
    view, counts = terrain.views[page.view], Counter[str]()
    column, row = _samples_in(view, page.window)
    if view.period:
        repeats = column >= view.grid.extent.left + view.period
        counts[REPEATED], column, row = int(repeats.sum()), column[~repeats], row[~repeats]
    due = column.size
    if due and (page.view or terrain.kept is not None):
        x, y = view.position(column, row)
        x = nearest_turn(x) if terrain.tiling.is_globe else x
        if page.view:
            winner = terrain.surface(x, y)[1]
            hidden = (winner >= 0) & (winner < page.view)
            counts[UNDER_ANOTHER], x, y = int(hidden.sum()), x[~hidden], y[~hidden]
        due = x.size if terrain.kept is None else int(shapely.intersects_xy(terrain.kept, x, y).sum())
        counts[CUT_OUT] = x.size - due
    counts[UNACCOUNTED] = due
    return counts
