"""Cook assets into tilesets."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from cook.api.depfile import format_depfile
from cook.errors import InputError, OutputError, writing
from cook.pipeline.claim import hold, is_tileset_of_ours, refuse_strangers
from cook.pipeline.order import Order
from cook.pipeline.publish import format_changes
from cook.pipeline.report import AssetReport
from cook.pipeline.state import cache_folder, read_record, write_record
from cook.pipeline.target import Target
from cook.recipe.discover import AssetSource, StrPath, as_overrides, as_paths, find_assets
from cook.workspace import Inputs, Runner, Threads, write_atomically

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
    cache = _absolute(cache_dir) if cache_dir else None
    own_files = tuple(_absolute(path) for path in (depfile, stamp, changes, cache_dir) if path)
    with ExitStack() as stack:
        runner = _runners(scheduler, jobs, stack)
        progress = progress or (lambda *_: None)
        order = Order(overrides, runner, progress, cache, strict, force, dry_run, bool(changes), own_files)
        if assets[0].subfolder:
            targets, gone = _build_many(assets, paths, Path(output), order)
        else:
            targets, gone = [Target(assets[0].name, Path(output), order)], []
            targets[0].build(assets[0])

    for target in targets:
        inputs.files |= target.inputs.files
        inputs.patterns |= target.inputs.patterns
    report = BuildReport([target.report for target in targets], inputs, strict)
    if dry_run:
        return report
    if changes:
        _list_changes(Path(changes), Path(output), [*targets, *gone], inputs)
    if depfile and report.ok:
        text = format_depfile(
            Path(stamp or Path(output, "layer.json")), inputs, [_absolute(output), *own_files]
        )
        _write(Path(depfile), text, inputs)
    if stamp and report.ok:
        _write(Path(stamp), "", inputs)
        with writing(stamp):
            os.utime(stamp)  # Writing it touched its folder, which may be an input.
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


def _build_many(
    assets: list[AssetSource], paths: list[Path], output: Path, order: Order
) -> tuple[list[Target], list[Target]]:
    """The targets of a folder of tilesets, and those removed because their assets are gone."""
    root = _absolute(output)
    index = cache_folder(root, order.cache_dir) / "assets.json"
    targets = [Target(asset.name, output / asset.subfolder, order) for asset in assets]
    with ExitStack() as stack:
        if not order.dry_run:
            stack.enter_context(hold(root, index.parent))
        known = read_record(index)  # Subfolder: the way from the output to its source.
        if is_tileset_of_ours(root):
            raise OutputError(
                f"{output}: is one tileset, but the sources are a folder of assets; choose another -o"
            )
        if not known:
            refuse_strangers(root, order.own_files, among_tilesets=True)
        for asset in assets:
            _refuse_links(root, asset.subfolder)
        present = {asset.subfolder: os.path.relpath(asset.paths[0], root) for asset in assets}
        searched = [_absolute(path) for path in paths if path.is_dir()]
        vanished = [
            name
            for name, way in known.items()
            if name not in present
            and any(map(_absolute(root / way).is_relative_to, searched))
            and not order.dry_run
        ]
        gone = [Target(name, output / name, order) for name in vanished]
        for name, target in zip(vanished, gone, strict=True):
            _refuse_links(root, name)
            target.remove()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (root / parent).rmdir()
        for asset, target in zip(assets, targets, strict=True):
            target.build(asset)
        now = {
            name: way
            for name, way in (known | present).items()
            if name not in vanished and (root / name).is_dir()
        }
        if now != known and not order.dry_run:
            write_record(index, now)
    return targets, gone


def _refuse_links(root: Path, subfolder: str) -> None:
    for inner in (Path(subfolder), *Path(subfolder).parents[:-1]):
        if (root / inner).is_symlink():
            raise OutputError(f"{root / inner}: is a link, and cook writes nothing outside -o; remove it")


def _list_changes(file: Path, output: Path, targets: list[Target], inputs: Inputs) -> None:
    changes = {
        (target.report.output.relative_to(output) / name).as_posix(): kind
        for target in targets
        for name, kind in target.changes.items()
    }
    _write(file, format_changes(changes), inputs)
    for target in targets:
        target.forget_changes()


def _write(file: Path, text: str, inputs: Inputs) -> None:
    if os.path.abspath(file) in inputs.files:
        raise OutputError(f"{file}: is a source of this build, so it cannot be written; choose another name")
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, os.fsencode(text))
