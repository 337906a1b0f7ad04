"""Heights, weights and masks as images, whose corner pixels lie on the terrain's corners."""

import io
import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cook.api.exports import Exported, Ground, Request
from cook.arrays import Array, Floats
from cook.errors import InputError
from cook.geometry import nearest_turn
from cook.runtime.tileset_ground import TilesetGround
from cook.tiling import Rect

OPTIONS = ("level", "layer", "size", "height_range", "bbox", "mask")

_MAX_PIXELS = 16_385**2
_PIXELS_AT_ONCE = 1 << 18
_TILE_CELLS = 128  # Taken to span a finest tile, in another tool's tileset.
_WHITE = 65535
_MASK_RANGES = {"slope": (0, 90), "curvature": (-90, 90)}  # The others run from 0 to their greatest.


Facts = dict[str, Any]


class Pixels(NamedTuple):
    width: int
    height: int
    position: Callable[[Floats, Floats], tuple[Floats, Floats]]  # From fractions across and down.


def write(request: Request) -> Exported:
    read = _read_mask if request.mask else _read_weights if request.layer else _read_heights
    pixels, facts, what = read(request)
    data = as_png(pixels, what) if request.output.suffix.lower() == ".png" else pixels.tobytes()
    return exported_image(request, data, pixels, facts, what)


def exported_image(request: Request, data: bytes, pixels: Array, facts: Facts, what: str) -> Exported:
    if missing := facts.get("no_ground"):
        request.workspace.warn(f"{request.output}: {missing:,} pixels have no ground, and are written as 0")
    height, width = pixels.shape[:2]
    facts = {"size": (width, height), **facts}
    return Exported({request.output: data}, facts, f"{width}×{height} pixels, {what}")


def _read_heights(request: Request) -> tuple[Array, Facts, str]:
    ground = request.ground()
    heights = sample(ground, ground.heights, _pixels(request, ground), request.size)
    pixels, facts = to_uint16(request, heights)
    return pixels, facts, f"height_range = {[*facts['height_range']]}"


def _read_mask(request: Request) -> tuple[Array, Facts, str]:
    ground, name = request.ground(), only_mask(request)
    values = mask_values(request, name, ground, _pixels(request, ground), request.size)
    pixels, facts = mask_pixels(name, values, request.height_range)
    low, high = facts["range"]
    return pixels, facts, f"{name} from {low:g} to {high:g} ({facts['unit']})"


def _read_weights(request: Request) -> tuple[Array, Facts, str]:
    output, layers = request.output, request.layer or ()
    if output.suffix.lower() != ".png":
        raise InputError(f"{output}: a layer's weights are written as a .png")
    if request.height_range is not None:
        raise InputError(f"{output}: --height-range does not apply to a layer's weights")
    if len(layers) > 4:
        raise InputError(f"{output}: an RGBA image holds four layers, not {len(layers)}")
    ground, names = request.ground(), ", ".join(layers)
    planes = [weight_pixels(ground, name, _pixels(request, ground), request.size) for name in layers]
    return planes[0] if len(planes) == 1 else pack_rgba(planes), {"layer": names}, f"weights of {names}"


def to_uint16(request: Request, heights: Floats) -> tuple[Array, Facts]:
    """Heights as little-endian uint16, 0 for NaN, with facts about their range. Overwrites `heights`."""
    given = request.height_range
    _check_range(given)
    if (empty := int(np.isnan(heights).sum())) == heights.size:
        raise InputError("no pixel of the image falls on the ground; give it a larger --size")
    least, greatest = float(np.nanmin(heights)), float(np.nanmax(heights))
    low, high = given or (least, greatest if greatest > least else least + 1)
    heights -= low
    heights *= _WHITE / (high - low)
    np.rint(np.nan_to_num(heights, copy=False), out=heights)
    if clipped := int(((heights < 0) | (heights > _WHITE)).sum()):
        request.workspace.warn(
            f"{request.output}: {clipped:,} heights lie outside the range, and are clipped to it"
        )
    pixels = heights.clip(0, _WHITE, out=heights).astype("<u2")
    return pixels, {"height_range": (low, high), "no_ground": empty, "clipped": clipped}


def only_mask(request: Request) -> str:
    if request.layer or len(request.mask or ()) != 1:
        raise InputError(f"{request.output}: holds one --mask, and no --layer; --landscape writes several")
    assert request.mask
    return request.mask[0]


def mask_values(
    request: Request, name: str, ground: Ground, pixels: Pixels, size: tuple[int, int] | None
) -> Floats:
    """A mask in its own unit, and 0 where there is no ground."""
    from cook.runtime.masks import open_mask

    mask = open_mask(name, ground, request.path, request.workspace)
    return np.nan_to_num(sample(ground, mask, pixels, size), copy=False)


def mask_pixels(name: str, values: Floats, given: Sequence[float] | None) -> tuple[Array, Facts]:
    """A mask as uint16, with the values that black and white stand for, which are `given` or its own."""
    from cook.runtime.masks import UNITS

    _check_range(given)
    unit = UNITS[name]
    if name == "flow":  # Catchments span six orders of magnitude.
        values, unit = np.log10(np.maximum(values, 1)), f"log10 of {unit}"
    low, high = given or _MASK_RANGES.get(name) or (0, math.ceil(values.max()) or 1)
    pixels = np.rint(((values - low) / (high - low)).clip(0, 1) * _WHITE).astype("<u2")
    return pixels, {"mask": name, "range": (low, high), "unit": unit}


