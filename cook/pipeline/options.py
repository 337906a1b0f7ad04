"""What a build is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cook.recipe.discover import Overrides
from cook.workers import Runner


@dataclass(frozen=True)
class BuildOptions:
    """The options of `cook build`, which are the same for every asset."""

    overrides: Overrides
    runner: Callable[[Path], Runner]  # Given a folder that workers can read.
    jobs: int | None  # Threads, for a dry run.
    progress: Callable[[str, int, int], None]
    on_warning: Callable[[str], None]
    cache_dir: Path | None
    strict: bool
    force: bool
    dry_run: bool
    explain: bool
    lists_changes: bool
    own_files: tuple[Path, ...]  # The stamp, depfile, list of changes and cache, which may lie in the output.
