"""The arithmetic of weights: bytes in arrays of [layers, ...], whose base layers sum to 255 at every sample.

The base layers are those that are not overlays; `base` lists their indices in order.
"""

from collections.abc import Sequence

import numpy as np

from cook.arrays import Array, Bytes, Ints
from cook.jit import inline, kernel

FULL = 255


def blank(layers: int, base: Sequence[int], shape: tuple[int, ...]) -> Bytes:
    """Unpainted ground: the first base layer is full."""
    weights = np.zeros((layers, *shape), np.uint8)
    weights[base[0]] = FULL
    return weights


def set_layer(weights: Bytes, base: Sequence[int], layer: int, values: Array) -> None:
    """Set `layer` of a grid to whole `values`, and scale the other base layers so that the sum stays 255.

    Values are clamped to bytes. An overlay changes no other layer, and a sole base layer stays full.
    """
    values = np.clip(values, 0, FULL).astype(np.uint8)
    rest = [index for index in base if index != layer]
    if layer not in base:
        weights[layer] = values
    elif rest:
        # A layer that is zero throughout stays so, unless it is the first: with many layers, most are.
        rest = rest[:1] + [index for index in rest[1:] if weights[index].any()]
        _set_base_layer(weights, layer, values, np.array(rest), np.empty((2, len(rest)), np.int64))


def apportion(shares: Ints, total: int) -> Bytes:
    """Divide `total` in the ratio of the rows of `shares`, by largest remainder, ties to the lowest row.

    Where all shares are zero, the first row takes everything.
    """
    columns = shares.reshape(len(shares), -1).T.astype(np.int64, order="C")
    _apportion_rows(columns, total, np.empty(len(shares), np.int64))
    return columns.T.astype(np.uint8, order="C").reshape(shares.shape)


def find_broken_sum(
    weights: Bytes, base: Sequence[int], names: Sequence[str], top: int = 0, left: int = 0
) -> str | None:
    """Say where the base layers of a window, whose first sample is (`left`, `top`), do not sum to 255."""
    sums = weights[list(base)].sum(axis=0, dtype=np.int32)
    broken = np.argwhere(sums != FULL)
    if not len(broken):
        return None
    row, column = broken[0].tolist()
    present = [index for index in base if weights[index, row, column]] or base[:8]
    terms = " + ".join(f"{names[index]} {weights[index, row, column]}" for index in present)
    more = f" (and {len(broken) - 1:,} more samples near it)" if len(broken) > 1 else ""
    return f"sample ({left + column}, {top + row}): {terms} = {sums[row, column]}, not {FULL}{more}"


def cell_materials(weights: Bytes) -> Bytes:
    """For each cell, the layer with the largest sum over its four corners; ties go to the lowest."""
    best = np.zeros((weights.shape[1] - 1, weights.shape[2] - 1), np.uint16)
    materials = np.zeros(best.shape, np.uint8)
    for index, layer in enumerate(weights):
        pairs = layer[:, 1:].astype(np.uint16) + layer[:, :-1]
        sums = pairs[1:] + pairs[:-1]
        materials[sums > best] = index
        np.maximum(best, sums, out=best)
    return materials


@inline
def _apportion(shares: Ints, total: int, remainders: Ints) -> None:
    """Scale `shares` to sum to `total`, by largest remainder. If all are zero, the first takes it."""
    whole = 0
    for share in shares:
        whole += share
    if whole == 0:
        shares[0] = total
        return
    spare = total
    for k in range(len(shares)):
        shares[k], remainders[k] = divmod(shares[k] * total, whole) if shares[k] else (0, 0)
        spare -= shares[k]
    for _ in range(spare):
        winner = 0
        for k in range(1, len(shares)):
            if remainders[k] > remainders[winner]:
                winner = k
        shares[winner] += 1
        remainders[winner] = -1


@kernel
def _apportion_rows(shares: Ints, total: int, remainders: Ints) -> None:
    for row in range(len(shares)):
        _apportion(shares[row], total, remainders)


@kernel
def _set_base_layer(weights: Bytes, layer: int, values: Bytes, rest: Ints, scratch: Ints) -> None:
    """Set a layer of [layers, rows, columns], and scale the `rest` to make up 255. `scratch` is [2, rest]."""
    shares, remainders = scratch[0], scratch[1]
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            if weights[layer, i, j] != values[i, j]:
                weights[layer, i, j] = values[i, j]
                for k in range(len(rest)):
                    shares[k] = weights[rest[k], i, j]
                _apportion(shares, 255 - int(values[i, j]), remainders)
                for k in range(len(rest)):
                    weights[rest[k], i, j] = shares[k]
