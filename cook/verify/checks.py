"""The options of one run of the checks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from cook.inputs import Inputs
from cook.workers import Runner


@dataclass(frozen=True)
class Checks:
    """How to check. `only` holds absolute paths; `progress` takes a task, the work done and the total."""

    runner: Runner
    use_triangle: bool
    only: Collection[Path] | None
    progress: Callable[[str, int, int], None]
    inputs: Inputs  # Records the source files that are read.
    max_error: float | None = None  # A bound that the finest level must hold.
    settings: frozenset[str] = frozenset()  # The keys that `--set` gave.
    scratch: Path | None = None  # Where temporary folders go, if workers must see them.
    cache_dir: Path | None = None  # The build's.
