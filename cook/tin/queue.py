"""A bucket queue (Dial, 1969) of the triangles that have a sample out of tolerance, worst first.

Buckets of nearly equal excess error give meshes as good as a heap's, in constant time. Each is a circular
list through a head of its own, and the triangles that fit lie in bucket 0, so no change needs a branch.
"""

import numpy as np

from cook.jit import inline, inner
from cook.tin.mesh import BUCKETS, LINKS, NONE, TOP_BUCKET, TRIANGLES, Tin
from cook.tin.samples import worst

_NEXT, _PREVIOUS, _SAMPLE = range(3)  # A row of `links`.

_ONE = 0x3FF0 << 48  # The bits of 1.0.
_SAMPLE_BITS = 0xFFFFFFFF


@inline
def priority(s: int, excess: float) -> int:
    """A sample and the leading bits of its excess error, in one integer that sorts by the excess."""
    return np.float64(excess).view(np.int64) & ~_SAMPLE_BITS | s  # type: ignore[return-value]


@inline
def clear_queue(m: Tin) -> None:
    for row in range(0, LINKS * (BUCKETS + m.n[TRIANGLES]), LINKS):
        m.links[row + _NEXT] = m.links[row + _PREVIOUS] = row


@inner
def queue_all(m: Tin) -> None:
    clear_queue(m)
    for t in range(m.n[TRIANGLES]):
        if m.size[t]:
            requeue(m, t)


@inner
def requeue(m: Tin, t: int) -> None:
    """Move a triangle to the bucket of its current excess error."""
    unlink(m, t)
    s, excess = worst(m, t)
    push(m, t, priority(max(s, 0), excess))


@inline
def push(m: Tin, t: int, most: int) -> None:
    """Queue an unlinked triangle by the `priority` of its worst sample, with eight buckets to an octave."""
    bucket = min(max((most - _ONE) >> 49, 1), BUCKETS - 1) * (most > _SAMPLE_BITS)
    head, row = LINKS * bucket, LINKS * (BUCKETS + t)
    following = m.links[head + _NEXT]
    m.links[row + _NEXT], m.links[row + _PREVIOUS], m.links[row + _SAMPLE] = (
        following,
        head,
        most & _SAMPLE_BITS,
    )
    m.links[following + _PREVIOUS] = m.links[head + _NEXT] = row
    m.n[TOP_BUCKET] = max(m.n[TOP_BUCKET], bucket)


@inline
def peek(m: Tin) -> tuple[int, int]:
    """One of the worst triangles, and its worst sample; NONE if every sample fits."""
    while m.n[TOP_BUCKET]:
        head = LINKS * m.n[TOP_BUCKET]
        row = m.links[head + _NEXT]
        if row != head:
            return row // LINKS - BUCKETS, m.links[row + _SAMPLE]
        m.n[TOP_BUCKET] -= 1
    return NONE, NONE


@inline
def unlink(m: Tin, t: int) -> None:
    row = LINKS * (BUCKETS + t)
    following, previous = m.links[row + _NEXT], m.links[row + _PREVIOUS]
    m.links[previous + _NEXT], m.links[following + _PREVIOUS] = following, previous
