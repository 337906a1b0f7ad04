"""A symmetric filter along one axis. It keeps no running sums, so no result depends on the window."""

from cook.arrays import Floats
from cook.jit import kernel


@kernel
def correlate(values: Floats, taps: Floats, stride: int, out: Floats) -> None:
    """Filter flat `values` with `taps` that lie `stride` apart. `out` is shorter by the taps' span.

    The terms are added in the order of scipy's `correlate1d`, whose bits stored recipes must keep.
    """
    middle, count = len(taps) // 2, len(out)
    centre = values[middle * stride :]
    for i in range(count):
        out[i] = centre[i] * taps[middle]
    for k in range(middle):
        before, after, tap = values[k * stride :], values[(2 * middle - k) * stride :], taps[k]
        for i in range(count):
            out[i] += (before[i] + after[i]) * tap
