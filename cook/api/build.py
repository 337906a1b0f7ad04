"""Cook assets into tilesets."""

import functools
import heapq
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from cook.api import side_files
from cook.errors import InputError, OutputError
from cook.files import INDEXES
from cook.inputs import Inputs
from cook.pipeline import cache as build_cache
from cook.pipeline.folder import FolderBuild
from cook.pipeline.options import BuildOptions
from cook.pipeline.processes import Processes
from cook.pipeline.report import AssetReport
from cook.pipeline.tileset import TilesetBuild
from cook.recipe.discover import StrPath, as_overrides, as_paths, find_assets
from cook.remote import addresses_in, as_address, is_url, refuse_address
from cook.remote.permission import fetching
from cook.workers import Runner, Threads
from formats.change_list import change_lines

__all__ = ["AssetReport", "BuildReport", "build"]


@dataclass
class BuildReport:
    assets: list[AssetReport]
    inputs: Inputs  # All that the build looked at.
    strict: bool = False

    @property
    def ok(self) -> bool:
        return not any(self._errors())

    def raise_errors(self) -> None:
        """Raise an `InputError` for the assets that were not cooked, if there are any."""
        if errors := list(self._errors()):
            raise InputError("\n".join(errors))

    def _errors(self) -> Iterator[str]:
        for asset in self.assets:
            if asset.error:
                yield asset.error
            elif self.strict:
                yield from asset.warnings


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
    format: str | None = None,
    jobs: int | None = None,
    processes: bool = False,
    strict: bool = False,
    force: bool = False,
    dry_run: bool = False,
    explain: bool = False,
    depfile: StrPath | None = None,
    stamp: StrPath | None = None,
    changes: StrPath | None = None,
    cache_dir: StrPath | None = None,
    scheduler: str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> BuildReport:
    """Bring the tilesets of `sources` up to date. The options are those of `cook build`.

    One bad asset does not stop the others: see the report's `ok`, or call its `raise_errors`.
    Without `explain`, a report's `reasons` stop at 100,000 tiles.
    With `processes`, a large build runs its `jobs` in copies of `sys.executable`, as `cook build` does.
    `on_warning` is told of each warning when it is found. The report has them all.
    """
    _refuse_non_folder(output)
    local = {"--cache-dir": cache_dir, "--stamp": stamp, "--depfile": depfile, "--changes": changes}
    for option, path in local.items():
        refuse_address(path, option)
    paths = [Path(path) for path in as_paths(sources) if not is_url(path)]
    flags = {
        "mesh.max_error": max_error,
        "mesh.effort": effort,
        "tiles.tiling": tiling,
        "tiles.anchor": anchor and list(anchor),
        "tiles.max_level": max_level,
        "tiles.gzip": gzip,
        "tiles.format": format,
    }
    given = tuple((key, value) for key, value in flags.items() if value is not None)
    overrides = as_overrides(recipe, settings)._replace(flags=given)
    inputs = Inputs()
    output, cache = Path(output), _absolute(cache_dir) if cache_dir else None
    side = [Path(file) for file in (depfile, stamp, changes) if file is not None]
    for file in side:
        side_files.refuse_protected(file, [*paths, output, *filter(None, [recipe])])
    own_files = tuple(map(_absolute, filter(None, (*side, cache))))
    with fetching(addresses_in(settings), cache, progress), ExitStack() as stack:
        assets = find_assets(as_paths(sources), inputs)
        runner = _runners(scheduler, jobs, processes, stack)
        progress = progress or (lambda *_: None)
        options = BuildOptions(
            overrides,
            runner,
            jobs,
            progress,
            on_warning or (lambda _: None),
            cache,
            strict,
            force,
            dry_run,
            explain,
            bool(changes),
            own_files,
        )
        folder = FolderBuild(output, options)
        if assets[0].subfolder:
            tilesets = folder.build(assets, [_absolute(path) for path in paths if path.is_dir()])
        else:
            tilesets = [TilesetBuild(assets[0].name, output, options)]
            tilesets[0].build(assets[0])

    committed = [_absolute(tileset.report.output) for tileset in tilesets if tileset.committed]
    for each in committed[:1] if cache else committed:  # One `cache_dir` has one store.
        build_cache.prune(each, cache)
    for tileset in tilesets:
        inputs.files |= tileset.inputs.files
        inputs.patterns |= tileset.inputs.patterns
        inputs.fetched_sources |= tileset.inputs.fetched_sources
        inputs.fetched_files |= tileset.inputs.fetched_files
    report = BuildReport([tileset.report for tileset in tilesets], inputs, strict)
    if dry_run:
        return report
    for file in side:  # A build that failed may have stopped short of any of its sources.
        side_files.refuse_protected(file, inputs.files if report.ok else [file])
    if changes:
        _list_changes(Path(changes), output, folder, tilesets)
    if depfile and report.ok:
        target = Path(stamp or _index_file(output))
        side_files.write(Path(depfile), side_files.format_depfile(target, inputs, _absolute(output)))
    if stamp and report.ok:
        side_files.touch(Path(stamp))
    return report


def _refuse_non_folder(output: StrPath) -> None:
    if is_url(output):
        url = as_address(output)
        raise OutputError(
            f"{url}: -o names a local folder; build into one, then run `cook publish FOLDER {url}`"
        )
    if Path(output).suffix.lower() == ".pmtiles" and not Path(output).is_dir():
        raise OutputError(f"{output}: -o names a folder; for one file, run `cook export SOURCE -o {output}`")


def _absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(path))


def _index_file(output: Path) -> Path:
    return next((output / name for name in INDEXES if (output / name).exists()), output / INDEXES[0])


def _runners(
    scheduler: str | None, jobs: int | None, processes: bool, stack: ExitStack
) -> Callable[[Path], Runner]:
    """What gives each tileset its runner. It connects to a scheduler only once there is work to do."""
    if scheduler is None:
        runner = stack.enter_context(closing(Processes(jobs))) if processes else Threads(jobs)
        return lambda _: runner
    from cook.pipeline.cluster import Cluster, connect

    client = functools.cache(lambda: stack.enter_context(connect(scheduler)))
    return lambda folder: Cluster(client(), folder)


def _list_changes(file: Path, output: Path, folder: FolderBuild, tilesets: list[TilesetBuild]) -> None:
    def named(tileset: TilesetBuild) -> Iterator[tuple[str, str]]:
        prefix = "".join(f"{part}/" for part in tileset.report.output.relative_to(output).parts)
        return ((prefix + name, kind) for name, kind in tileset.changes())

    merged = heapq.merge(sorted(folder.removals.items()), *map(named, tilesets), key=itemgetter(0))
    latest = ([*same][-1] for _, same in groupby(merged, itemgetter(0)))
    side_files.write(file, change_lines(latest))
    folder.forget_changes()
    for tileset in tilesets:
        tileset.forget_changes()
