"""Cook assets into tilesets."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cook.api import side_files
from cook.api.depfile import format_depfile
from cook.errors import InputError
from cook.pipeline.folder import Folder
from cook.pipeline.order import Order
from cook.pipeline.publish import format_changes
from cook.pipeline.report import AssetReport
from cook.pipeline.target import Target
from cook.recipe.discover import StrPath, as_overrides, as_paths, find_assets
from cook.workspace import Inputs, Runner, Threads

__all__ = ["AssetReport", "BuildReport", "build"]


@dataclass
class BuildReport:
    assets: list[AssetReport]
    inputs: Inputs  # All that the build looked at.
    strict: bool = False

    @property
    def ok(self) -> bool:
        return not any(self._faults())

    def raise_errors(self) -> None:
        """Raise an `InputError` for the assets that were not cooked, if there are any."""
        if faults := list(self._faults()):
            raise InputError("\n".join(faults))

    def _faults(self) -> Iterator[str]:
        for asset in self.assets:
            yield from [asset.error] if asset.error else asset.warnings if self.strict else []


def build(
    sources: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
    max_error: float | None = None,
    effort: str | None = None,
    tiling: str | None = None,
    anchor: tuple[float, float] | None = None,
    max_level: int | None = None,
    gzip: bool | None = None,
    jobs: int | None = None,
    strict: bool = False,
    force: bool = False,
    dry_run: bool = False,
    depfile: StrPath | None = None,
    stamp: StrPath | None = None,
    changes: StrPath | None = None,
    cache_dir: StrPath | None = None,
    scheduler: str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> BuildReport:
    """Bring the tilesets of `sources` up to date. The options are those of `cook build`.

    One bad asset does not stop the others: see the report's `ok`, or call its `raise_errors`.
    """
    paths = list(map(Path, as_paths(sources)))
    flags = {
        "mesh.max_error": max_error,
        "mesh.effort": effort,
        "tiles.tiling": tiling,
        "tiles.anchor": anchor and list(anchor),
        "tiles.max_level": max_level,
        "tiles.gzip": gzip,
    }
    given = tuple((key, value) for key, value in flags.items() if value is not None)
    overrides = as_overrides(recipe, settings)._replace(flags=given)
    inputs = Inputs()
    assets = find_assets(paths, inputs)
    output, cache = Path(output), _absolute(cache_dir) if cache_dir else None
    side = [Path(file) for file in (depfile, stamp, changes) if file is not None]
    for file in side:
        side_files.refuse_precious(file, [*paths, output, *filter(None, [recipe])])
    own_files = tuple(map(_absolute, filter(None, (*side, cache))))
    with ExitStack() as stack:
        runner = _runners(scheduler, jobs, stack)
        progress = progress or (lambda *_: None)
        order = Order(overrides, runner, progress, cache, strict, force, dry_run, bool(changes), own_files)
        folder = Folder(output, order)
        if assets[0].subfolder:
            targets = folder.build(assets, [_absolute(path) for path in paths if path.is_dir()])
        else:
            targets = [Target(assets[0].name, output, order)]
            targets[0].build(assets[0])

    for target in targets:
        inputs.files |= target.inputs.files
        inputs.patterns |= target.inputs.patterns
    report = BuildReport([target.report for target in targets], inputs, strict)
    if dry_run:
        return report
    for file in side:  # A build that failed may have stopped short of any of its sources.
        side_files.refuse_precious(file, inputs.files if report.ok else [file])
    if changes:
        _list_changes(Path(changes), output, folder, targets)
    if depfile and report.ok:
        side_files.write(
            Path(depfile), format_depfile(Path(stamp or output / "layer.json"), inputs, _absolute(output))
        )
    if stamp and report.ok:
        side_files.touch(Path(stamp))
    return report


def _absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(path))


def _runners(scheduler: str | None, jobs: int | None, stack: ExitStack) -> Callable[[Path], Runner]:
    """A scheduler is called only once there is work for it."""
    if scheduler is None:
        return lambda _: Threads(jobs)
    from cook.pipeline.cluster import Cluster, connect

    client = functools.cache(lambda: stack.enter_context(connect(scheduler)))
    return lambda folder: Cluster(client(), folder)


def _list_changes(file: Path, output: Path, folder: Folder, targets: list[Target]) -> None:
    changes = {
        (target.report.output.relative_to(output) / name).as_posix(): kind
        for target in targets
        for name, kind in target.changes.items()
    }
    side_files.write(file, format_changes(folder.removals | changes))
    folder.forget_changes()
    for target in targets:
        target.forget_changes()
