"""A file of loose points, which is decoded once into blocks of neighbours and then read by area."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats, Ints
from cook.errors import InputError
from cook.sources.cache import Recent
from cook.store import Arrays, Store
from cook.workspace import Workspace, digest

_BLOCK = 1 << 15  # Points, at most.
_BLOCKS: Recent[Floats] = Recent(64 << 20)


@dataclass(frozen=True)
class Cloud:
    name: str
    key: str  # Of its content and of the settings that say how to read it.
    chunks: Callable[[], Iterator[Floats]]  # Yields rows of x, y and height, as stored. Picklable.
    unit: float = 1.0  # Metres in a unit of height.


class Blocks:
    """The points of several clouds. A block is stored under the hash of its points."""

    def __init__(self, clouds: Sequence[Cloud], workspace: Workspace) -> None:
        self._store = store = workspace.store
        lists = {cloud.key: store.get(f"cloud-{cloud.key}") for cloud in clouds}
        missing = [cloud for cloud in clouds if lists[cloud.key] is None]
        for cloud, made in zip(missing, workspace.map("reading", _cut_up, store, missing), strict=True):
            lists[cloud.key] = made
        found = [lists[cloud.key] or {} for cloud in clouds]
        self._clouds = [cloud for cloud, one in zip(clouds, found, strict=True) for _ in one["keys"]]
        self._keys = [f"points-{key.tobytes().hex()}" for one in found for key in one["keys"]]
        self.boxes = np.vstack(
            [np.empty((0, 4)), *(one["boxes"] for one in found)]
        )  # West, south, east, north.
        self.count = sum(int(one["count"]) for one in found)
        store.used.update(self._keys)

    def meeting(self, box: Sequence[float]) -> Ints:
        west, south, east, north = self.boxes.T
        return np.flatnonzero((west <= box[2]) & (east >= box[0]) & (south <= box[3]) & (north >= box[1]))

    def key(self, box: Sequence[float]) -> str:
        """It changes if the points in a box do."""
        return digest(sorted((self._keys[block], self._clouds[block].unit) for block in self.meeting(box)))

    def points(self, box: Sequence[float]) -> Floats:
        """Rows of x, y and metres of height."""
        found = [np.empty((3, 0))]
        for block in self.meeting(box).tolist():
            x, y, _ = points = self._read(block)
            inside = points.compress((x >= box[0]) & (x <= box[2]) & (y >= box[1]) & (y <= box[3]), axis=1)
            inside[2] *= self._clouds[block].unit
            found.append(inside)
        return np.hstack(found).T

    def _read(self, block: int) -> Floats:
        key, cloud = self._keys[block], self._clouds[block]
        if (points := _BLOCKS.get(key)) is not None:
            return points
        if (entry := self._store.get(key)) is None:
            _cut_up(self._store, cloud)
            if (entry := self._store.get(key)) is None:
                raise InputError(f"{cloud.name}: changed while it was read; try again")
        points = np.array([entry[axis] for axis in "xyz"])
        return _BLOCKS.put(key, points, points.nbytes)


def _cut_up(store: Store, cloud: Cloud) -> Arrays:
    """Store a cloud's blocks, and the list of them."""
    keys, boxes, count = [], [], 0
    for chunk in cloud.chunks():
        for block in _halved(np.ascontiguousarray(chunk.T)):
            keys.append(key := digest(block))
            boxes.append([*block[:2].min(axis=1), *block[:2].max(axis=1)])
            store.put(f"points-{key}", dict(zip("xyz", block, strict=True)))
        count += len(chunk)
    listed = {
        "keys": np.frombuffer(bytes.fromhex("".join(keys)), np.uint8).reshape(-1, 16),
        "boxes": np.array(boxes).reshape(-1, 4),
        "count": np.array(count),
    }
    store.put(f"cloud-{cloud.key}", listed)
    return listed


def _halved(points: Floats) -> Iterator[Floats]:
    """Columns of points, cut across the longer side of their bounds until the parts are small."""
    if points.shape[1] <= _BLOCK:
        yield from [points] if points.size else []
        return
    along = points[np.ptp(points[:2], axis=1).argmax()]
    is_first = along < (along.min() + along.max()) / 2
    if not is_first.any():  # They are all in one place.
        is_first[: along.size // 2] = True
    yield from _halved(points.compress(is_first, axis=1))
    yield from _halved(points.compress(~is_first, axis=1))
