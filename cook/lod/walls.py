"""Finding where two sources of a mosaic meet at very different heights."""

from collections.abc import Iterator

import numpy as np
import shapely

from cook.lod.pyramid import Pyramid
from cook.surface.patch import Patch
from cook.surface.view import Views

_PROBES = 256  # Along the boundaries of all the sources together.
_MAX_SOURCES = 16  # That are probed.
_FAR_ABOVE = 10  # Times the bound of the source on top.


def describe_walls(pyramid: Pyramid) -> Iterator[str]:
    """A note for each source that ends far above or below the source under it."""
    terrain = pyramid.terrain
    upper = [index for index, source in enumerate(pyramid.sources[:-1]) if not source.area.is_empty]
    for index in (upper := upper[:: len(upper) // _MAX_SOURCES + 1]):
        source, shares = pyramid.sources[index], np.linspace(0, 1, _PROBES // len(upper), endpoint=False)
        x, y = shapely.get_coordinates(
            shapely.line_interpolate_point(source.area.boundary, shares, normalized=True)
        ).T
        walls = np.zeros(x.size)
        for rect, chosen in terrain.clusters(x, y):
            top, under = (
                Patch(Views(views), None, rect).heights(x[chosen], y[chosen])
                for views in (terrain.views[index : index + 1], terrain.views[index + 1 :])
            )
            walls[chosen] = np.where(
                terrain.surface(x[chosen], y[chosen])[1] == index, np.abs(top - under), 0
            )
        worst = np.nan_to_num(walls).argmax()
        if walls[worst] > _FAR_ABOVE * source.max_error:
            yield (
                f"{terrain.asset.layers[index].name} meets the source under "
                f"it in a wall {walls[worst]:.3g} m high "
                f"at {terrain.describe(x[worst], y[worst])}; `blend` in its "
                "[[source]], in metres, fades one into the other"
            )
