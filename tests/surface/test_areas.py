"""Keys for the part of an area in a rectangle."""

import shapely

from cook.surface.areas import AreaKeys
from cook.tiling import Rect

RECT = Rect(-1, 4.5, 1, 5.5)


def key(area, rect=RECT):
    return AreaKeys(area.segmentize(1)).key(rect)


def test_a_boundarys_key_changes_with_the_area_in_the_rectangle_alone():
    square = shapely.box(0, 0, 10, 10)
    assert key(square) == key(square.reverse()) == key(square | shapely.box(-9, -9, 1, 1))
    others = [
        shapely.box(-10, 0, 0, 10),  # The same segments, with the ground on their other side.
        square - shapely.box(0.4, 4.9, 0.6, 5.1),
        square | shapely.box(-0.6, 4.9, -0.4, 5.1),
        shapely.box(-5, 0, 10, 10),
        shapely.box(5, 0, 10, 10),
    ]
    assert len({key(area) for area in (square, *others)}) == 6
