"""The ground as a Cloud-Optimized GeoTIFF of float32 metres, with NaN where there is none."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
import shapely

from cook.api.exports import Exported, Ground, Request
from cook.api.exports.images import crop_box, regular_grid
from cook.arrays import Floats
from cook.errors import InputError, writing
from cook.geometry import nearest_turn
from cook.runtime.asset_ground import AssetGround
from cook.sources.crs import unpinned
from cook.sources.grid import Window
from cook.surface.areas import meets
from cook.surface.placement import Placement
from cook.tiling import Rect

OPTIONS = ("level", "size", "bbox")

_MAX_PIXELS = 1 << 34
_BLOCK = 512


class _Layout(NamedTuple):
    width: int
    height: int
    crs: str | None
    centres: rasterio.Affine  # From a pixel's column and row to its centre.
    read: Callable[[Window], Floats]


def write(request: Request) -> Exported:
    ground, output = request.ground(), request.output
    box = crop_box(request, ground)
    if isinstance(ground, AssetGround) and ground.terrain.asset.crs and request.size is None:
        layout = _on_finest_source(ground, box or ground.box)
    else:
        layout = _north_up(ground, box, request.size)
    width, height = layout[:2]
    if width * height > _MAX_PIXELS:
        raise InputError(
            f"{output}: would be {width:,}×{height:,} pixels; choose fewer with --bbox or --size"
        )
    plain, packed, known = request.scratch / "plain.tif", request.scratch / "packed.tif", 0
    a, b, x, d, e, y = layout.centres[:6]
    transform = rasterio.Affine(a, b, x - (a + b) / 2, d, e, y - (d + e) / 2)  # To the pixel's corner.
    blocks = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "sparse_ok": True}
    profile = ("GTiff", width, height, 1, layout.crs, transform, "float32", np.nan)
    with writing(output), rasterio.open(plain, "w", *profile, **blocks) as file:
        for _, block in file.block_windows():
            (top, bottom), (left, right) = block.toranges()
            heights = layout.read(Window(top, bottom, left, right))
            known += int(np.count_nonzero(~np.isnan(heights)))
            file.write(heights.astype(np.float32), 1, window=block)
        file.units = ["metre"]
    if not known:
        raise InputError(f"{output}: no pixel falls on the ground; check --bbox and --size")
    options = {"compress": "deflate", "predictor": "yes", "resampling": "average", "bigtiff": "if_safer"}
    rasterio.shutil.copy(plain, packed, "COG", **options)
    facts = {"size": (width, height), "crs": layout.crs, "no_ground": width * height - known}
    return Exported({output: packed}, facts, f"{width:,}×{height:,} pixels")


def _on_finest_source(ground: AssetGround, box: Rect) -> _Layout:
    """The grid and CRS of the finest source in `box`, so that its samples are not resampled."""
    terrain = ground.terrain
    near = [view for view, area in zip(terrain.views, terrain.footprints, strict=True) if meets(area, box)]
    view = min(near or terrain.views, key=lambda view: math.prod(view.cell))
    area = shapely.intersection(terrain.ground, shapely.box(*box))
    x, y = shapely.get_coordinates(shapely.segmentize(area, max(box.width, box.height) / 64)).T
    if ground.frame.globe:  # The grid may run past the antimeridian.
        x = nearest_turn(x, view.box.centre[0])
    points = np.array(view.index(x, y))
    if not points.size or not np.isfinite(points).all():
        raise InputError("the area does not fit the finest source's grid; choose with --bbox, or give --size")
    left, top = np.ceil(points.min(axis=1) - 1e-3).astype(int).tolist()
    right, bottom = (np.floor(points.max(axis=1) + 1e-3).astype(int) + 1).tolist()

    def read(block: Window) -> Floats:
        window = Window(top + block.top, top + block.bottom, left + block.left, left + block.right)
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        heights = _heights(ground, *view.position(columns.astype(float), rows.astype(float)))
        if view is not terrain.views[0]:
            return heights
        own = view.read(window)  # Exact, where the round trip through the frame is not.
        return np.where(np.isnan(own) | np.isnan(heights), heights, own)

    transform = view.grid.transform
    x, y = transform.position(np.array(float(left)), np.array(float(top)))
    (a, d), (b, e) = transform.across, transform.down
    centres = rasterio.Affine(a, b, float(x), d, e, float(y))
    return _Layout(max(1, right - left), max(1, bottom - top), unpinned(transform.crs or ""), centres, read)


def _north_up(ground: Ground, box: Rect | None, size: tuple[int, int] | None) -> _Layout:
    """A grid in the tiling's frame, whose corner pixels lie on the corners of `box`."""
    rect, pixels = regular_grid(ground, box)
    width, height = size or pixels[:2]
    if min(width, height) < 2:
        raise InputError(f"--size: an image has at least 2×2 pixels, not {width}×{height}")
    if isinstance(ground, AssetGround):
        placement = ground.terrain.placement
    else:
        placement = Placement.from_json(
            ground.tileset.tiling.name, ground.tileset.properties.get("placement") or {}
        )
    dx, dy = rect.width / (width - 1), rect.height / (height - 1)

    def read(block: Window) -> Floats:
        rows, columns = np.ogrid[block.top : block.bottom, block.left : block.right]
        return _heights(ground, *pixels.position(columns / (width - 1), rows / (height - 1)))

    corner = np.array([rect.west, rect.west + dx]), np.array([rect.north, rect.north - dy])
    (x, next_x), (y, next_y) = ground.frame.to_query(*corner) if placement.crs else corner
    centres = rasterio.Affine(next_x - x, 0, x, 0, next_y - y, y)
    crs = "EPSG:4326" if ground.frame.globe else placement.crs and unpinned(placement.crs)
    return _Layout(width, height, crs, centres, read)


def _heights(ground: Ground, x: Floats, y: Floats) -> Floats:
    x, y = np.broadcast_arrays(nearest_turn(x) if ground.frame.globe else x, y)
    return ground.heights(x.ravel(), y.ravel()).reshape(x.shape)
