"""Streams tiles on threads, within a memory budget."""

import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from cook.errors import InputError
from cook.runtime.cut import load_tile
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from formats.quantized_mesh import Tile


class Loader:
    """Keeps as many of the tiles last requested, from the first on, as fit in `budget` bytes.

    Tiles of earlier requests stay while there is room. Each thread also holds the one tile it is decoding.
    """

    def __init__(self, tileset: Tileset, budget: int = 256 << 20, jobs: int = 2) -> None:
        if budget < 1 or jobs < 1:
            raise InputError(f"a loader needs a budget and jobs of at least 1, not {budget} and {jobs}")
        self.tileset, self.budget = tileset, budget
        self.bytes = 0  # Of the tiles held. Never more than the budget.
        self._jobs, self._workers = jobs, 0
        self._pool = ThreadPoolExecutor(jobs, "cook-loader")
        self._changed = threading.Condition()  # Guards all that follows.
        self._wanted: dict[TileId, None] = {}  # The request in its order, without the tiles that did not fit.
        self._queue: deque[TileId] = deque()
        self._loading: set[TileId] = set()
        self._held: dict[TileId, Tile] = {}  # Least recently requested first.
        self._errors: dict[TileId, Exception] = {}

    def request(self, cells: Iterable[TileId]) -> None:
        """Replace what is wanted, and return at once. Put the nearest first, as `choose_tiles` does."""
        wanted = dict.fromkeys(TileId(*cell) for cell in cells)
        with self._changed:
            self._wanted, self._errors = wanted, {}
            for cell in reversed(wanted):
                if cell in self._held:
                    self._held[cell] = self._held.pop(cell)
            self._queue = deque(c for c in wanted if c not in self._held and c not in self._loading)
            while self._workers < min(self._jobs, len(self._queue)):
                self._pool.submit(self._work)
                self._workers += 1

    def loaded(self) -> dict[TileId, Tile]:
        """The requested tiles that are ready, in their order. Raises the error of the first that failed."""
        with self._changed:
            for cell in self._wanted:
                if cell in self._errors:
                    raise self._errors[cell]
            return {cell: self._held[cell] for cell in self._wanted if cell in self._held}

    def wait(self, timeout: float | None = None) -> dict[TileId, Tile]:
        """`loaded`, once nothing is left to load or `timeout` seconds have passed."""
        with self._changed:
            self._changed.wait_for(lambda: not self._workers, timeout)
            return self.loaded()

    def close(self) -> None:
        """Drop what is queued, and stop the threads."""
        self.request(())
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self) -> None:
        while (cell := self._take()) is not None:
            try:
                tile: Tile | Exception = load_tile(self.tileset, cell)
            except Exception as error:  # It is raised on the caller's thread.
                tile = error
            with self._changed:
                self._loading.remove(cell)
                if isinstance(tile, Exception):
                    self._errors[cell] = tile
                elif cell in self._wanted:
                    self._admit(cell, tile)

    def _take(self) -> TileId | None:
        """The next cell to load, or None if the queue is empty and this worker must stop."""
        with self._changed:
            while self._queue:
                if (cell := self._queue.popleft()) in self._wanted:
                    self._loading.add(cell)
                    return cell
            self._workers -= 1
            self._changed.notify_all()
            return None

    def _admit(self, cell: TileId, tile: Tile) -> None:
        """Store a tile. To make room, evict unrequested tiles, then drop the request's last cells."""
        size = memory_of(tile)
        while self.bytes + size > self.budget:
            spare = next((other for other in self._held if other not in self._wanted), None)
            if spare is not None:
                self.bytes -= memory_of(self._held.pop(spare))
                continue
            while (last := self._wanted.popitem()[0]) != cell and last not in self._held:
                pass
            if last == cell:
                return
        self._held[cell] = tile
        self.bytes += size


def memory_of(tile: Tile) -> int:
    """The bytes that a decoded tile's arrays take."""
    arrays = (tile.u, tile.v, tile.height, tile.triangles, tile.normals, tile.water_mask, tile.materials)
    payloads = (tile.metadata or b"", *(payload for _, payload in tile.layout.unknown))
    return sum(a.nbytes for a in (*arrays, *tile.edges) if a is not None) + sum(map(len, payloads))
