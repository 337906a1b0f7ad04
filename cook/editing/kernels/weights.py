"""Scales paint weights so that they keep their sum."""

from cook.arrays import Bytes, Ints
from cook.jit import inline, kernel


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
def apportion_rows(shares: Ints, total: int, remainders: Ints) -> None:
    for row in range(len(shares)):
        _apportion(shares[row], total, remainders)


@kernel
def set_base_layer(weights: Bytes, layer: int, values: Bytes, rest: Ints, scratch: Ints) -> None:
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
