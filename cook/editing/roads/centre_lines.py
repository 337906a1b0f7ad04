"""The centre lines of finished beds, and of the bridges and tunnels between them."""

from collections.abc import Iterator

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.nearby import points_in
from cook.editing.roads.beds import Beds, PlacedBeds
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.polylines import Polylines, simplified, split_by_owner
from cook.editing.roads.routes import Route, lines_with_heights
from cook.editing.step import Step

_ERROR = 2e-3  # Metres by which simplifying may change a height.
_SLACK = 0.02  # Metres by which a bridge's end may miss a bed.


def centre_lines(beds: Beds) -> Iterator[tuple[Step, Route, bool]]:
    """Yield each step, a route with its final heights `depth` above the bed, and whether that is a span."""
    for step in beds.steps:
        if isinstance(works := step.effect, PlacedBeds):
            yield from placed_lines(works, beds)
        elif isinstance(works, Earthworks):
            for route, line in zip(works.routes, _on_beds(works, step, beds), strict=True):
                if not np.isnan(line).any():
                    yield step, route._replace(line=line), False
            yield from ((step, span, True) for span in span_lines(works, step, beds))


def span_lines(works: Earthworks, step: Step, beds: Beds) -> Iterator[Route]:
    """A step's bridges and tunnels, with their final heights."""
    if not works.spans:
        return
    for span, line in zip(works.spans, _between_beds(works, step, beds), strict=True):
        if not np.isnan(line).any():
            yield span._replace(line=line)


def placed_lines(placed: PlacedBeds, beds: Beds) -> Iterator[tuple[Step, Route, bool]]:
    """The `centre_lines` of a member, in the world whose beds are `beds`. The steps are the member's."""
    for step, route, is_span in centre_lines(placed.beds):
        for part in placed.move(shapely.linestrings(route.line)):
            x, y, heights = shapely.get_coordinates(part, include_z=True).T
            line = np.column_stack([x, y, beds.carried_after(-1, x, y, heights)])
            properties = {"asset": placed.labels[0], **route.properties}
            yield step, route._replace(line=line, draped=False, properties=properties), is_span


def _on_beds(works: Earthworks, step: Step, beds: Beds) -> list[Floats]:
    """Return the routes' lines after the warps of junctions, and after the later steps that move beds."""
    lines = Polylines.of([route.line for route in works.routes], works.space)
    widths = np.array([2 * route.half_width for route in works.routes])[lines.owner[lines.segments]]
    lines, corners = lines.with_vertices(*lines.between(np.maximum(widths / 4, 0.25)))
    x, y, solved = lines.points.T
    own = works.locate(x, y, 0)[0]  # NaN where it gives way to an earlier step's bed, or to open water.
    earlier = beds.until(step.index, lakes=False).heights(x, y, 0)
    joined = np.where(np.isnan(own), earlier, own) + works.depth
    overpasses = works.pavement.joins.overpasses
    on_overpass, _ = points_in(overpasses.polygons, overpasses.boxes, x, y)
    joined[on_overpass] = np.nan
    solved[:] = beds.carried_after(step.index, x, y, np.where(np.isnan(joined), solved, joined))
    return simplified(lines, _ERROR, works.space, corners)


def _between_beds(works: Earthworks, step: Step, beds: Beds) -> list[Floats]:
    """Return the spans' lines. Those without heights run at an even grade between the beds at their ends."""
    from scipy.sparse import csr_array, diags_array
    from scipy.sparse.csgraph import connected_components, laplacian
    from scipy.sparse.linalg import spsolve

    lines = lines_with_heights(works.spans, works.space)
    xy, node = np.unique(lines.points[:, :2], axis=0, return_inverse=True)
    (x, y), node, a = xy.T, node.ravel(), lines.segments
    ends = np.bincount(node[lines.tips], minlength=len(xy))
    known = np.where(ends > 0, beds.until(step.index).heights(x, y, _SLACK) + works.depth, np.nan)
    known = np.where(np.isnan(known) & (ends == 1), beds.ground.heights(step.index, x, y), known)
    surveyed = ~np.array([span.draped for span in works.spans])[lines.owner]
    known[node[surveyed]] = lines.points[surveyed, 2]

    graph = csr_array(
        (1 / (np.diff(lines.along)[a] + 1e-6), (node[a], node[a + 1])), shape=(len(xy), len(xy))
    )
    group = connected_components(graph, directed=False)[1]
    free = np.isnan(known) & np.isin(group, group[~np.isnan(known)])
    system = diags_array(free * 1.0) @ laplacian(graph + graph.T) + diags_array(~free * 1.0)
    heights = np.where(free, spsolve(system.tocsc(), np.nan_to_num(known)), known)
    lines.points[:, 2] = np.where(
        surveyed, lines.points[:, 2], beds.carried_after(step.index, x, y, heights)[node]
    )
    return split_by_owner(lines.points, lines.owner)
