"""The course that a river takes from its source."""

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.prepared import Domain
from cook.editing.roads.bed import bed_of
from cook.editing.roads.earthworks import Earthworks
from cook.editing.space import indices
from cook.editing.water.standing import StandingWater
from cook.errors import InputError
from cook.store import Arrays, Store
from cook.tiling import Rect
from cook.workspace import digest

_SMOOTHING = 1.5  # Cells, or widths if that is more, over which the steps from sample to sample are averaged.
_COURSE_ERROR = 0.03  # Cells, or widths if that is more, by which the course may be straightened.


def run_downhill(source: Floats, width: float, standing: StandingWater, box: Rect, store: Store) -> Floats:
    """The line from `source` to the first lake, sea or river on its way, or else past the terrain's edge.

    Water fills each hollow and leaves by its lowest rim. From a lake, the line starts at its shore.
    `box` holds the terrain.
    """
    from scipy.ndimage import gaussian_filter1d

    ground, place = standing.ground, f"({source[0]:.9g}, {source[1]:.9g})"
    domain = Domain.covering(box, ground.grids)
    if domain is None or np.isnan(ground.heights(standing.index, *source[:, None])):
        raise InputError(f"there is no ground at {place} for the river to start from")
    domain.check_size("a river's `from`", "give it `points`, or use it in a smaller asset")
    grid = domain.grid.before(standing.index)
    water = standing.digest(box)
    key = digest("course", source, grid.view.key, domain.window, grid.digest(domain.window), water)
    found = store.fetch(key, lambda: _descend(source, domain, standing))
    line, reaches_water = found["line"], found["reaches_water"][0]
    if len(line) < 2:
        raise InputError(f"the river has no way to run from {place}, which is in the sea or at the edge")

    spacing = min(grid.spacing)
    scale = np.array(ground.space.scale(source[1]))
    if reaches_water:
        line = _joined_to_river(line, standing, spacing / scale.min())
    else:
        heading = line[-1] - line[max(len(line) - 4, 0)]
        line = np.vstack([line, line[-1] + heading * max(width, spacing) / np.hypot(*heading * scale)])
    reach = max(width, spacing)
    margin = int(4 * _SMOOTHING * reach / spacing) + 1
    mirrored = np.pad(line, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")  # So the ends stay.
    line = gaussian_filter1d(mirrored, _SMOOTHING * reach / spacing, axis=0)[margin:-margin]
    in_metres = shapely.simplify(shapely.LineString(line * scale), _COURSE_ERROR * reach)
    return shapely.get_coordinates(in_metres) / scale


def _descend(source: Floats, domain: Domain, standing: StandingWater) -> Arrays:
    """The positions of the samples on the steepest way down, and whether that ends in water."""
    from scipy import ndimage

    from cook.editing.erosion.drainage import FLAT_SLOPE, Drainage

    grid, window = domain.grid.before(standing.index), domain.window
    heights = grid.read(window)
    x, y = np.broadcast_arrays(*grid.view.position(*indices(window)))
    column, row = (round(float(each)) for each in grid.view.index(*source))
    row, column = row - window.top, column - window.left
    if not (0 <= row < heights.shape[0] and 0 <= column < heights.shape[1]) or np.isnan(heights[row, column]):
        raise InputError("the sources have unlike grids, and it starts off the largest; use `cook bake`")
    is_sea = np.zeros(x.shape, bool)
    if standing.sea:
        is_low = heights.ravel() <= standing.sea.surface(x.ravel(), y.ravel())
        is_sea = standing.sea.covers(x.ravel(), y.ravel(), is_low).reshape(x.shape)
    inland = _inland_water(x.ravel(), y.ravel(), standing, max(grid.spacing)).reshape(x.shape)
    bodies = ndimage.label(inland & ~is_sea, np.ones((3, 3)))[0]
    is_home = (bodies == bodies[row, column]) & (bodies > 0)
    is_mouth = is_sea | (inland & ~is_home)

    drainage = Drainage(heights.shape, grid.spacing)
    drainage.fill(drainage.with_ring(np.where(is_mouth, np.nan, heights)), FLAT_SLOPE)
    filled, (offsets, distances) = drainage.filled, drainage.neighbours
    mouths = np.pad(is_mouth, 1).ravel()
    path = [(row + 1) * (heights.shape[1] + 2) + column + 1]
    while not mouths[path[-1]]:
        around = path[-1] + offsets
        falls = np.nan_to_num((filled[path[-1]] - filled[around]) / distances)
        if mouths[around].any():
            path.append(around[np.argmax(mouths[around] / distances)])
        elif falls.max() > 0:
            path.append(around[falls.argmax()])
        else:
            break  # Only a sample at the edge has no lower neighbour.
    rows, columns = np.array(np.divmod(path, heights.shape[1] + 2)) - 1
    line = np.column_stack([x[rows, columns], y[rows, columns]])
    line[0] = source
    first = np.flatnonzero(is_home[rows, columns]).max(initial=0)
    return {"line": line[max(first - 1, 0) :], "reaches_water": mouths[path[-1:]]}


def _inland_water(x: Floats, y: Floats, standing: StandingWater, spacing: float) -> Bools:
    """Which points are in a lake, or within half a cell of a river, which may be narrower than that."""
    wet = standing.is_lake(x, y) if standing.coming_lakes else np.zeros(x.size, bool)
    if standing.beds:
        wet |= standing.beds.is_water(x, y)
        for river in _rivers(standing):
            wet |= np.isfinite(river.locate(x, y, spacing / 2)[1])
    return wet


def _rivers(standing: StandingWater) -> list[Earthworks]:
    beds = map(bed_of, standing.beds.steps if standing.beds else ())
    return [bed for bed in beds if isinstance(bed, Earthworks) and bed.kind == "river"]


def _joined_to_river(line: Floats, standing: StandingWater, cell: float) -> Floats:
    """The line, carried on to the middle of the river that it ends at, if any. `cell` is in its units."""
    end = shapely.Point(line[-1])
    for river in _rivers(standing):
        if shapely.dwithin(river.polygons, end, cell).any():
            middles = shapely.MultiLineString([route.line[:, :2] for route in river.routes])
            return np.vstack([line, shapely.get_coordinates(shapely.shortest_line(middles, end))[0]])
    return line