def _check_range(given: Sequence[float] | None) -> None:
    if given is not None and not -math.inf < given[0] < given[1] < math.inf:
        raise InputError(f"the height range must run from low to high, not {given}")


def weight_pixels(ground: Ground, layer: str, pixels: Pixels, size: tuple[int, int] | None) -> Array:
    """A layer's weights as uint8."""
    names = [one["name"] for one in ground.layers] if ground.painted else []
    if layer not in names:
        known = f"its layers are {', '.join(names)}" if names else "it is not painted"
        raise InputError(f"the terrain has no layer {layer!r}; {known}")
    weights = sample(ground, partial(ground.weights, names.index(layer)), pixels, size)
    return np.rint(np.nan_to_num(weights, copy=False)).astype(np.uint8)


def pack_rgba(planes: Sequence[Array]) -> Array:
    """Up to four layers as one RGBA image. Unused channels are 0."""
    return np.dstack([*planes, *[np.zeros_like(planes[0])] * (4 - len(planes))])


def sample(
    ground: Ground, query: Callable[[Floats, Floats], Floats], pixels: Pixels, size: tuple[int, int] | None
) -> Floats:
    """The values of `query` at `pixels`, or at `size` pixels over the same area."""
    width, height = size or pixels[:2]
    if min(width, height) < 2 or width * height > _MAX_PIXELS:
        raise InputError(
            f"an image has from 2×2 to {_MAX_PIXELS:,} pixels, not {width:,}×{height:,}; choose with --size"
        )
    values, across, down = np.empty((height, width)), np.linspace(0, 1, width), np.linspace(0, 1, height)
    rows = max(1, _PIXELS_AT_ONCE // width)
    for top in range(0, height, rows):
        x, y = np.broadcast_arrays(*pixels.position(across, down[top : top + rows, None]))
        x = nearest_turn(x) if ground.frame.globe else x
        values[top : top + rows] = query(x.ravel(), y.ravel()).reshape(-1, width)
    return values


def crop_box(request: Request, ground: Ground) -> Rect | None:
    """The part of the request's `bbox` that the ground reaches, in the frame."""
    if (bbox := request.bbox) is None:
        return None
    if len(bbox) != 4 or not (bbox[0] < bbox[2] and bbox[1] < bbox[3]):
        raise InputError(f"--bbox: expected the least {' and '.join(ground.frame.axes)}, then the greatest")
    whole = regular_grid(ground)[0]
    x, y = np.sort(ground.frame.scaling.forward(*np.reshape(np.array(bbox, float), (2, 2)).T))
    box = Rect(*np.clip([x[0], y[0], x[1], y[1]], whole[:2] * 2, whole[2:] * 2).tolist())
    if not (box.width and box.height):
        x, y = np.sort(ground.frame.to_query(*np.reshape(whole, (2, 2)).T))
        raise InputError(
            f"--bbox: misses the ground, which is in {x[0]:.8g},{y[0]:.8g},{x[1]:.8g},{y[1]:.8g}"
        )
    return box


def _pixels(request: Request, ground: Ground) -> Pixels:
    box = crop_box(request, ground)
    return regular_grid(ground, box)[1] if box else native_grid(ground)


def native_grid(ground: Ground) -> Pixels:
    """The samples of an asset that is a single grid; otherwise `regular_grid`."""
    if isinstance(ground, TilesetGround) or len(ground.terrain.views) > 1:
        return regular_grid(ground)[1]
    view = ground.terrain.views[0]
    top, bottom, left, right = view.grid.extent
    columns, rows = np.array([left, right - 1.0]), np.array([top, bottom - 1.0])
    x, y = view.position(columns, rows)
    west, east = columns if x[0] < x[1] else columns[::-1]
    north, south = rows if y[0] > y[1] else rows[::-1]
    return Pixels(
        right - left,
        bottom - top,
        lambda s, t: view.position(west + s * (east - west), north + t * (south - north)),
    )


def regular_grid(ground: Ground, box: Rect | None = None) -> tuple[Rect, Pixels]:
    """The bounds or `box`, and a north-up grid over it: as fine as the finest source there, or the level."""
    if not isinstance(ground, TilesetGround):
        box, views = box or ground.box, ground.terrain.views
        near = [view for view in views if view.parts(box)] or views
        return _grid_over(box, min((view.cell for view in near), key=math.prod))
    tileset = ground.tileset
    finest = tileset.levels[-1]
    width, height = tileset.properties.get("cell") or (
        span / _TILE_CELLS for span in tileset.tiling.span(finest)
    )
    scale = 2 ** (finest - ground.depth)
    box = box or Rect(*tileset.layer.bounds).unwrapped()
    return _grid_over(box, (width * scale, height * scale))


def _grid_over(rect: Rect, cell: tuple[float, float]) -> tuple[Rect, Pixels]:
    width, height = max(1, round(rect.width / cell[0])) + 1, max(1, round(rect.height / cell[1])) + 1
    return rect, Pixels(
        width, height, lambda s, t: (rect.west + s * rect.width, rect.north - t * rect.height)
    )


def as_png(pixels: Array, comment: str) -> bytes:
    file, notes = io.BytesIO(), PngInfo()
    notes.add_text("Comment", comment)
    # Terrain seldom repeats itself. Looking only for runs is five times as fast, and within 5% in size.
    Image.fromarray(pixels).save(file, "PNG", pnginfo=notes, compress_type=zlib.Z_RLE)
    return file.getvalue()
