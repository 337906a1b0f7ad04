"""Finding the tiles to cook, by walking the tree of tiles and comparing keys with the last build's."""

from collections.abc import Callable, Iterator

from cook import store
from cook.encoders.encoder import Encoder
from cook.errors import InputError
from cook.lod.tree import TileTree
from cook.pipeline.keys import CONTENTS, TileKey, explain, hash_contents
from cook.pipeline.records import Records, TileRecord
from cook.pipeline.stages import TileTask
from cook.tiling import TileId
from cook.workspace import digest

MAX_TILES = 50_000_000


class Plan:
    """`records` has the tiles that are up to date, and `tasks` the others, each with its reason in `reasons`.

    Tasks are in depth-first order, so that each finds its samples still in memory from the one before.
    """

    def __init__(
        self,
        tree: TileTree,
        encoder: Encoder,
        last: Records,
        staged: Records,
        is_intact: Callable[[TileRecord], bool],
    ) -> None:
        """`last` are the records of the last commit, and `staged` those of a later build that was killed."""
        self._tree, self._encoder = tree, digest(encoder)
        self._last, self._staged, self._is_intact = last, staged, is_intact
        self._damaged = {
            above for tile, record in last.items() if not is_intact(record) for above in _ancestry(tile)
        }
        self.records: Records = {}
        self.tasks: list[TileTask] = []
        self.reasons: dict[str, str] = {}
        self.subtrees: dict[TileId, str] = {}  # Of the tiles that were visited.
        for root in tree.roots():
            self._visit(root, ())

    def _visit(self, tile: TileId, unchanged: tuple[str, ...]) -> None:
        """`unchanged` are the `CONTENTS` that are as they were in the parent's region, and so in this one."""
        tree, last = self._tree, self._last.get(tile)
        known = {part: getattr(last.key, part) for part in unchanged} if last else {}
        contents = hash_contents(tree.context.terrain, tree.region(tile), known)
        job, children = tree.job(tile), tree.children(tile)
        key = TileKey(store.OUTPUT_VERSION, self._encoder, *tree.job_digests(job), **contents)
        subtree = self.subtrees[tile] = tree.subtree_digest(tile) if children else ""
        if last and (last.key, last.subtree) == (key, subtree) and tile not in self._damaged:
            self._keep_subtree(tile)
            return
        self._add(TileTask(job, key))
        comparable = last and (last.key.version, last.key.encoder, last.key.settings) == key[:3]
        unchanged = tuple(
            part for part in CONTENTS if last and comparable and getattr(last.key, part) == contents[part]
        )
        for child in children:
            self._visit(child, unchanged)

    def _keep_subtree(self, tile: TileId) -> None:
        if record := self._last.get(tile):
            self.records[tile] = record
            for child in tile.children if record.subtree else ():
                self._keep_subtree(child)

    def _add(self, task: TileTask) -> None:
        tile = task.job.tile
        known = [records[tile] for records in (self._last, self._staged) if tile in records]
        if found := next((each for each in known if each.key == task.key and self._is_intact(each)), None):
            self.records[tile] = found
            return
        if len(self.tasks) == MAX_TILES:
            raise InputError(f"needs over {MAX_TILES:,} tiles; set --max-level")
        self.tasks.append(task)
        reason = explain(known[0].key, task.key) if known else "it is new"
        self.reasons[str(tile)] = reason or "its file is missing or damaged"


def _ancestry(tile: TileId) -> Iterator[TileId]:
    """A tile and its ancestors."""
    while tile.level >= 0:
        yield tile
        tile = tile.parent
