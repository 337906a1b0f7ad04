"""The decks of bridges: surfaces over the ground, which carry a road from one bed to the next."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.paint.paving import Paving
from cook.editing.roads.beds import Beds
from cook.editing.roads.centre_lines import span_lines
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.quads import pave
from cook.editing.roads.routes import Route, is_tagged
from cook.editing.space import Space
from cook.tiling import Rect
from cook.workspace import digest

_GAP = 0.02  # Metres by which a bridge's end may miss the end of the line that carries on from it.
_STRAIGHT = 1e-3  # The sine of a turn that leaves no gap to fill.
_TWIST = 1e-3  # Metres by which a corner may tilt a deck.


class Deck(NamedTuple):
    quads: Floats  # [n, 4, 3]: the x, y and height of each corner, in turn round the quad.
    layer: int | None = None  # Of the paint on the road that leads to it.

    @property
    def box(self) -> Rect:
        return Rect.around(self.quads[..., 0], self.quads[..., 1])


def find_decks(beds: Beds | None, pavings: Sequence[Paving], inherited: Iterable[Deck]) -> list[Deck]:
    """A deck for each feature of a corridor that is tagged `bridge`, after those of the world's members."""
    if beds is None:
        return []
    decks = []
    for deck in inherited:
        x, y, heights = deck.quads.reshape(-1, 3).T
        quads = np.column_stack([x, y, beds.carried_after(-1, x, y, heights)]).reshape(-1, 4, 3)
        decks.append(deck._replace(quads=quads))
    for step in beds.steps:
        if not (isinstance(works := step.effect, Earthworks) and works.kind == "road" and works.spans):
            continue
        spans = list(span_lines(works, step, beds))
        routes = [*works.routes, *spans]
        tips = shapely.STRtree([shapely.multipoints(route.line[[0, -1], :2]) for route in routes])
        for span in spans:
            if is_tagged(span.properties, "bridge"):
                ends = shapely.multipoints(span.line[[0, -1], :2])
                gap = _GAP / np.min(works.space.scale(span.line[0, 1]))
                others = [
                    routes[k] for k in np.sort(tips.query(ends, "dwithin", gap)) if routes[k] is not span
                ]
                layers = [paving.layer for paving in pavings if shapely.dwithin(paving.area, ends, gap)]
                decks.append(Deck(_quads(span, others, works), layers[-1] if layers else None))
    return decks


def digest_decks(decks: list[Deck], box: Any) -> str:
    """A hash of the decks that may meet (x0, y0, x1, y1); "" if there are none."""
    near = [part for deck in decks if Rect(*box).meets(deck.box) for part in deck]
    return digest(*near) if near else ""


def _quads(span: Route, others: list[Route], works: Earthworks) -> Floats:
    """A bridge with no width of its own takes that of the roads at its ends."""
    line, half_width = span.line, span.half_width
    for _ in range(2):  # Once for each end.
        if onward := _onward(line, others, works.space):
            half_width = span.half_width or max(half_width, onward[1])
            line = np.vstack([line, *_round_the_corner(line, onward[0], half_width, works.space)])
        line = line[::-1]
    half_width = half_width or max(route.half_width for route in works.routes)
    route = span._replace(line=line - (0, 0, works.depth), half_width=half_width)
    return pave([route], np.array([_TWIST]), works.space).corners


def _onward(line: Floats, others: list[Route], space: Space) -> tuple[Floats, float] | None:
    """The first segment and the half width of a route that starts or ends where `line` ends."""
    scale = np.array(space.scale(line[-1, 1]))
    for other in others:
        for segment in (other.line[:2], other.line[:-3:-1]):
            if np.hypot(*(segment[0] - line[-1])[:2] * scale) <= _GAP:
                return segment, other.half_width
    return None


def _round_the_corner(line: Floats, segment: Floats, half_width: float, space: Space) -> list[Floats]:
    """If the road turns where the bridge ends, a point along it, so that the deck fills the outer corner."""
    scale = np.array(space.scale(line[-1, 1]))
    (ax, ay), (bx, by) = (line[-1] - line[-2])[:2] * scale, (segment[1] - segment[0])[:2] * scale
    length = np.hypot(bx, by)
    if abs(ax * by - ay * bx) <= _STRAIGHT * np.hypot(ax, ay) * length:
        return []
    return [line[-1] + (segment[1] - segment[0]) * min(1.5 * half_width / length, 1)]
