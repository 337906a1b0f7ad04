"""Heights or a mask as an OpenEXR image of 32-bit floats, with a pixel on each of the terrain's corners."""

import numpy as np

from cook.api.exports import Exported, Request
from cook.api.exports.images import exported_image, mask_values, native_grid, only_mask, sample, to_uint16
from cook.errors import InputError
from formats import exr

OPTIONS = ("level", "size", "height_range", "mask")


def write(request: Request) -> Exported:
    """The heights are in metres, or with a `height_range` in fractions of it, as game tools expect."""
    if request.mask:
        return _write_mask(request)
    ground = request.ground()
    heights = sample(ground, ground.heights, native_grid(ground), request.size)
    _, facts = to_uint16(request, heights.copy())  # For its checks, warnings and facts.
    what = "heights in metres"
    if request.height_range is not None:
        low, high = request.height_range
        heights, what = ((heights - low) / (high - low)).clip(0, 1), f"height_range = {[low, high]}"
    else:
        del facts["height_range"]
    return exported_image(request, exr.encode(np.nan_to_num(heights), what), heights, facts, what)


def _write_mask(request: Request) -> Exported:
    if request.height_range is not None:
        raise InputError(f"{request.output}: holds a mask in its own unit, so --height-range does not apply")
    ground, name = request.ground(), only_mask(request)
    values = mask_values(request, name, ground, native_grid(ground), request.size)
    return exported_image(request, exr.encode(values, name), values, {"mask": name}, name)
