"""The client's own work on very many made-up tiles, with no cooking: python -m bench.records FOLDER ACROSS

It prints the CPU seconds of entering the records, and of what an update then does with all of them.
"""

import hashlib
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cook.files import MANIFEST, signature
from cook.pipeline import database
from cook.pipeline.index import stage_index
from cook.pipeline.keys import TileKey
from cook.pipeline.ledger import Ledger, open_ledger
from cook.pipeline.records import Records, TileRecord
from cook.pipeline.staging import Staging
from cook.pipeline.state import State
from formats.manifest import Row

_LEVEL = 18


def _enter(ledger: Ledger, across: int) -> None:
    """As `cook.pipeline.cooking.cook` and the commit do, a column of tiles at a time."""
    for x in range(across):
        tiles, moves = [], []
        for y in range(across):
            name, number = f"{_LEVEL}/{x}/{y}.terrain", database.tile_number(_LEVEL, x, y)
            content = hashlib.sha256(name.encode()).hexdigest()
            key, row = (
                TileKey(2, *[content[:32]] * 5, "", "", ""),
                Row(_LEVEL, x, y, 9, 8, 200, 1, 1, 1, content),
            )
            tiles.append(
                (TileRecord(key, row, {name: content}, None, [content[:35], content[29:]], 1), "", [None])
            )
            moves.append((number, 0, name, "A", content))
        ledger.drop(move[0] for move in moves)
        ledger.stage(moves)
        Records(ledger.connection).add(tiles)
    for some in ledger.moves(1 << 16):
        ledger.note((name, kind) for _, _, name, kind, _ in some)
        ledger.moved((move, [200, time.time_ns(), time.time_ns()]) for move in some)
    ledger.forget_changes()


def _index(ledger: Ledger, staging: Staging) -> dict[str, str]:
    planner: Any = SimpleNamespace(staging=staging, tree=None, encoder=SimpleNamespace(index=lambda *_: {}))
    records = Records(ledger.connection)
    records.doubled(), records.larger_than(65_000), records.paint_vertices()
    return stage_index(planner, ledger)[0]


def main(folder: Path, across: int) -> None:
    staging, state, seconds = Staging(folder / "staging"), State(), []
    for is_first in (True, False):
        start = time.process_time()
        with open_ledger(staging.records, folder / "out", state, state.database(folder), False) as ledger:
            if is_first:
                _enter(ledger, across)
            else:
                ledger.drop(database.tile_number(_LEVEL, x, y) for x in range(1, 11) for y in range(1, 11))
            hashes = _index(ledger, staging)
            ledger.close()
        (folder / "out").mkdir(exist_ok=True)
        path = staging.path(MANIFEST).replace(folder / "out" / MANIFEST)
        state.outputs = {MANIFEST: (signature(path), hashes[MANIFEST])}
        state.save_with(folder, staging.records)
        seconds.append(time.process_time() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
