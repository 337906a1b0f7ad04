"""A bucket queue (Dial, 1969) of the triangles that have a sample out of tolerance, worst first.

Buckets of nearly equal excess error give meshes as good as a heap's, in constant time.
"""

import math

from cook.jit import inline, inner
from cook.tin.mesh import NONE, TOP_BUCKET, Tin
from cook.tin.samples import worst

BUCKETS = 1024

# A triangle's three `links`.
_BUCKET = 0
_NEXT = 1
_PREVIOUS = 2


@inner
def requeue(m: Tin, t: int) -> None:
    """Move a triangle to the bucket of its current excess error, or out of the queue if it has none."""
    _unlink(m, t)
    s, excess = worst(m, t)
    if s == NONE:
        return
    bucket = min(int(2.5 * math.sqrt(excess)), BUCKETS - 1)
    head = m.buckets[bucket]
    m.links[3 * t + _BUCKET], m.links[3 * t + _NEXT], m.links[3 * t + _PREVIOUS] = bucket, head, NONE
    if head != NONE:
        m.links[3 * head + _PREVIOUS] = t
    m.buckets[bucket] = t
    m.n[TOP_BUCKET] = max(m.n[TOP_BUCKET], bucket)


@inline
def peek(m: Tin) -> int:
    """One of the worst triangles; NONE if every sample fits."""
    while m.n[TOP_BUCKET] > 0 and m.buckets[m.n[TOP_BUCKET]] == NONE:
        m.n[TOP_BUCKET] -= 1
    return m.buckets[m.n[TOP_BUCKET]]


@inline
def _unlink(m: Tin, t: int) -> None:
    bucket, following, previous = m.links[3 * t + _BUCKET], m.links[3 * t + _NEXT], m.links[3 * t + _PREVIOUS]
    if bucket == NONE:
        return
    m.links[3 * t + _BUCKET] = NONE
    if previous == NONE:
        m.buckets[bucket] = following
    else:
        m.links[3 * previous + _NEXT] = following
    if following != NONE:
        m.links[3 * following + _PREVIOUS] = previous
